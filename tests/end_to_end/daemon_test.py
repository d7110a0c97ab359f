"""Starting, stopping and configuring peercopyd."""

import socket
import time

import pytest

from conftest import FAKE_DRIVER, MIB, eventually, refusal


def test_the_socket_is_private_and_goes_at_exit(daemon):
    assert daemon.socket.stat().st_mode & 0o777 == 0o600
    assert daemon.socket.parent.stat().st_mode & 0o777 == 0o700
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    assert list(daemon.socket.parent.iterdir()) == []


def test_a_second_daemon_leaves_the_first_alone(daemon):
    daemon.put("a", b"kept")
    assert "already serving" in refusal("--socket", daemon.socket)
    assert daemon.get("a") == b"kept"


def test_what_others_put_at_the_path_stays(folder):
    (folder / "file").write_text("kept")
    assert "not a socket" in refusal("--socket", folder / "file")
    assert (folder / "file").read_text() == "kept"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "other"))
        listener.listen()
        assert "another program" in refusal("--socket", folder / "other")
        assert (folder / "other").is_socket()


def test_a_restart_after_a_kill_never_reuses_an_id(start):
    first = start("--platform", "host")
    old = first.json("alloc", "a", 1)["id"]
    worker = first.proc("fd/0")
    first.process.kill()
    first.process.wait()
    eventually(lambda: not worker.exists())
    assert "cannot reach" in first.error(4, "ls")
    second = start("--platform", "host")
    assert int(second.json("alloc", "a", 1)["id"]) > int(old)
    assert "earlier daemon" in second.error(3, "sum", "@" + old)


def test_any_path_can_be_the_socket(start, folder):
    path = folder / "a b%41?c#é"
    start("--platform", "host", "--socket", path, env={"PEERCOPY_ENDPOINT": f"unix:{path}"})
    assert path.is_socket()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("broken", "cuInit failed"),
        ("missing-symbol", "lacks cuMemMap"),
        ("no-vmm", "virtual memory API"),
    ],
)
def test_a_broken_driver_is_an_error_not_a_fall_back(folder, fault, cause):
    assert cause in refusal("--socket", folder / "s", env={**FAKE_DRIVER, "FAKE_CUDA": fault})


def test_a_damaged_driver_file_is_an_error(folder):
    (folder / "libcuda.so.1").write_text("damaged")
    assert "cannot be used" in refusal("--socket", folder / "s", env={"LD_LIBRARY_PATH": folder})


def test_only_the_given_gpus_are_touched(start):
    daemon = start("--devices", "1", env={**FAKE_DRIVER, "FAKE_CUDA": "gpu0-forbidden"})
    daemon.run("kernel", "create", "k", "--device", "cuda:1", "--dedicated")
    daemon.put("a", b"bytes", "--on", "cuda:1")
    daemon.run("cp", "a", "b", "--on", "k", "--route", "staged")
    assert daemon.get("b") == b"bytes"
    assert "GPU-a0a0a0a0-" in daemon.error(3, "alloc", "c", 1, "--on", "cuda:0")


def test_no_peer_access_stages_and_says_why(start):
    daemon = start("--no-peer-access", env=FAKE_DRIVER)
    daemon.put("a", b"bytes")
    result = daemon.json("cp", "a", "b", "--on", "gpu1")
    assert result["route"] == "staged" and "operator" in result["reason"]
    assert "no direct route" in daemon.error(1, "cp", "a", "b", "--route", "direct")


def test_mistakes_in_flags_are_named(folder):
    host = ["--socket", folder / "s", "--platform", "host"]
    assert "--platform" in refusal("--platform", "tpu", code=2)
    assert "not a size" in refusal("--host-memory", "lots", code=2)
    assert 'no device "x"' in refusal(*host, "--devices", "0,x")
    assert "two slots" in refusal(*host, "--staging-memory", "1M")
    assert 'no device "7"' in refusal(*host, "--no-peer-link", "0,7")


def test_buffers_leave_descriptors_for_clients(start):
    daemon = start("--platform", "host", prefix=["sh", "-c", 'ulimit -n 128 && exec "$0" "$@"'])
    for index in range(128):
        if (done := daemon.run("alloc", index, MIB + 1, code=None)).returncode:
            break
    assert b"limit on open files" in done.stderr
    daemon.run("rm", 0)


def test_an_idle_daemon_is_small_and_sleeps(daemon):
    daemon.put("a", bytes(64 * MIB))
    daemon.run("cp", "a", "b", "--route", "staged")
    daemon.get("b")
    eventually(lambda: daemon.heap_bytes() < 64 * MIB)

    stat = daemon.proc("stat")

    def ticks():
        return sum(map(int, stat.read_text().split()[13:15]))

    before = ticks()
    time.sleep(1)
    assert ticks() - before <= 2
