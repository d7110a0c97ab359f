"""The Python client on a real GPU, with PyTorch. run.sh provides the daemon and the wheel."""

import gc
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import peercopy

torch = pytest.importorskip("torch")
# Keeps a stream busy for about 20 ms.
LONG = 40_000_000


@pytest.fixture(scope="module")
def client():
    return peercopy.Client()


def spawn(script, prefix=(), **env):
    preamble = "import torch, peercopy\nclient = peercopy.Client()\n"
    command = [*prefix, sys.executable, "-uc", preamble + textwrap.dedent(script)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env)


def test_a_buffer_outlives_its_killed_publisher(client):
    isolate = ["unshare", "--pid", "--ipc", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.call([*isolate, "true"]):
        pytest.skip("namespaces cannot be made here")
    publish = """
        draft = client.alloc(8 << 24)
        torch.cuda._sleep(400_000_000)
        torch.arange(1 << 24, out=torch.from_dlpack(draft.view(torch.int64)))
        draft.publish("numbers")
        print()
        client.wait_counter("never")
    """
    consume = """
        client.wait_generation("numbers", 1)
        print(torch.from_dlpack(client.map("numbers").view("int64")).sum().item())
    """
    with spawn(publish) as publisher:
        assert publisher.stdout.readline() == "\n"
        publisher.kill()
    with spawn(consume, isolate) as consumer:
        assert int(consumer.stdout.read()) == (1 << 24) * ((1 << 24) - 1) // 2
    client.free("numbers")


def test_ten_thousand_blocks_pass_with_counters(client):
    blocks, words, slots = 10_000, 4096, 64
    ring = torch.from_dlpack(
        client.alloc(slots * words * 4, name="ring").view("int32", (slots, -1))
    )
    produce = f"""
        pattern = torch.arange({words}, dtype=torch.int32, device="cuda")
        with peercopy.torch.pool(client):
            sources = torch.zeros({slots}, {words}, dtype=torch.int32, device="cuda")
        stream, busy = torch.cuda.Stream(), 0
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for block in range({blocks}):
                client.wait_counter("taken", max(0, block + 1 - {slots}))
                slot = block % {slots}
                torch.cuda._sleep(600_000)
                torch.add(pattern, block, out=sources[slot])
                busy += not stream.query()
                options = dict(destination_offset=slot * {words} * 4, raise_counter="full")
                copy = client.start_copy(sources[slot], "ring", **options)
        copy.wait()
        print(busy)
    """
    pattern = torch.arange(words, dtype=torch.int32)
    with spawn(produce) as producer:
        for block in range(blocks):
            client.wait_counter("full", block + 1, timeout=120)
            assert torch.equal(ring[block % slots].cpu(), pattern + block)
            client.raise_counter("taken")
        print("calls made with the producer's stream busy:", busy := int(producer.stdout.read()))
    assert busy > 0.99 * blocks
    client.free("ring")


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("side_stream", [True, False])
def test_tensors_are_copied_after_their_stream(client, pooled, side_stream):
    def make():
        return [torch.zeros(1000, device="cuda") for _ in range(2)]

    source, destination = peercopy.torch.pool(client)(make)() if pooled else make()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        for value, route in enumerate(["direct", "staged", "direct"], 1):
            torch.cuda._sleep(LONG)
            source.fill_(value)
            client.copy(source[1:], destination[:-1], route=route)
            assert destination.tolist() == [value] * 999 + [0]


def test_a_tensor_is_its_values_or_is_refused(client):
    for device in "cpu", "cuda":
        matrix = torch.randn(4, 6, dtype=torch.complex64, device=device)
        for tensor in (
            matrix,
            matrix[1:2],
            matrix[0, 0],
            matrix[:0, ::2],
            matrix.real > 0,
            torch.nn.Parameter(matrix.real.bfloat16()),
        ):
            client.put("a", tensor)
            assert client.get("a") == bytes(
                tensor.detach().cpu().reshape(-1).view(torch.uint8).tolist()
            )
        for tensor in (
            matrix.T,
            matrix[:, 0],
            matrix.conj(),
            matrix[0, 0].conj().imag,
            matrix.to("meta"),
        ):
            with pytest.raises(ValueError, match="tensor"):
                client.put("a", tensor)


def test_starting_a_copy_does_not_block(client):
    with peercopy.torch.pool(client):
        source, destination = torch.zeros(2, 1000, device="cuda")
    source.fill_(4)
    torch.cuda._sleep(50 * LONG)
    source.fill_(5)
    copy = client.start_copy(source, destination)
    assert not torch.cuda.current_stream().query() and not copy.done()
    copy.wait()
    assert destination.tolist() == [5] * 1000


def test_the_pool_gives_memory_back(client):
    def allocated():
        return client.topology().devices[0].allocated_bytes

    gc.collect()
    peercopy.torch.empty_pool()
    time.sleep(0.2)
    before = allocated()
    with peercopy.torch.pool(client), peercopy.torch.pool():
        tensor = torch.ones(1 << 28, device="cuda")
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(1 << 40, device="cuda")
    assert allocated() >= before + (1 << 30) and tensor.sum() == 1 << 28
    del tensor
    peercopy.torch.empty_pool()
    time.sleep(0.2)
    assert allocated() <= before


def test_expandable_segments_point_to_the_pool():
    script = """
        try:
            client.put("a", torch.ones(9, device="cuda"))
        except peercopy.Error as error:
            print(error)
        with peercopy.torch.pool():
            print(client.put("a", torch.ones(9, device="cuda")).bytes)
    """
    with spawn(script, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True") as child:
        refusal, size = child.stdout.read().splitlines()
    assert "peercopy.torch.pool()" in refusal and size == "36"


def test_cupy_and_jax_see_buffers(client):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    cupy, jax = pytest.importorskip("cupy"), pytest.importorskip("jax.numpy")
    view = client.alloc(4000).view("float32")
    array = cupy.from_dlpack(view)
    with cupy.cuda.Stream(non_blocking=True):
        client.copy(cupy.arange(1000, dtype="float32"), array)
    seen = jax.from_dlpack(view)
    assert seen.sum() == 499500 and array.data.ptr == seen.unsafe_buffer_pointer() == view.address
    assert client.put("same", seen).bytes == 4000
    assert torch.from_dlpack(client.map("same").view("float32")).sum() == 499500


def test_cache_blocks_move_between_tensors(client):
    with peercopy.torch.pool(client):
        pooled = torch.randn(4, 512, 300, device="cuda")
    lent = torch.zeros_like(pooled)
    sources, destinations = torch.randperm(512)[:200], torch.randperm(512)[:200]
    client.copy_batch(
        [
            peercopy.blocks(a, b, sources, destinations, 1200)
            for a, b in zip(pooled, lent, strict=True)
        ]
    )
    expected = torch.zeros_like(pooled)
    expected[:, destinations] = pooled[:, sources]
    assert torch.equal(lent, expected)


def test_copies_go_round_a_computing_process_and_come_back(client):
    source, destination = client.alloc(1 << 16), client.alloc(1 << 16)

    def await_route(route):
        deadline = time.monotonic() + 20
        while client.copy(source, destination).route != route:
            assert time.monotonic() < deadline

    with spawn("print()\nwhile True: torch.cuda._sleep(10**7)") as computer:
        try:
            computer.stdout.readline()
            await_route("staged")
            for size in 1, 2, 3, 4097, 32767, 65535:
                client.write(source, data := os.urandom(size))
                assert (
                    "computing"
                    in client.copy(source, destination, size=size, destination_offset=1).reason
                )
                assert client.get(destination, offset=1, size=size) == data
        finally:
            computer.kill()
    await_route("local")


def test_a_killed_client_is_cleaned_up_within_a_second(client):
    def usage():
        info = client.info()
        descriptors = len(os.listdir(f"/proc/{info.worker_pid}/fd"))
        return (
            client.topology().devices[0].allocated_bytes,
            info.host_bytes,
            info.mapping_count,
            descriptors,
        )

    script = """
        lent = client.lend(torch.ones(1 << 28, device="cuda"))
        print()
        while True:
            buffer = client.alloc(1 << 30)
            tensor = torch.from_dlpack(buffer)
            copies = [client.start_copy(buffer, lent, route=way) for way in ("staged", "direct")]
            client.write(buffer, bytes(1 << 25))
    """
    gc.collect()
    time.sleep(0.2)
    before = usage()
    for delay in 0.01, 0.13, 0.42:
        with spawn(script) as child:
            child.stdout.readline()
            time.sleep(delay)
            child.kill()
            killed = time.monotonic()
            while any(now > then for now, then in zip(usage(), before, strict=True)):
                assert time.monotonic() < killed + 1, (usage(), before)
            print(f"back at baseline after {time.monotonic() - killed:.3f} s")
    assert client.info().failure == ""


@pytest.mark.parametrize("modules", ["peercopy, {}", "{}, peercopy"])
def test_imports_beside_others_and_runs_the_example(modules):
    example = Path(__file__).parent / "../examples/torch_tensors.py"
    imports = modules.format("torch, grpc, google.protobuf.descriptor_pb2")
    script = f"import {imports}, runpy; runpy.run_path('{example}')"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
