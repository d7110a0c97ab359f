"""`peercopy doctor`."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from conftest import COMMAND, FAKE_DRIVER, Authority, eventually
from watching import HOST, doctor, socket_of, top

pytest_plugins = ["watching"]


def test_top_and_doctor_over_the_network(start, folder, address):
    authority = Authority(folder / "tls")
    daemon = start(*HOST, "--listen", address, "--operator", "me", *authority.flags("daemon"))
    me, stranger = (("--endpoint", address, *authority.flags(name)) for name in ("me", "stranger"))
    assert top(daemon, *me)["worker_pid"] == daemon.worker()
    assert "pinning" not in doctor(daemon, *me)
    assert "no tenant" in daemon.error(1, *stranger, "top")
    assert "certificate" in doctor(daemon, *stranger, code=1)["daemon"]["fix"]


def test_doctor_passes_a_sound_daemon_and_leaves_nothing(faulty):
    before = faulty.usage()
    text = faulty.run("doctor").stdout.decode()
    assert re.findall(r"^ok +(\w+)", text, re.M)[:4] == ["daemon", "links", "pinning", "sharing"]
    # The fake driver runs no device functions.
    assert re.search(r"^warning +driver .*small copies.*\n +fix ", text, re.M)
    eventually(lambda: faulty.usage() == before)


def test_doctor_warns_of_slow_paths(start):
    daemon = start(*HOST, prefix=("prlimit", "--nofile=1024"))
    Path(f"{daemon.socket}.local").unlink()
    found = doctor(daemon)
    assert "--platform cuda" in found["driver"]["fix"]
    assert "folder" in found["sharing"]["fix"] and "LimitNOFILE" in found["limits"]["fix"]


def test_doctor_notices_that_it_cannot_reach_the_daemons_gpus(faulty):
    faulty.env["FAKE_CUDA"] = "broken"
    assert "cannot map device buffers" in doctor(faulty)["driver"]["detail"]


def test_doctor_finds_a_bad_link(start):
    found = doctor(start(env={**FAKE_DRIVER, "FAKE_CUDA": "lossy-link"}), code=1)["links"]
    assert "test bytes wrong" in found["detail"] and "IOMMU" in found["fix"]


def test_doctor_finds_that_memory_cannot_be_pinned(faulty, folder):
    (folder / "no-pinning").touch()
    found = doctor(faulty, code=1)["pinning"]
    assert found["level"] == "fault" and "cannot pin" in found["detail"]


def test_doctor_finds_a_quota_that_is_nearly_or_fully_used(shared, folder):
    red = socket_of(folder, "red")
    for name in range(9):
        shared.run(*red, "alloc", name, 1)
    assert doctor(shared, *red)["limits"]["detail"] == "buffers: 9 of 10"
    shared.run(*red, "alloc", "last", 1)
    assert doctor(shared, *red, code=1)["limits"]["level"] == "fault"


def test_doctor_finds_a_worker_that_does_not_answer(daemon):
    worker = daemon.worker()
    os.kill(worker, signal.SIGSTOP)
    try:
        assert "stuck" in doctor(daemon, "--timeout", 0.3, code=5)["daemon"]["fix"]
    finally:
        os.kill(worker, signal.SIGCONT)


def test_doctor_without_a_daemon(folder):
    def advice(endpoint, fault=""):
        command = [COMMAND, "--endpoint", endpoint, "doctor"]
        env = {**FAKE_DRIVER, "FAKE_CUDA": fault}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 4
        return done.stdout

    assert re.search("Start peercopyd, or.*sees 2 GPUs", advice(folder / "s"), re.S)
    assert re.search("fault +driver +cuInit.*nvidia-smi", advice(folder / "s", "broken"), re.S)
    with socket.socket(socket.AF_UNIX) as left_behind:
        left_behind.bind(str(folder / "s"))
    assert "has ended" in advice(folder / "s")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "--listen" in advice(f"127.0.0.1:{closed.getsockname()[1]}")
