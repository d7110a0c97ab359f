"""The PEP 517 back end, through which `pip install` builds the client with `./dev package`."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

OLDEST_PYTHON = (3, 12)


def _check_host() -> None:
    """pip would refuse the wheel too, but only after the build."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit("peercopy needs Linux on x86-64")
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"peercopy needs Python 3.12 or later, and this is {platform.python_version()}")


def _dev(*arguments: str) -> int:
    # pip isolates a build through this variable, which would also hide conda's modules from it.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.call(["./dev", *arguments], env=env, stdin=subprocess.DEVNULL)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    _check_host()
    built_before = Path("bazel-bin").is_symlink()
    try:
        if _dev("package") != 0:
            sys.exit("./dev package failed")
    finally:
        # pip deletes its clone, which would leave Bazel's server and outputs behind.
        if not built_before and Path("bazel-bin").is_symlink():
            _dev("bazel", "clean", "--expunge")
    (wheel,) = Path("dist").glob("peercopy-*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    header = Path("lib/base/peercopy/types.h").read_text()
    (version,) = re.findall(r'kVersion = "(.+)"', header)
    name = f"peercopy-{version}"
    metadata = f"Metadata-Version: 2.2\nName: peercopy\nVersion: {version}\n"
    metadata += "Dynamic: Summary\nRequires-Python: >=3.12\n"
    with tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz") as archive:
        for file in subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\0")[:-1]:
            archive.add(file, f"{name}/{file}")
        entry = tarfile.TarInfo(f"{name}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, BytesIO(metadata.encode()))
    return f"{name}.tar.gz"
