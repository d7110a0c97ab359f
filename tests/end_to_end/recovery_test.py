"""The keeper, as its workers fail and are upgraded."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import grpc
import pytest

import peercopy
from conftest import DAEMON, FAKE_DRIVER, MIB, eventually

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def health(daemon):
    with grpc.insecure_channel(daemon.endpoint) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        try:
            return check(b"", wait_for_ready=True, timeout=20)
        except grpc.RpcError:
            return None


@pytest.fixture
def faulty(start, folder):
    """A daemon whose driver has the fault that a file in `folder` names."""
    daemon = start("--stall-timeout", 0.3, env={**FAKE_DRIVER, "FAKE_CUDA_FAULTS": str(folder)})
    daemon.put("a", b"kept" * MIB)
    daemon.put("pinned", b"host" * MIB, "--host")
    return daemon


@pytest.mark.parametrize(("fault", "cause"), [("illegal-address", "700"), ("hang", "not finish")])
def test_a_fatal_error_fails_the_call_and_keeps_the_buffers(faulty, folder, fault, cause):
    worker = faulty.worker()
    (folder / fault).touch()
    assert cause in faulty.error(1, "cp", "a", "b")
    (folder / fault).unlink()
    faulty.run("cp", "pinned", "b", "--on", "gpu1")
    assert (faulty.get("a"), faulty.get("b")) == (b"kept" * MIB, b"host" * MIB)
    assert faulty.worker() != worker and health(faulty) == SERVING


def test_a_worker_that_keeps_failing_is_retried_ever_more_slowly(faulty, folder):
    (folder / "broken").touch()
    began = time.monotonic()
    faulty.signal(signal.SIGKILL, faulty.worker())

    def status():
        return json.loads(faulty.run("--json", "status", code=4).stdout)

    eventually(lambda: (now := status())["worker_restarts"] >= 6 and "cuInit" in now["failure"])
    assert time.monotonic() - began > 0.1 + 0.2 + 0.4 + 0.8
    eventually(lambda: health(faulty) == NOT_SERVING)
    assert "cuInit" in faulty.error(5, "--timeout", 0.3, "ls")
    (folder / "broken").unlink()
    assert faulty.get("a") == b"kept" * MIB


def test_sighup_runs_the_worker_that_is_now_on_disk(start, folder):
    real, worker = Path(DAEMON).with_name("peercopy-worker"), folder / "peercopy-worker"
    worker.symlink_to(real)
    daemon = start("--platform", "host", program=shutil.copy(DAEMON, folder))
    daemon.put("a", b"kept")

    def install(script):
        worker.unlink()
        worker.write_text("#!/bin/sh\n" + script)
        worker.chmod(0o755)

    install("exit 9")
    assert "exited with code 9" in daemon.refused_reload()
    install(f'UPGRADED=yes exec {real} "$@"')
    daemon.replace_worker(signal.SIGHUP)
    assert b"UPGRADED=yes" in daemon.proc("environ").read_bytes()
    assert daemon.get("a") == b"kept"


def test_a_crash_brings_back_the_worker_that_was_last_accepted(start, folder):
    real, worker = Path(DAEMON).with_name("peercopy-worker"), folder / "bin" / "peercopy-worker"
    worker.parent.mkdir()
    # A packaged program finds its libraries from its own folder.
    (folder / "lib").symlink_to(real.parent.parent / "lib")
    shutil.copy(real, worker)
    daemon = start("--platform", "host", program=shutil.copy(DAEMON, worker.parent))
    daemon.put("a", b"kept")

    def install(script):
        worker.unlink()
        worker.write_text("#!/bin/sh\n" + script)
        worker.chmod(0o755)

    install("exit 9")
    daemon.refused_reload()
    daemon.replace_worker(signal.SIGKILL)
    assert daemon.proc("comm").read_text() == "peercopy-worker\n"
    install(f'UPGRADED=yes exec {real} "$@"')
    daemon.replace_worker(signal.SIGHUP)
    worker.unlink()
    daemon.replace_worker(signal.SIGKILL)
    assert b"UPGRADED=yes" in daemon.proc("environ").read_bytes()
    assert daemon.get("a") == b"kept"


def test_a_client_of_another_local_version_is_told_why_it_cannot_resume(daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.connect(f"{daemon.socket}.local")
        # Open{version: 99, resume_lease_id: 1}
        link.send(b"\x08\x63\x18\x01")
        assert b"this library's has 99" in link.recv(4096)


def test_a_lease_waits_for_its_client_and_no_longer(start):
    daemon = start("--platform", "host", "--client-timeout", 2)
    baseline = daemon.usage()
    staying = peercopy.Client(daemon.endpoint)
    kept = staying.alloc(MIB)
    with daemon.python(
        "own = client.alloc(9); print(own.id); input()", stdin=subprocess.PIPE
    ) as gone:
        abandoned = int(gone.stdout.readline())
        gone.send_signal(signal.SIGSTOP)
        daemon.replace_worker(signal.SIGKILL)
        gone.kill()
    eventually(lambda: abandoned not in [buffer.id for buffer in staying.buffers()])
    assert staying.get(kept) == bytes(MIB)
    kept.close()
    del kept
    staying.close()
    eventually(lambda: daemon.usage() == baseline)


def test_a_loan_outlasts_the_worker(faulty):
    script = f"""
        import ctypes, os, sys
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.FakeMalloc.restype = ctypes.c_uint64
        class Tensor:
            is_cuda, nbytes, address = True, 4, cuda.FakeMalloc(4096)
            data_ptr = lambda self: self.address
            is_contiguous = lambda self: True
            is_conj = is_neg = lambda self: False
        lent = client.lend(Tensor())
        os.kill({faulty.worker()}, 9)
        client.buffer("a")
        client.copy("a", lent, size=4)
        print(ctypes.string_at(Tensor.address, 4))
    """
    with faulty.python(script) as child:
        assert child.stdout.read() == "b'kept'\n"


def test_sigterm_ends_even_a_worker_that_is_stuck(start):
    daemon = start("--platform", "host", "--grace", 0.1)
    worker = daemon.worker()
    os.kill(worker, signal.SIGSTOP)
    daemon.process.terminate()
    assert daemon.process.wait(timeout=20) == 0
    assert not Path(f"/proc/{worker}").exists()


def test_the_keeper_loads_neither_cuda_nor_grpc(faulty):
    loaded = Path(f"/proc/{faulty.process.pid}/maps").read_text()
    assert "libcuda" not in loaded and "libgrpc" not in loaded


def test_every_reload_is_answered(daemon):
    for _ in range(3):
        before = daemon.worker()
        askers = [subprocess.Popen([DAEMON, "--reload", str(daemon.process.pid)]) for _ in range(6)]
        assert [asker.wait(timeout=60) for asker in askers] == [0] * 6
        assert daemon.worker() != before
