"""Sizes, mirrors, views, matrices and sets, through Python and the command line."""

import signal

import numpy as np
import pytest

import peercopy
from conftest import MIB


@pytest.fixture(params=[True, False], ids=["ring", "grpc"])
def client(daemon, request):
    return peercopy.Client(daemon.endpoint, shared_memory=request.param)


@pytest.fixture
def local(daemon):
    return peercopy.Client(daemon.endpoint)


def reason(call, *arguments, **options):
    with pytest.raises(peercopy.Error) as caught:
        call(*arguments, **options)
    return caught.value.reason


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def device_bytes(client):
    return sum(device.allocated_bytes for device in client.topology().devices)


def test_shrinking_keeps_capacity_until_trimmed_and_regrowth_is_zeros(client):
    buffer = client.put("a", noise(9 * MIB)).buffer
    buffer.resize(5)
    assert buffer.capacity >= 9 * MIB
    buffer.resize(MIB)
    assert client.trim(buffer).capacity <= 2 * MIB
    assert client.get("a") == noise(9 * MIB)[:5].ljust(MIB, b"\0")


def test_assignment_takes_size_and_layout_and_failed_growth_changes_nothing(client):
    array = np.arange(MIB, dtype="int32").reshape(1024, 1024)
    client.put_array("big", array, host=True)
    small = client.put("small", b"abc").buffer
    assert reason(small.resize, 1 << 50) in ("OUT_OF_DEVICE_MEMORY", "OUT_OF_HOST_MEMORY")
    assert client.get(small) == b"abc"
    before = small.id
    client.assign("big", small)
    assert (small.id, small.shape, small.location) == (before, (1024, 1024), "device")
    assert (client.get_array("small") == array).all()


def test_a_staged_copy_grows_and_reuses_the_callers_buffer(client):
    client.alloc(0, name="stage", host=True)
    for size in 5 * MIB, 3 * MIB:
        client.put("from", noise(size, size))
        client.put("to", bytes(size))
        assert client.copy("from", "to", route="staged", through="stage").route == "staged"
        assert client.get("to") == client.get("stage", size=size) == noise(size, size)
        assert client.buffer("stage").size == 5 * MIB
    assert reason(client.copy, "from", "to", route="staged", through="from") == "INVALID_REQUEST"


def test_a_mirror_goes_through_its_states_and_loses_no_partial_write(client):
    def state():
        return client.buffer("m").mirror

    idle = device_bytes(client)
    mirror = client.alloc(3 * MIB, name="m", mirrored=True)
    assert (state(), device_bytes(client)) == ("device-unallocated", idle)
    client.write(mirror.side("host"), b"host")
    assert (state(), device_bytes(client)) == ("device-unallocated", idle)
    client.write(mirror.side("device"), b"device", offset=4)
    assert state() == "device-newer"
    client.write(mirror.side("host"), b"!", offset=10)
    assert state() == "host-newer"
    assert client.get(mirror.side("device"), size=12) == b"hostdevice!\0"
    assert state() == "in-sync"
    assert client.sync("m").bytes == client.sync("m", host=True).bytes == 0
    assert client.sync("m", force=True).bytes == 3 * MIB


def test_evict_saves_or_discards_and_restore_brings_back(client):
    idle = device_bytes(client)
    client.put("a", noise(5 * MIB))
    client.evict("a")
    assert device_bytes(client) == idle and client.get("a") == noise(5 * MIB)
    assert client.restore("a").bytes == 5 * MIB
    client.fill("a", 7)
    client.evict("a", discard=True)
    assert client.get("a") == noise(5 * MIB)
    buffer = client.restore("a").buffer
    buffer.resize(10)
    buffer.resize(1000)
    client.evict("a", discard=True)
    assert client.get("a") == bytes(1000)


def test_migrate_and_swap_keep_ids_and_names(client):
    client.create_kernel("other", dedicated=True)
    a, b = client.put("a", noise(3 * MIB)).buffer, client.put("b", b"short").buffer
    ids = a.id, b.id
    client.migrate(a, on="other", host=True)
    assert (a.kernel, a.location) == ("other", "host")
    client.swap(a, b)
    assert (client.buffer("a").id, client.buffer("b").id) == ids
    assert (client.get("a"), client.get("b"), a.size) == (b"short", noise(3 * MIB), 5)


