"""The tarball's installer, `./dev install` and `pip install`."""

import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from conftest import DATA, ENVIRONMENT, ROOT, await_next_worker, eventually, main_job, run, status


class Installed:
    """Runs a prefix's programs where the build environment and the checkout are empty folders."""

    def __init__(self, prefix, folder):
        self.prefix = prefix
        self.env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "XDG_RUNTIME_DIR": str(folder)}
        hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
        self.hidden = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh"]
        self.hidden += [ENVIRONMENT, str(ROOT)]
        if (trial := run(*self.hidden, "true", code=None)).returncode:
            pytest.skip(f"this host gives no mount namespace: {trial.stderr.decode()}")

    def __call__(self, *arguments, **options):
        return run(*self.hidden, "peercopy", *arguments, env=self.env, cwd="/", **options)

    @contextmanager
    def daemon(self):
        command = [*self.hidden, "peercopyd", "--platform", "host"]
        with subprocess.Popen(command, env=self.env, cwd="/") as keeper:
            try:
                eventually(lambda: keeper.poll() is not None or status(self))
                yield keeper
            finally:
                keeper.terminate()
        assert keeper.returncode == 0


def install(package, prefix, **options):
    return run(package / "install.sh", "--prefix", prefix, **options)


def test_the_tarball_installs_and_upgrades_in_place(package, folder):
    prefix = folder / "a prefix"
    install(package, prefix)
    config = prefix / "etc/peercopy/peercopyd.toml"
    config.write_text("grace = 1\n")
    peercopy = Installed(prefix, folder)
    with peercopy.daemon() as keeper:
        main_job(peercopy)
        for _ in range(3):
            install(package, prefix)
            run(prefix / "bin/peercopyd", "--reload", keeper.pid)
            worker = Path(f"/proc/{status(peercopy)['worker_pid']}/exe").readlink()
            assert worker == (prefix / "lib/peercopy/current/bin/peercopy-worker").resolve()
            assert peercopy("get", "staged", "-").stdout == DATA
        # Without a reload, a crash brings back the worker that was running.
        for _ in range(2):
            install(package, prefix)
        before = status(peercopy)
        os.kill(before["worker_pid"], signal.SIGKILL)
        await_next_worker(peercopy, before)
        assert peercopy("get", "staged", "-").stdout == DATA
    install(package, prefix)
    assert len(list(prefix.glob("lib/peercopy/releases/*"))) == 2
    assert config.read_text() == "grace = 1\n"


def test_the_package_names_the_licences_of_what_it_bundles(package):
    notices = (package / "NOTICES").read_text()
    for name in "libgrpc", "openssl", "libstdcxx", "eigen", "sysroot_linux-64":
        assert f"==== {name} " in notices


def test_the_previous_release_can_be_put_back(package, folder):
    install(package, folder)
    first = (folder / "lib/peercopy/current").resolve()
    (first / "mark").touch()
    install(package, folder)
    assert not (folder / "lib/peercopy/current/mark").exists()
    install(first, folder)
    assert (folder / "lib/peercopy/current/mark").exists()


