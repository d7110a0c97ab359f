"""The client's use of CUDA, against the fake driver, whose GPU memory the CPU can reach."""

import ctypes
import random
import weakref

import pytest

import peercopy
from conftest import FAKE_DRIVER, eventually

cuda = ctypes.CDLL(FAKE_DRIVER["LD_LIBRARY_PATH"] + "/libcuda.so.1")
cuda.FakeMalloc.restype = cuda.FakeNewStream.restype = ctypes.c_uint64
cuda.FakeHold.argtypes = ctypes.c_uint64, ctypes.c_bool


class Tensor:
    """As much of a PyTorch tensor as the client asks about."""

    is_cuda = True

    def __init__(self, address, nbytes):
        self.address, self.nbytes = address, nbytes

    def data_ptr(self):
        return self.address

    def is_contiguous(self):
        return True

    def is_conj(self):
        return False

    is_neg = is_conj


@pytest.fixture
def daemon(start):
    return start(env=FAKE_DRIVER)


@pytest.fixture
def client(daemon):
    with peercopy.Client(daemon.endpoint) as client:
        yield client


def test_a_device_buffer_maps_on_its_gpu(client):
    client.put("a", b"bytes", on="cuda:1")
    mapping = client.map("a")
    assert mapping.__dlpack_device__() == (2, 1)
    assert ctypes.string_at(mapping.address, 6) == b"bytes\0"
    with pytest.raises(BufferError, match="GPU"):
        memoryview(mapping)


def test_a_client_with_one_gpu_reaches_the_other_through_the_daemon(client, daemon):
    client.put("far", b"bytes", on="gpu1")
    script = """
        import ctypes
        try:
            client.map("far")
        except peercopy.Error as error:
            print(error)
        near = client.alloc(5).map(writable=True)
        print(client.copy("far", near).route, ctypes.string_at(near.address, 5))
    """
    with daemon.python(script, env={"FAKE_CUDA": "one-gpu"}) as child:
        refusal, result = child.stdout.read().splitlines()
    assert "cannot see GPU-a1a1a1a1-" in refusal and result == "peer b'bytes'"


def test_a_read_by_grpc_gives_its_pinned_blocks_back(daemon):
    data = random.Random(1).randbytes(40_000_001)
    daemon.put("a", data)
    before = daemon.usage()
    for _ in range(2):
        assert daemon.get("a", "--no-shared-memory") == data
    eventually(lambda: daemon.usage() == before)


def test_only_the_lent_range_is_touched(client):
    address = cuda.FakeMalloc(4096)
    ctypes.memset(address, ord("."), 4096)
    tensor = Tensor(address + 2, 4)
    watched = weakref.ref(tensor)
    with client.lend(tensor) as lent:
        del tensor
        client.put("far", b"abcd", on="gpu1")
        result = client.copy("far", lent)
        assert result.route == "staged" and "pool" in result.reason
        with pytest.raises(peercopy.OutOfRangeError):
            client.fill(lent, 0, size=5)
        for call in lent.map, lambda: lent.publish("a"), lambda: lent.resize(1):
            with pytest.raises(peercopy.FailedPreconditionError, match="own memory"):
                call()
        assert watched() is not None
    eventually(lambda: watched() is None)
    assert ctypes.string_at(address, 8) == b"..abcd.."
    client.copy(Tensor(address + 2, 4), Tensor(address + 3, 4))
    assert ctypes.string_at(address, 8) == b"..aabcd."
    with pytest.raises(peercopy.OutOfRangeError, match="lent allocation"):
        client.lend(Tensor(address + 1, 4096))


def test_what_cannot_be_lent_points_to_the_pool(client):
    mapping = client.alloc(8).map(writable=True)
    with pytest.raises(peercopy.FailedPreconditionError, match="the daemon's already"):
        client.lend(Tensor(mapping.address, 8))
    # Past the buffer's end, it is memory without an IPC handle.
    for address in mapping.address + 8, ctypes.addressof(ctypes.create_string_buffer(8)):
        with pytest.raises(peercopy.FailedPreconditionError, match=r"peercopy.torch.pool\(\)"):
            client.lend(Tensor(address, 8))


@pytest.mark.parametrize("default", [False, True])
def test_a_copy_waits_for_the_callers_stream(client, default):
    source, destination = (client.alloc(4).map(writable=True) for _ in range(2))
    stream = 0 if default else cuda.FakeNewStream()
    order = {} if default else {"stream": stream}
    cuda.FakeHold(stream, True)
    try:
        copy = client.start_copy(source, destination, raise_counter="landed", **order)
        with pytest.raises(TimeoutError):
            client.copy(source, destination, timeout=0.05, **order)
        assert not copy.done() and client.counters() == {}
        ctypes.memmove(source.address, b"late", 4)
    finally:
        cuda.FakeHold(stream, False)
    assert client.wait_counter("landed", 1, timeout=30) == 1
    assert ctypes.string_at(destination.address, 4) == b"late"
