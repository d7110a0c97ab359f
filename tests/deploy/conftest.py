"""Run by `./dev test-deploy`. PEERCOPY_DIST names a ready dist/ to test instead of a new one."""

import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = os.environ["PEERCOPY_ENV"]
DATA = random.Random(0).randbytes(3 << 20)


def run(*command, code=0, **options):
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run([*map(str, command)], capture_output=True, timeout=120, **options)
    assert code is None or done.returncode == code, (done.stdout + done.stderr)[-4000:].decode(
        errors="replace"
    )
    return done


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def status(peercopy):
    """Empty unless the daemon is serving. `peercopy` runs the command with the given arguments."""
    done = peercopy("--timeout", 5, "--json", "status", code=None)
    return {} if done.returncode else json.loads(done.stdout)


def await_next_worker(peercopy, before):
    eventually(lambda: status(peercopy).get("worker_restarts", 0) > before["worker_restarts"])


def main_job(peercopy):
    """Leaves DATA in the buffers `original`, `direct` and `staged`."""
    first, second = (device["kernel"] for device in status(peercopy)["devices"][:2])
    peercopy("put", "-", "original", "--on", first, input=DATA)
    for name, route in ("direct", "peer"), ("staged", "staged"):
        copied = peercopy("--json", "cp", "original", name, "--on", second, "--route", name)
        assert json.loads(copied.stdout)["route"] == route
        assert peercopy("get", name, "-").stdout == DATA


def short_folder():
    # Under /tmp, because a socket's path must be short.
    return tempfile.TemporaryDirectory(dir="/tmp")


@pytest.fixture
def folder():
    with short_folder() as path:
        yield Path(path)


@pytest.fixture(scope="session")
def dist():
    if ready := os.environ.get("PEERCOPY_DIST"):
        yield Path(ready).resolve()
        return
    with short_folder() as made:
        # The daemon's user must be able to read a package that was made in private.
        run("tools/package/package.sh", "bazel-bin", made, cwd=ROOT, umask=0o077)
        yield Path(made)


@pytest.fixture(scope="session")
def package(dist):
    """The tarball, unpacked."""
    with short_folder() as path:
        run("tar", "-xpf", *dist.glob("peercopy-*.tar.gz"), "-C", path)
        (unpacked,) = Path(path).iterdir()
        yield unpacked


class Podman:
    """A Podman with storage and settings of its own, which pulls nothing and has no network."""

    def __init__(self, folder):
        self.folder = folder
        tools = Path(shutil.which("podman")).parents[1]
        (folder / "containers.conf").write_text(f"""
            [containers]
            netns = "none"
            log_driver = "k8s-file"
            default_sysctls = []
            default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
            [engine]
            runtime = "{tools}/bin/runc"
            conmon_path = ["{tools}/bin/conmon"]
            helper_binaries_dir = ["{tools}/lib/podman"]
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            lock_type = "file"
            pull_policy = "never"
            tmp_dir = "{folder}/tmp"
            cdi_spec_dirs = ["{folder}/cdi"]
            [network]
            network_config_dir = "{folder}/networks"
        """)
        (folder / "storage.conf").write_text(f"""
            [storage]
            driver = "vfs"
            graphroot = "{folder}/storage"
            runroot = "{folder}/run"
        """)
        (folder / ".config/containers").mkdir(parents=True)
        shutil.copy(tools / "etc/containers/policy.json", folder / ".config/containers")
        self.env = {
            "PODMAN_IGNORE_CGROUPSV1_WARNING": "1",
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        }

    def __call__(self, *arguments, **options):
        return run("podman", *arguments, env=self.env, **options)

    def inspect(self, name):
        return json.loads(self("inspect", name).stdout)[0]

    def command_in(self, container, *program):
        program = program or ["peercopy"]
        return lambda *words, **options: self("exec", "-i", container, *program, *words, **options)

    def host_root(self):
        """The last flags of a container that has this host's programs for an image."""
        root = Path(tempfile.mkdtemp(dir=self.folder))
        root.chmod(0o755)
        (root / "etc").mkdir()
        for name in "bin", "sbin", "lib", "lib64":
            (root / name).symlink_to(Path("/", name).resolve())
        return "--volume=/usr:/usr:ro", "--rootfs", root


@pytest.fixture(scope="session")
def engine():
    if os.geteuid() != 0:
        pytest.skip("containers with several users need root")
    with short_folder() as path:
        podman = Podman(Path(path))
        trial = podman("run", "--rm", "--memory=1g", *podman.host_root(), "true", code=None)
        if trial.returncode:
            pytest.skip(f"this host runs no container: {trial.stderr.decode()}")
        yield podman


@pytest.fixture
def podman(engine):
    yield engine
    for container in engine("ps", "--all", "--quiet").stdout.decode().split():
        logs = engine("logs", container, code=None)
        print((logs.stdout + logs.stderr)[-3000:].decode(errors="replace"))
    engine("rm", "--all", "--force", "--time=0")
    engine("volume", "rm", "--all")


@pytest.fixture(scope="session")
def image(engine, package):
    flags = "--format=docker", "--pull=never", "--layers=false", "--file=deploy/Containerfile"
    engine("build", *flags, "--tag=peercopy", ".", cwd=package)
    return "peercopy"


@pytest.fixture(scope="session")
def fake_driver():
    default = ROOT / "bazel-bin/tests/sim/libcuda.so.1"
    return Path(os.environ.get("PEERCOPY_FAKE_DRIVER", default)).resolve(strict=True)