def test_build_tools_find_the_library_and_other_programs_do_not(package, folder):
    prefix = folder / "a prefix"
    install(package, prefix)
    assert not list(prefix.glob("lib/*.so*"))
    current = prefix / "lib/peercopy/current"
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "peercopy", env=env).stdout.decode()
    assert {f"{current}/include", f"-Wl,-rpath,{current}/lib"} <= set(shlex.split(flags))
    (folder / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(user NONE)
        find_package(peercopy REQUIRED)
        get_target_property(library peercopy::peercopy IMPORTED_LOCATION)
        message(STATUS "${library}")
    """)
    found = run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"{current}/lib/libpeercopy.so" in found.stdout.decode()


@pytest.fixture
def clone(dist, package, folder):
    """A repository of the sources whose build hands over the ready package, and its variables."""
    source = folder / "source"
    for name in "tools/package", "lib/base/peercopy":
        shutil.copytree(ROOT / name, source / name)
    for name in "dev", "environment.yml", "pyproject.toml":
        shutil.copy(ROOT / name, source)
    (source / "tools/package/package.sh").write_text(
        f'#!/bin/sh\nmkdir "$2" && cp -a {package} "$2/peercopy" && cp "{dist}"/*.whl "$2"\n'
    )
    digest = hashlib.sha256((source / "environment.yml").read_bytes()).hexdigest()
    environment = folder / f"cache/peercopy/env-{digest[:12]}"
    (environment / "bin").mkdir(parents=True)
    (environment / ".complete").touch()
    bazel = environment / "bin/bazel-real"
    bazel.write_text(
        f'#!/bin/sh\necho "$2" >>{folder}/bazel.log\nln -sfn /nowhere bazel-bin\nexit $BAZEL_EXIT\n'
    )
    bazel.chmod(0o755)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for words in ["init"], ["add", "."], [*author, "commit", "--message", "Sources"]:
        run("git", *words, cwd=source, env=env)
    return source, env


def test_dev_install_from_a_git_url(clone, folder):
    source, env = clone
    run("git", "clone", source.as_uri(), "fresh", cwd=folder, env=env)
    run("fresh/dev", "install", "--prefix=relative", cwd=folder, env=env)
    shutil.rmtree(folder / "fresh")
    peercopy = Installed(folder / "relative", folder)
    with peercopy.daemon():
        main_job(peercopy)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "give --prefix DIR"),
        (["--prefix", ""], "give --prefix DIR"),
        (["--prefix", "a", "b"], "give --prefix DIR"),
        (["--prefix=~/a"], "did not expand"),
        (["--prefix", "100%"], "cannot have"),
        (["--prefix", "source/dev/a"], "not a folder"),
    ],
)
def test_a_bad_prefix_is_refused_before_the_build(clone, folder, arguments, cause):
    source, env = clone
    done = run(source / "dev", "install", *arguments, cwd=folder, env=env, code=None)
    assert done.returncode and cause in done.stderr.decode()
    assert not (folder / "bazel.log").exists()


def pip_install(what, folder, env, **options):
    flags = "--no-index", "--no-cache-dir", "--disable-pip-version-check"
    pip = sys.executable, "-m", "pip", "install", *flags
    return run(*pip, "--target", folder / "site", what, env=env, **options)


# The interpreter is the build environment's, so that cannot be hidden from it.
CLIENT = """
import os, sys
def loaded():
    return {line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}
before = loaded()
import peercopy
with peercopy.Client() as client:
    client.put("a", b"bytes")
    client.alloc(5, name="b")
    client.copy("a", "b")
    print(bytes(client.get("b")))
print([path for path in loaded() - before if path.startswith(sys.prefix)
       and "lib-dynload" not in path and "libgcc_s" not in path])
"""


def test_pip_install_from_a_git_url(clone, package, folder):
    source, env = clone
    pip_install(f"git+{source.as_uri()}", folder, env)
    assert (folder / "bazel.log").read_text().split() == ["build", "clean"]
    peercopy = Installed(package, folder)
    with peercopy.daemon():
        env = {**peercopy.env, "PYTHONPATH": str(folder / "site")}
        assert run(sys.executable, "-c", CLIENT, env=env, cwd="/").stdout == b"b'bytes'\n[]\n"


def test_pip_install_from_a_source_archive(clone, folder):
    source, env = clone
    script = f"import pip_backend; print(pip_backend.build_sdist('{folder}'))"
    made = run(sys.executable, "-c", script, cwd=source, env={**env, "PYTHONPATH": "tools/package"})
    name = made.stdout.decode().strip()
    pip_install(folder / name, folder, env)
    assert (folder / "site" / name.replace(".tar.gz", ".dist-info")).is_dir()


def test_pip_leaves_a_developers_outputs_and_reports_a_failed_build(clone, folder):
    source, env = clone
    (source / "bazel-bin").symlink_to("/nowhere")
    done = pip_install(source, folder, {**env, "BAZEL_EXIT": "1"}, code=1)
    assert b"./dev package failed" in done.stderr
    assert (folder / "bazel.log").read_text() == "build\n"


@pytest.mark.parametrize("flag", ["--ping", "--reload"])
def test_a_request_needs_a_process_that_exists(package, flag):
    for words in [], ["0"], ["-1"], ["one"], ["1", "2"]:
        assert b"usage" in run(package / "bin/peercopyd", flag, *words, code=2).stderr
    # Linux has no process id above 2^22.
    assert b"cannot ping" in run(package / "bin/peercopyd", flag, 2**22 + 1, code=1).stderr
