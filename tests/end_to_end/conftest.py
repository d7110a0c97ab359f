import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

# In the package, this file is in a folder beside bin/.
PACKAGED = Path(__file__).parent.parent / "bin"
DAEMON = str(PACKAGED / "peercopyd" if PACKAGED.exists() else Path("server/peercopyd").absolute())
COMMAND = str(
    PACKAGED / "peercopy" if PACKAGED.exists() else Path("client/cli/peercopy").absolute()
)
FAKE_DRIVER = {"LD_LIBRARY_PATH": str(Path("tests/sim").absolute())}
MIB = 1 << 20
PLATFORM = os.environ.get("PEERCOPY_PLATFORM", "host")


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def refusal(*flags, env=None, code=1):
    """What the daemon says as it refuses to start."""
    done = subprocess.run([DAEMON, *flags], env=env, capture_output=True, text=True, timeout=30)
    assert done.returncode == code, done.stderr
    return done.stderr


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


class Authority:
    """A certificate authority of the test's own."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.make("ca")

    def make(self, name, *flags):
        key = (
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-noenc",
            "-keyout",
            f"{name}.key",
        )
        command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.crt"]
        subprocess.run([*command, *flags], cwd=self.folder, check=True, capture_output=True)

    def flags(self, name, address="127.0.0.1"):
        """Those that give either end a certificate for `name`."""
        cert, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        if not cert.exists():
            self.make(
                name, "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", f"subjectAltName=IP:{address}"
            )
        return ["--tls-cert", cert, "--tls-key", key, "--tls-ca", self.folder / "ca.crt"]


class Daemon:
    """A peercopyd process and the command line that reaches it."""

    def __init__(self, folder, flags, env, prefix, program=DAEMON):
        self.socket = folder / "peercopy" / "peercopy.sock"
        self.endpoint = f"unix:{self.socket}"
        self.env = {"PATH": os.environ["PATH"], "XDG_RUNTIME_DIR": str(folder), **env}
        self.log = folder / "daemon.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*prefix, program, *map(str, flags)], env=self.env, stderr=log
            )

    def await_serving(self):
        eventually(
            lambda: self.process.poll() is not None or not self.run("status", code=None).returncode
        )
        assert self.process.poll() is None, self.log.read_text()

    def worker(self):
        """The process id, whether or not it is serving."""
        return json.loads(self.run("--json", "status", code=None).stdout)["worker_pid"]

    def signal(self, how, worker):
        """SIGHUP goes to the keeper, and any other to the worker."""
        os.kill(self.process.pid if how == signal.SIGHUP else worker, how)

    def replace_worker(self, how):
        old = self.worker()
        self.signal(how, old)
        eventually(lambda: not Path(f"/proc/{old}").exists())
        self.await_serving()

    def refused_reload(self):
        """Sends SIGHUP, and gives what was logged until the keeper gave up on it."""
        worker, before = self.worker(), len(self.log.read_text())
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: "nothing was upgraded" in self.log.read_text()[before:])
        assert self.worker() == worker
        return self.log.read_text()[before:]

    def spawn(self, *arguments, **options):
        return subprocess.Popen([COMMAND, *map(str, arguments)], env=self.env, **options)

    def run(self, *arguments, code=0, **options):
        command = [COMMAND, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, timeout=120, **options)
        assert code is None or done.returncode == code, done.stderr
        return done

    def python(self, script, env=None, **options):
        """Starts a Python client, in which `client` is connected."""
        preamble = "import peercopy\nclient = peercopy.Client()\n"
        env = {**self.env, "PYTHONPATH": os.environ["PYTHONPATH"], **(env or {})}
        command = [sys.executable, "-uc", preamble + textwrap.dedent(script)]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, **options)

    def json(self, *arguments):
        return json.loads(self.run("--json", *arguments).stdout)

    def error(self, code, *arguments, **options):
        return self.run(*arguments, code=code, **options).stderr.decode()

    def put(self, name, data, *flags):
        self.run("put", "-", name, *flags, input=data)

    def get(self, name, *flags):
        return self.run("get", name, "-", *flags).stdout

    def usage(self):
        status = self.json("status")
        keys = "buffers", "leases", "pending_operations", "host_bytes", "mappings"
        return [status[key] for key in keys] + [d["allocated_bytes"] for d in status["devices"]]

    def proc(self, name):
        return Path(f"/proc/{self.worker()}/{name}")

    def descriptors(self):
        folders = self.proc("fd"), Path(f"/proc/{self.process.pid}/fd")
        # Asking for the worker took a connection.
        time.sleep(0.05)
        return sum(len(list(folder.iterdir())) for folder in folders)

    def heap_bytes(self):
        return int(self.proc("status").read_text().split("RssAnon:")[1].split()[0]) * 1024


@pytest.fixture
def folder():
    # Under /tmp, because a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as path:
        yield Path(path)


@pytest.fixture
def start(folder):
    started = []

    def start(*flags, env=None, prefix=(), program=DAEMON, home=folder):
        home.mkdir(exist_ok=True)
        started.append(Daemon(home, flags, env or {}, prefix, program))
        started[-1].await_serving()
        return started[-1]

    yield start
    for daemon in started:
        print(daemon.log.read_text(errors="replace")[-4000:])
        if daemon.process.poll() is None:
            daemon.process.terminate()
            assert daemon.process.wait(timeout=30) == 0
        else:
            assert daemon.process.returncode in (0, -9)


@pytest.fixture
def daemon(start):
    return start("--platform", PLATFORM)
