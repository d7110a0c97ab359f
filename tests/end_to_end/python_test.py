"""The Python client, on the host back end."""

import ast
import ctypes
import gc
import random
import signal
import subprocess
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import peercopy
from conftest import MIB, eventually

DATA = random.Random(3).randbytes(9 * MIB + 1)


@pytest.fixture
def client(daemon):
    with peercopy.Client(daemon.endpoint) as client:
        yield client


def test_data_goes_in_and_out(client, folder):
    stored = client.put("a", DATA, on="cpu1")
    assert (stored.bytes, stored.transport, stored.buffer.kernel) == (
        len(DATA),
        "shared-memory",
        "cpu1",
    )
    assert client.get("a") == DATA
    client.write(stored.buffer, np.arange(3, dtype="<u2"), offset=1)
    assert client.get("a", offset=1, size=6) == b"\0\0\1\0\2\0"
    into = bytearray(5)
    client.read("a", into, offset=100)
    assert into == DATA[100:105]
    client.get_file("a", folder / "file", offset=7)
    assert client.put_file("b", folder / "file", host=True).buffer.location == "host"
    assert client.checksum("b") == client.checksum("a", offset=7)
    assert client.fill("b", 1, size=2) == 2 and client.get("b", size=3) == b"\1\1" + DATA[9:10]
    assert client.put("empty", b"").bytes == 0 and client.get("empty") == b""
    assert {"a", "b"} <= {buffer.name for buffer in client.buffers()}


def test_arrays_see_buffers_with_no_copy(client):
    buffer = client.alloc(48)
    by_dlpack = np.from_dlpack(buffer.view(np.float32, (3, -1)))
    by_protocol = np.asarray(buffer.view("float32", offset=16))
    by_dlpack[1] = 7
    assert by_dlpack.shape == (3, 4) and by_protocol.tolist() == [7] * 4 + [0] * 4
    assert bytes(buffer) == client.get(buffer) == by_dlpack.tobytes()
    for bad in [("float32", (13,)), ("float32", (5, -1)), ("float32", (2**62, 4)), ("quad",)]:
        with pytest.raises(ValueError):
            buffer.view(*bad)
    with pytest.raises(ValueError, match="multiple"):
        buffer.view("int16", (1,), offset=1)


def test_an_array_keeps_its_mapping(client, daemon):
    client.put("a", DATA)
    before = client.info().mapping_count
    with client.map("a") as mapping:
        arrays = [np.from_dlpack(mapping), np.asarray(mapping)]
        mapping.__dlpack__()
    with pytest.raises(ValueError, match="closed"):
        mapping.view()
    with pytest.raises(peercopy.FailedPreconditionError, match="read-only"):
        client.fill("a", 0)
    client.free("a")
    assert all(array.tobytes() == DATA and not array.flags.writeable for array in arrays)
    arrays.clear()
    assert client.info().mapping_count == before


def test_mapped_arrays_are_sources_and_destinations(client):
    array = np.asarray(client.alloc(100))
    client.put("a", bytes(range(10)))
    assert client.copy("a", array[20:30]).route == "local"
    assert client.start_copy(array[22:25], array[:50], destination_offset=1).wait().bytes == 3
    assert array[:5].tolist() == [0, 2, 3, 4, 0]
    assert client.get(client.clone(array[28:31], "b", on="cpu1").buffer) == b"\x08\x09\0"
    for call in [
        lambda: client.copy("a", array[:9]),
        lambda: client.copy(array[:9], "a", size=10),
        lambda: client.copy(array[:9], array[50:59], destination_offset=2**64 - 1),
    ]:
        with pytest.raises(peercopy.OutOfRangeError, match="the array|do not fit"):
            call()
    with pytest.raises(TypeError, match="contiguous"):
        client.copy(array[::2], "a")
    with pytest.raises(TypeError, match="writable"):
        client.read("a", b"0123456789")
    with pytest.raises(peercopy.FailedPreconditionError, match=r"write\(\)"):
        client.copy(np.zeros(1), "a")


