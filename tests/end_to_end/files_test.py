"""`peercopy load` and `save`, against the packages that define the formats."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

USAGE = 2
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TEXT_TYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]


def random_array(dtype, *shape):
    """Any bits at all, so NaNs and subnormals too."""
    random = np.random.default_rng(1)
    if dtype == "bool":
        return random.integers(2, size=shape).astype(bool)
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(random.bytes(size), dtype).reshape(shape)


def described(array):
    return array.dtype, array.shape, array.tobytes()


def all_described(tensors):
    return {name: described(array) for name, array in tensors.items()}


@pytest.fixture
def convert(daemon, folder):
    """Loads one file as the buffer "a" and saves that as another, whose path it gives."""

    def convert(source, destination, *flags):
        daemon.run("load", folder / source, "a", *flags)
        daemon.run("save", "a", folder / destination)
        return folder / destination

    return convert


def test_npy_of_every_type_and_byte_order(daemon, folder, convert):
    for dtype in [*TEXT_TYPES, "complex64", "complex128"]:
        array = random_array(dtype, 3, 5)
        for written in array, array.byteswap().view(array.dtype.newbyteorder()):
            np.save(folder / "in.npy", written)
            assert described(np.load(convert("in.npy", "out.npy"))) == described(array)
            assert daemon.get("a") == array.tobytes()


def test_npy_of_every_version_and_shape(folder, convert):
    for version, shape in (1, ()), (1, (0, 3)), (2, (7,)), (3, (3, 1000, 1001)):
        array = random_array("float32", *shape)
        with (folder / "in.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        loaded = np.load(convert("in.npy", "out.npy", "--on", "cpu1"))
        assert described(loaded) == described(array)


def test_fortran_order_is_kept_where_the_format_has_it(daemon, folder, convert):
    array = np.asfortranarray(random_array("int32", 1100, 1200))
    np.save(folder / "in.npy", array)
    loaded = np.load(convert("in.npy", "out.npy"))
    assert loaded.flags.f_contiguous and described(loaded) == described(array)
    assert daemon.get("a") == array.tobytes("F")
    assert described(load_file(convert("in.npy", "out.safetensors"))["tensor"]) == described(array)
    assert np.array_equal(np.loadtxt(convert("in.npy", "out.txt")), array)


def test_safetensors_keep_their_tensors_and_metadata(daemon, folder, convert):
    tensors = {dtype: random_array(dtype, 3, 5) for dtype in [*TEXT_TYPES, "complex64"]}
    tensors["scalar"] = random_array("int8")
    tensors["empty"] = random_array("float32", 0, 2)
    tensors['größe "1"'] = random_array("float16", 3_000_001)
    metadata = {"format": "pt", "note": "two\nlines"}
    save_file(tensors, folder / "in.safetensors", metadata)
    saved = convert("in.safetensors", "out.safetensors")
    assert all_described(load_file(saved)) == all_described(tensors)
    with safe_open(saved, "numpy") as file:
        assert file.metadata() == metadata

    assert "one tensor by name" in daemon.error(USAGE, "save", "a", folder / "one.npy")
    daemon.run("save", "a", folder / "one.npy", "--tensor", "int16")
    assert described(np.load(folder / "one.npy")) == described(tensors["int16"])


def test_a_sharded_model_by_its_folder_or_index(daemon, folder, convert):
    model = folder / "model"
    model.mkdir()
    tensors = {f"layer.{i}": random_array("float32", i, 9) for i in (1, 2, 3)}
    shards = {name: f"model-0000{name[-1]}-of-00003.safetensors" for name in tensors}
    for name, shard in shards.items():
        save_file({name: tensors[name]}, model / shard, {"format": "pt"})
    index = model / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 216}, "weight_map": shards}, indent=2))
    for source in model, index:
        saved = convert(source, "out.safetensors")
        assert all_described(load_file(saved)) == all_described(tensors)

    index.write_text(json.dumps({"weight_map": {**shards, "lost": shards["layer.1"]}}))
    assert '"lost"' in daemon.error(USAGE, "load", model, "b")


def test_text_as_numpy_writes_it(folder, convert):
    array = np.random.default_rng(1).normal(size=(5, 3))
    for name, delimiter in ("in.txt", " "), ("in.csv", ","), ("in.tsv", "\t"), ("in.dat", ";"):
        np.savetxt(folder / name, array, delimiter=delimiter, header="x y z")
        assert described(np.load(convert(name, "out.npy"))) == described(array)

    whole = random_array("int32", 9)
    np.savetxt(folder / "in.txt", whole)
    assert described(np.load(convert("in.txt", "out.npy", "--type", "int32"))) == described(whole)


@pytest.mark.parametrize("name, delimiter", [("a.txt", " "), ("a.csv", ","), ("a.tsv", "\t")])
def test_saved_text_reads_back_exactly(folder, convert, name, delimiter):
    for dtype in TEXT_TYPES:
        array = random_array(dtype, 100, 50)
        np.save(folder / "in.npy", array)
        read = np.loadtxt(convert("in.npy", name), dtype, delimiter=delimiter)
        assert np.array_equal(read, array, equal_nan=True)
        assert described(np.load(convert(name, "out.npy"))) == described(array)


def test_plain_bytes_are_saved_as_uint8(daemon, folder):
    daemon.put("a", b"abc")
    daemon.run("save", "a", folder / "out.npy")
    assert described(np.load(folder / "out.npy")) == described(np.frombuffer(b"abc", "uint8"))


def test_bad_files_name_the_cause_and_change_nothing(daemon, folder):
    array = random_array("float32", 100)
    np.save(folder / "short.npy", array)
    save_file({"a": array}, folder / "short.safetensors")
    for path in folder.glob("short.*"):
        path.write_bytes(path.read_bytes()[:-1])
    np.save(folder / "objects.npy", np.array([{}]))
    np.save(folder / "records.npy", np.zeros(2, [("x", "f4")]))
    np.savez(folder / "many.npz", array)
    array.dump(folder / "model.pt")
    (folder / "ragged.txt").write_text("1 2\n3\n")
    daemon.put("a", b"before")
    for name, cause in {
        "short.npy": "truncated",
        "short.safetensors": "truncated",
        "objects.npy": "objects",
        "records.npy": "structured",
        "many.npz": "unzip",
        "model.pt": "pickle",
        "ragged.txt": "line 2",
    }.items():
        message = daemon.error(USAGE, "load", folder / name, "a")
        assert name in message and cause in message
    assert daemon.get("a") == b"before"


def test_a_failed_save_leaves_the_file_as_it_was(daemon, folder):
    np.save(folder / "in.npy", random_array("complex128", 2))
    daemon.run("load", folder / "in.npy", "a")
    for name in "old.txt", "old.safetensors":
        (folder / name).write_bytes(b"before")
        assert "complex128" in daemon.error(USAGE, "save", "a", folder / name)
        assert daemon.run("save", "missing", folder / name, code=None).returncode
        assert (folder / name).read_bytes() == b"before"
