"""The package and the wheel as users get them, and the examples run against both."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

COMPILER = "x86_64-conda-linux-gnu-g++"
GREETING = "hello, by route host\n"


def output(*command, **env):
    env = {"PATH": os.environ["PATH"], **{name: str(value) for name, value in env.items()}}
    return subprocess.check_output([str(word) for word in command], env=env, text=True)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    made = tmp_path_factory.mktemp("made")
    subprocess.check_call(["tools/package/package.sh", ".", made])
    zipfile.ZipFile(next(made.glob("*.whl"))).extractall(made / "peercopy" / "site")
    return (made / "peercopy").rename(made / "moved")


def test_nothing_is_loaded_from_the_build_environment(package):
    for file in [*package.glob("bin/*"), *package.glob("site/peercopy/*.so")]:
        loaded = output("ldd", file)
        assert os.environ["PEERCOPY_ENV"] not in loaded and "not found" not in loaded


def test_cpp_with_cmake(package, daemon, folder):
    flags = f"-DCMAKE_PREFIX_PATH={package}", f"-DCMAKE_CXX_COMPILER={COMPILER}"
    output("cmake", "-S", package / "examples", "-B", folder, *flags)
    output("cmake", "--build", folder)
    assert output(folder / "copy", **daemon.env) == GREETING


def test_cpp_with_pkg_config(package, daemon, folder):
    search = package / "lib/pkgconfig"
    flags = output("pkg-config", "--cflags", "--libs", "peercopy", PKG_CONFIG_PATH=search).split()
    output(COMPILER, "-std=c++20", package / "examples/copy.cc", "-o", folder / "copy", *flags)
    assert output(folder / "copy", **daemon.env) == GREETING


@pytest.mark.parametrize("installed", [False, True])
def test_stock_grpc_with_the_wheel_or_without(package, daemon, installed):
    path = f"{package}/site:proto" if installed else "proto"
    example = package / "examples/stock_grpc.py"
    printed = output(sys.executable, example, PYTHONPATH=path, PEERCOPY_ENDPOINT=daemon.endpoint)
    assert printed == "b'hello' ROUTE_STAGED\n"


def test_python_example(package, daemon):
    example = package / "examples/share_array.py"
    assert (
        output(sys.executable, example, PYTHONPATH=package / "site", **daemon.env) == "499500.0\n"
    )


def test_trainer_example(package, daemon):
    example = package / "examples/trainer_and_engines.py"
    printed = output(sys.executable, example, PYTHONPATH=package / "site", **daemon.env)
    assert printed == "served up to step 50\n" * 2


# PyTorch loads the system's libstdc++ for all to see, and it may be older than ours.
SYSTEM_CXX = [
    *Path("/usr/lib").glob("*-gnu/libstdc++.so.6"),
    *Path("/usr").glob("lib64/libstdc++.so.6"),
]
OTHERS = [
    "import grpc, google.protobuf.descriptor_pb2, numpy",
    *(f"import ctypes; ctypes.CDLL('{path}', ctypes.RTLD_GLOBAL)" for path in SYSTEM_CXX),
]


@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize("order", ["{}; import peercopy", "import peercopy; {}"])
def test_the_wheel_imports_beside_others(package, daemon, other, order):
    use = "client = peercopy.Client(); client.put('a', b'x' * 9**8); print(len(client.get('a')))"
    script = f"{order.format(other)}; {use}"
    assert (
        int(output(sys.executable, "-c", script, PYTHONPATH=package / "site", **daemon.env)) == 9**8
    )


def test_the_wheel_imports_no_framework(package):
    script = "import sys, peercopy; print({'torch', 'numpy', 'grpc'} & set(sys.modules))"
    assert output(sys.executable, "-c", script, PYTHONPATH=package / "site") == "set()\n"