def test_batches_take_arrays_and_lists(client):
    client.put("a", bytes(range(20)))
    array = np.asarray(client.alloc(30))[10:20]
    parts = [
        peercopy.blocks("a", array, np.array([9, 0, 1], dtype=np.int32)[::2], None, 2),
        peercopy.segments("a", array, [5], np.array([4], dtype=np.uint64), range(2, 3)),
        peercopy.pitched("a", array, width=1, rows=4, source_pitch=3, destination_offset=6),
    ]
    assert client.copy_batch(parts).bytes == 10
    assert array.tolist() == [18, 19, 2, 3, 5, 6, 0, 3, 6, 9]
    assert client.start_batch(peercopy.segments("a", "a", [0], [1], 1)).wait().bytes == 1
    for error, blocks in [
        (peercopy.OutOfRangeError, [5]),
        (peercopy.OutOfRangeError, np.array([-1])),
        (peercopy.InvalidArgumentError, [1, 1]),
        (TypeError, np.array([1.5])),
        (TypeError, np.array([True])),
        (TypeError, [1.5]),
    ]:
        with pytest.raises(error):
            client.copy_batch(peercopy.blocks("a", array, None, blocks, 2))


def test_a_broadcast_writes_and_makes_buffers(client):
    client.put("a", b"bytes")
    array = np.asarray(client.alloc(6))
    results = client.broadcast("a", [("b", "cpu1"), array])
    assert [result.route for result in results] == ["peer", "local"]
    assert client.get("b") + array.tobytes() == b"bytesbytes\0"
    with pytest.raises(peercopy.OutOfRangeError):
        client.broadcast("a", [array[:4]])


def test_any_plain_memory_is_data(client):
    for data in (ctypes.c_float * 4)(1, 2), np.ones(2, dtype=">i4,S3"):
        client.put("a", data)
        assert client.get("a") == bytes(data)
    with pytest.raises(TypeError, match="addresses"):
        client.put("a", np.array([None]))
    with pytest.raises(BufferError, match="element type"):
        np.asarray(client.alloc(2).view("bfloat16"))


def test_copies_in_flight_finish_before_exit(daemon):
    script = """
        import numpy as np
        source = np.asarray(client.alloc(1 << 26))
        client.alloc(1 << 26, name="a")
        for _ in range(20):
            client.start_copy(source, "a", raise_counter="landed")
    """
    with daemon.python(script) as child:
        assert child.wait() == 0
    assert daemon.json("counter", "ls")["counters"][0]["value"] == 20


def test_a_copy_holds_its_array_until_it_has_landed(client, daemon):
    array = np.asarray(client.alloc(10))
    source = client.alloc(10)
    worker = daemon.worker()
    daemon.signal(signal.SIGSTOP, worker)
    try:
        tasks = Path(f"/proc/{worker}/task")
        eventually(
            lambda: all("T (stopped)" in path.read_text() for path in tasks.glob("*/status"))
        )
        client.start_copy(source, array)
        watched = weakref.ref(array)
        del array
        gc.collect()
        assert watched() is not None
    finally:
        daemon.signal(signal.SIGCONT, worker)
    eventually(lambda: watched() is None)


def test_an_unnamed_buffer_goes_unless_published(client):
    with client.alloc(5) as dropped, client.alloc(1) as kept:
        memoryview(kept)[0] = 9
        kept.resize(2)
        kept.publish("kept", if_generation=0)
    assert client.get("kept") == b"\x09\0" and kept.generation == 1
    with pytest.raises(LookupError) as caught:
        client.buffer(dropped)
    assert caught.value.reason == "BUFFER_NOT_FOUND"


def test_errors_are_ordinary_exceptions(client, folder):
    with pytest.raises(ConnectionError, match="cannot reach"):
        peercopy.Client(f"unix:{folder}/absent")
    with pytest.raises(TimeoutError):
        client.wait_counter("never", timeout=0.01)
    with pytest.raises(peercopy.NotFoundError, match="No such file"):
        client.put_file("a", folder / "absent")
    for call in [
        lambda: client.info(timeout=float("nan")),
        lambda: client.copy("a", "b", route="scenic"),
        lambda: client.alloc(1, name="a\0b"),
    ]:
        with pytest.raises(peercopy.InvalidArgumentError):
            call()
    with pytest.raises(TypeError, match="stream"):
        client.copy("a", "b", stream=True)
    client.close()
    with pytest.raises(ValueError, match="closed"):
        client.info()


def test_kernels_and_topology(client):
    assert (
        client.create_kernel("k", "cpu1", dedicated=True).device_uuid
        == client.topology().devices[1].uuid
    )
    assert [kernel.name for kernel in client.kernels()] == ["cpu0", "cpu1", "k"]
    client.destroy_kernel("k")
    assert {link.state for link in client.topology().links} == {"verified"}


