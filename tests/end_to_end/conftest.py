import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

DAEMON = str(Path("server/peercopyd").absolute())
COMMAND = str(Path("client/cli/peercopy").absolute())
FAKE_DRIVER = {"LD_LIBRARY_PATH": str(Path("tests/sim").absolute())}
MIB = 1 << 20


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Daemon:
    """A peercopyd process and the command line that reaches it."""

    def __init__(self, folder, flags, env, prefix):
        self.socket = folder / "peercopy" / "peercopy.sock"
        self.endpoint = f"unix:{self.socket}"
        self.env = {"PATH": os.environ["PATH"], "XDG_RUNTIME_DIR": str(folder), **env}
        self.process = subprocess.Popen([*prefix, DAEMON, *map(str, flags)], env=self.env)

    def await_serving(self):
        eventually(lambda: self.process.poll() is not None or self.run("status", code=None).stdout)
        assert self.process.poll() is None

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
        return Path(f"/proc/{self.process.pid}/{name}")

    def descriptors(self):
        return len(list(self.proc("fd").iterdir()))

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

    def start(*flags, env=None, prefix=()):
        started.append(Daemon(folder, flags, env or {}, prefix))
        started[-1].await_serving()
        return started[-1]

    yield start
    for daemon in started:
        if daemon.process.poll() is None:
            daemon.process.terminate()
            assert daemon.process.wait(timeout=30) == 0
        else:
            assert daemon.process.returncode in (0, -9)


@pytest.fixture
def daemon(start):
    return start("--platform", "host")