@pytest.mark.parametrize("stored", ["float32", "float64"])
@pytest.mark.parametrize(
    "order", [{}, {"column_major": True}, {"strides": (100, 20, 2)}, {"strides": (100, 20, 1)}]
)
def test_arrays_convert_between_orders_and_float_widths(client, stored, order):
    client.put("base", b"\xee" * 4000)
    view = client.create_view("base", name="v", offset=8, dtype=stored, shape=(3, 4, 5), **order)
    values = np.arange(60, dtype="float64").reshape(5, 4, 3).T
    client.write_array(view, values)
    assert (client.get_array("v") == values).all()
    wide = np.zeros((3, 4, 10), "float32")
    client.read_array("v", wide[:, :, ::2])
    assert (wide[:, :, ::2] == values).all() and not wide[:, :, 1::2].any()
    assert client.get("base").count(0xEE) == 4000 - 60 * np.dtype(stored).itemsize


def test_wrong_arrays_are_refused(client):
    client.put_array("a", np.zeros((2, 3), "float32"))
    client.put("raw", b"1234")
    assert reason(client.write_array, "a", np.zeros((3, 2), "float32")) == "INVALID_REQUEST"
    assert reason(client.write_array, "a", np.zeros((2, 3), "int32")) == "INVALID_REQUEST"
    assert reason(client.put_array, "b", np.arange(4)[::-1]) == "INVALID_REQUEST"
    assert reason(client.get_array, "raw") == "INVALID_REQUEST"
    assert (
        reason(client.create_view, "a", name="v", offset=2, dtype="int32", shape=[1])
        == "INVALID_REQUEST"
    )
    assert reason(client.create_view, "a", name="v", dtype="int32", shape=[7]) == "OUT_OF_RANGE"
    with pytest.raises(TypeError, match="byte order"):
        client.put_array("b", np.arange(4, dtype=">i4"))


def test_a_view_is_usable_as_a_buffer_and_keeps_its_base(client):
    client.put("base", b"0123456789")
    client.create_view("base", name="low", size=4)
    client.create_view("base", name="high", offset=6)
    client.copy("high", "low")
    client.copy_batch(peercopy.segments("low", "high", [0], [3], [1]))
    assert reason(client.write, "low", b"12345") == "OUT_OF_RANGE"
    assert client.get("base") == b"6789456786"
    client.free("base")
    client.clone("high", "own")
    assert client.get("own") == b"6786"
    for name in "low", "high", "own":
        client.free(name)
    assert not [buffer for buffer in client.buffers() if buffer.location == "device"]