def test_a_wait_lets_other_threads_run(client):
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(client.wait_counter, "ready", 1)
        eventually(lambda: client.info().pending_operations == 1)
        assert client.raise_counter("ready") == waiter.result() == 1
    assert client.counters() == {"ready": 1}


def test_two_processes_pass_blocks_with_counters(client, daemon):
    slot = np.asarray(client.alloc(8, name="slot").view("int64"))
    script = """
        import numpy as np
        block = np.asarray(client.alloc(8).view("int64"))
        for number in range(1, 501):
            block[0] = number
            client.copy(block, "slot", raise_counter="full")
            client.wait_counter("taken", number)
    """
    with daemon.python(script) as producer:
        for number in range(1, 501):
            assert client.wait_counter("full", number, timeout=30) == slot[0] == number
            client.raise_counter("taken")
    assert producer.returncode == 0


@pytest.mark.parametrize("shared", [True, False])
def test_ctrl_c_ends_a_wait(daemon, shared):
    script = f"""
        client = peercopy.Client(shared_memory={shared})
        try:
            client.wait_generation("never")
        except KeyboardInterrupt:
            print(client.alloc(3, name="still works").size)
    """
    with daemon.python(script) as child:
        eventually(lambda: daemon.usage()[2] == 1)
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == "3\n"


def test_a_forked_child_gets_an_error_and_harms_nothing(daemon):
    script = """
        import os, sys
        buffer = client.alloc(4)
        memoryview(buffer)[:] = b"kept"
        if os.fork() == 0:
            for call in client.info, peercopy.Client, lambda: client.copy(buffer, buffer):
                try:
                    call()
                except peercopy.Error as error:
                    print(error.reason)
            sys.exit()
        print(os.wait()[1], client.get(buffer))
    """
    with daemon.python(script, stderr=subprocess.DEVNULL) as child:
        assert child.stdout.read() == "FORKED\n" * 3 + "0 b'kept'\n"


def test_exit_with_a_daemon_thread_in_a_call(daemon):
    script = """
        import threading, time
        buffer = client.alloc(4)
        def copy():
            while True:
                client.copy(buffer, buffer)
        threading.Thread(target=copy, daemon=True).start()
        time.sleep(0.1)
    """
    with daemon.python(script) as child:
        assert child.wait() == 0


def test_a_client_killed_at_any_point_leaves_nothing(daemon):
    script = """
        print()
        while True:
            buffers = [client.alloc(size, host=size < 999) for size in (100, 3 << 20, 9 << 20)]
            mappings = [buffer.map(writable=True) for buffer in buffers]
            copies = [client.start_copy(buffers[1], buffers[2], route="staged") for _ in range(9)]
            client.write(buffers[2], client.get(buffers[1]))
    """
    before, descriptors = daemon.usage(), daemon.descriptors()
    for delay in range(12):
        with daemon.python(script) as child:
            child.stdout.readline()
            time.sleep(delay * 0.007)
            child.kill()
        eventually(lambda: daemon.usage() == before and daemon.descriptors() <= descriptors)


def test_the_stubs_name_what_the_module_has():
    stubs = ast.parse(Path(peercopy.__file__).with_name("_native.pyi").read_text())
    declared = {}
    for node in stubs.body:
        if isinstance(node, ast.ClassDef):
            names = {
                getattr(item, "name", None) or item.target.id
                for item in node.body
                if not isinstance(item, ast.Expr)
            }
            declared[node.name] = names.union(*(declared[base.id] for base in node.bases))
    del declared["_Shared"]
    for name, names in declared.items():
        actual = set(dir(getattr(peercopy, name)))
        assert names <= actual and {other for other in actual if other[0] != "_"} <= names


def test_every_call_that_publishes_can_make_a_mirror(client, folder):
    (folder / "file").write_bytes(b"x")
    made = [
        client.put("a", b"x", mirrored=True).buffer,
        client.put_file("b", folder / "file", mirrored=True).buffer,
        client.clone(client.put("plain", b"x").buffer, "c", mirrored=True).buffer,
    ]
    assert [client.get(buffer.side("host")) for buffer in made] == [b"x"] * 3
    through = client.alloc(0, name="through", host=True)
    client.clone("plain", "d", through=through, route="staged")
    assert client.get("through") == b"x"
