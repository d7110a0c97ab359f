"""A real fatal error, and how soon service is back."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

import peercopy
from conftest import MIB


def test_an_illegal_address_loses_nothing(start, folder):
    found = re.search(r"libcuda.so.1 .*x86-64.* => (.*)", subprocess.getoutput("ldconfig -p"))
    (folder / "libcuda.so.1").symlink_to(Path(__file__).parent / "libfault.so")
    env = {"LD_LIBRARY_PATH": str(folder), "PEERCOPY_REAL_DRIVER": found[1]}
    daemon = start("--platform", "cuda", env={**env, "PEERCOPY_FAULT": str(folder / "fault")})
    client = peercopy.Client(daemon.endpoint)
    client.create_kernel("own", dedicated=True)
    kept = {
        f"{size}{on}": (on, bytes(range(251)) * size)
        for size in (1, 99999)
        for on in ("own", "gpu0")
    }
    for name, (on, data) in kept.items():
        client.put(name, data, on=on)
    scratch, worker = client.alloc(251), client.info().worker_pid
    (folder / "fault").touch()
    with pytest.raises(peercopy.Error, match="illegal memory access"):
        client.copy("1gpu0", scratch, route="direct")
    assert all(client.get(name) == data for name, (_, data) in kept.items())
    assert client.info().worker_pid != worker
    client.copy("1own", scratch)
    assert client.get(scratch) == bytes(range(251))


def test_64_gib_in_1000_buffers_are_taken_over(start):
    daemon = start("--platform", "cuda")
    client = peercopy.Client(daemon.endpoint)
    size = 66 * MIB
    if client.topology().devices[0].memory_bytes < 1100 * size:
        pytest.skip("the GPU is too small")
    for index in range(1000):
        client.alloc(size, name=str(index))
        client.fill(str(index), index % 251, offset=size - 9)
    client.alloc(4096 * MIB, name="host", host=True)
    for how in signal.SIGKILL, signal.SIGKILL, signal.SIGHUP:
        worker = client.info().worker_pid
        began = time.monotonic()
        daemon.signal(how, worker)
        while (info := client.info()).worker_pid == worker or info.failure:
            time.sleep(0.002)
        assert client.get("999", offset=size - 1) == bytes([999 % 251])
        print(f"{how.name}: serving again after {time.monotonic() - began:.2f} s")
    for index in range(1000):
        assert client.get(str(index), offset=size - 10) == b"\0" + bytes([index % 251]) * 9
    client.copy("7", "host")
    assert client.get("host", offset=size - 1, size=2) == b"\7\0"