def test_a_mapped_view_is_an_array_in_its_layout(local):
    base = local.put_array("base", np.arange(24, dtype="int16"), host=True).buffer
    with local.create_view(base, offset=4, dtype="int16", shape=(2, 3), strides=(1, 4)) as view:
        assert np.asarray(view.map()).tolist() == [[2, 6, 10], [3, 7, 11]]
        assert np.from_dlpack(view).tolist() == [[2, 6, 10], [3, 7, 11]]
    before = local.buffer(base).capacity
    assert local.reshape(base, "bfloat16", (2, 5)).capacity == before
    assert (base.size, base.dtype, base.strides) == (20, "bfloat16", (5, 1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_multiply_in_every_order(client, dtype):
    numbers = np.random.default_rng(1)
    for flags in range(32):
        transpose_a, transpose_b, *columns = (bool(flags >> bit & 1) for bit in range(5))
        a, b, c = (
            numbers.integers(-4, 5, shape).astype(dtype) for shape in [(33, 17), (17, 40), (33, 40)]
        )
        given = a.T if transpose_a else a, b.T if transpose_b else b, c
        for name, array, by_columns in zip("abc", given, columns, strict=True):
            client.put_array(name, np.array(array, order="F" if by_columns else "C"))
        client.evict("a")
        client.multiply(
            "a", "b", "c", alpha=2, beta=-1, transpose_a=transpose_a, transpose_b=transpose_b
        )
        assert (client.get_array("c") == 2 * a @ b - c).all(), flags


def test_multiply_checks_shapes_and_aliasing(client):
    client.put_array("a", np.eye(4, dtype="float32"))
    client.put_array("wide", np.ones((4, 5), "float32"))
    client.put_array("nan", np.full((4, 5), np.nan, "float32"))
    client.create_view("a", name="alias", dtype="float32", shape=(4, 4))
    assert reason(client.multiply, "wide", "a", "nan") == "INVALID_REQUEST"
    assert reason(client.multiply, "a", "a", "alias") == "OVERLAP"
    client.multiply("a", "wide", "nan")
    assert (client.get_array("nan") == 1).all()


def test_a_set_keeps_strides_and_aliases_through_a_crash(daemon, local):
    fused = np.arange(600, dtype="float32").reshape(20, 30)
    tensors = {
        "fused": fused,
        "tied": fused,
        "query": fused[:, 10:20],
        "turned": fused.T,
        "odd": np.arange(3, dtype="uint8"),
        "none": np.zeros((0, 2)),
        "one": np.array(2.5),
    }
    stored = local.publish("model", tensors, {"shard": "0/2"}, host=True).buffer
    assert stored.size < fused.nbytes + 3 * 256
    daemon.replace_worker(signal.SIGKILL)
    attached = local.attach("model", expect={"shard": "0/2"})
    arrays = {name: np.asarray(view) for name, view in attached.tensors.items()}
    assert list(arrays) == list(tensors) and attached.labels == {"shard": "0/2"}
    for name, array in arrays.items():
        assert np.array_equal(array, tensors[name]) and not array.flags.writeable
    assert arrays["query"].strides == fused.strides
    assert np.shares_memory(arrays["query"], arrays["tied"])
    assert all(attached.tensors[name].address % 256 == 0 for name in ("fused", "odd", "one"))
    assert reason(local.attach, "model", expect={"shard": "1/2"}) == "LABEL_MISMATCH"
    assert reason(local.attach, "model", expect={"quantised": "no"}) == "LABEL_MISMATCH"
    assert reason(local.fill, "model", 0) == "BUFFER_MAPPED"
    np.asarray(local.attach("model", copy=True).tensors["fused"])[:] = 0
    local.publish("model", {"fused": -fused})
    assert (arrays["fused"] == fused).all()
    assert (local.get_array(local.create_view("model", tensor="fused")) == -fused).all()


def test_a_large_set_is_listed_in_pages(client):
    one = np.zeros(1, "uint8")
    labels = {str(index): "x" * MIB for index in range(5)}
    stored = client.publish("many", {f"{index:0100}": one for index in range(30000)}, labels)
    assert stored.buffer.tensor_count == 30000 and client.labels("many") == labels
    assert len(peercopy.Client(client.endpoint).labels("many")) == 5


def test_the_commands(daemon, folder):
    (folder / "a.txt").write_text("1 2\n3 4\n")
    daemon.run("load", folder / "a.txt", "a", "--type", "float32", "--mirrored")
    daemon.run("alloc", "c", "--type", "float32", "--shape", "2x2", "--column-major")
    assert daemon.json("evict", "a")["buffer"]["mirror"] == "device-unallocated"
    assert daemon.json("restore", "a")["bytes"] == 16
    daemon.run("multiply", "a", "a", "c", "--transpose-b")
    daemon.run("view", "c", "column", "--offset", 8, "--type", "float32", "--shape", 2)
    assert np.frombuffer(daemon.get("column"), "float32").tolist() == [11, 25]
    daemon.run("fill", "a", 0, "--side", "host", "--size", 4)
    assert "host-newer" in daemon.run("ls").stdout.decode()
    daemon.run("sync", "a")
    daemon.run("alloc", "b", 0)
    daemon.run("cp", "a", "b", "--assign")
    assert daemon.json("migrate", "b", "--host")["buffer"]["layout"]["shape"] == [2, 2]
    daemon.run("resize", "b", "8M")
    daemon.run("reshape", "b", "--type", "float32", "--shape", 3)
    assert daemon.json("trim", "b")["capacity"] < MIB
    daemon.run("swap", "b", "a")
    daemon.run("save", "a", folder / "a.npy")
    assert np.load(folder / "a.npy").tolist() == [0, 2, 3]
    peercopy.Client(daemon.endpoint).publish("set", {"a\x1b[2J": np.zeros(2)}, {"k": "\x1b"})
    assert b"\x1b" not in daemon.run("tensors", "set").stdout
    assert daemon.json("tensors", "set")["tensors"][0]["type"] == "float64"
    assert "whole numbers" in daemon.error(2, "alloc", "x", "--type", "bool", "--shape", "2,-1")
