"""The image and the Compose file, under Podman."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from conftest import DATA, ROOT, await_next_worker, eventually, main_job, run, status

CONFINED = "--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL"
CONFINED += "--security-opt=no-new-privileges", "--ipc=none"


def start(podman, *arguments):
    podman("run", "--detach", "--name=daemon", *CONFINED, *arguments)
    peercopy = podman.command_in("daemon")
    eventually(lambda: status(peercopy) or not podman.inspect("daemon")["State"]["Running"])
    return peercopy


@pytest.fixture
def operator(podman, image, package):
    flags = "--group-add=7071", "--volume=sockets:/run/tenants/default", "--entrypoint=peercopyd"
    config = f"--volume={package}/deploy/compose:/config:ro"
    settings = "--platform=host", "--config=/config/peercopyd.toml"
    return start(podman, *flags, config, image, *settings)


def client(podman, image, *flags):
    """Each command runs in a new container."""
    flags += (
        "--volume=sockets:/run/peercopy:ro",
        "--entrypoint=peercopy",
        "--log-driver=none",
    )
    start = "run", "--rm", "--interactive", *CONFINED, *flags, image
    return lambda *arguments, **options: podman(*start, *arguments, **options)


def test_the_image_is_small_and_has_no_shell(podman, image):
    assert podman.inspect(image)["Size"] < 64 << 20
    podman("run", "--rm", "--entrypoint=/bin/sh", image, code=127)


@pytest.mark.parametrize("flags", [[], ["--grace=1"]])
def test_a_missing_gpu_is_an_error(podman, image, flags):
    done = podman("run", "--rm", *CONFINED, image, *flags, code=1)
    assert b"the NVIDIA driver cannot be used" in done.stderr


@pytest.mark.parametrize(
    "place", ["/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/local/nvidia/lib64"]
)
def test_the_driver_is_found_where_runtimes_mount_it(podman, image, fake_driver, place):
    peercopy = start(podman, f"--volume={fake_driver}:{place}/libcuda.so.1:ro", image)
    assert status(peercopy)["platform"] == "cuda"


def test_two_clients_share_only_the_folder(podman, image, operator):
    writer, reader = (client(podman, image, f"--user={n}", "--group-add=7071") for n in (1, 2))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(reader, "--timeout=60", "wait", "weights", 1)
        put = writer("--json", "put", "-", "weights", input=DATA)
        waiting.result()
    assert json.loads(put.stdout)["transport"] == "shared-memory"
    reader("cp", "weights", "copy", "--on=cpu1", "--route=staged")
    assert reader("get", "copy", "-").stdout == DATA
    assert b"ermission denied" in client(podman, image, "--user=3:3")("ls", code=None).stderr


def test_it_runs_unprivileged_as_pid_1(podman, operator):
    keeper = podman.inspect("daemon")["State"]["Pid"]
    lines = Path(f"/proc/{keeper}/status").read_text().splitlines()
    facts = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert (facts["Name"], facts["NSpid"][-1], facts["Uid"]) == (["peercopyd"], "1", ["7070"] * 4)
    assert int(facts["CapBnd"][0], 16) == 0
    assert os.statvfs(f"/proc/{keeper}/root").f_flag & os.ST_RDONLY
    main_job(operator)

    before = status(operator)
    podman("kill", "--signal=HUP", "daemon")
    await_next_worker(operator, before)
    before = status(operator)
    (worker,) = podman("top", "daemon", "hpid").stdout.split()[2:]
    os.kill(int(worker), signal.SIGKILL)
    await_next_worker(operator, before)
    assert not Path(f"/proc/{int(worker)}").exists()
    assert operator("get", "staged", "-").stdout == DATA

    podman("stop", "--time=30", "daemon")
    assert podman.inspect("daemon")["State"]["ExitCode"] == 0


def test_a_small_container_refuses_buffers_before_its_memory_runs_out(podman, image):
    peercopy = start(podman, "--memory=256m", "--entrypoint=peercopyd", image, "--platform=host")
    assert status(peercopy)["limits"]["max_buffers"] == 8192


def test_the_health_check_follows_the_worker(podman, operator):
    podman("healthcheck", "run", "daemon")
    (worker,) = podman("top", "daemon", "hpid").stdout.split()[2:]
    os.kill(int(worker), signal.SIGSTOP)
    podman("healthcheck", "run", "daemon", code=None)
    assert podman.inspect("daemon")["State"]["Health"]["Log"][-1]["ExitCode"] != 0
    os.kill(int(worker), signal.SIGCONT)
    podman("healthcheck", "run", "daemon")
    assert podman.inspect("daemon")["State"]["Health"]["Log"][-1]["ExitCode"] == 0


@pytest.fixture
def fake_gpus(podman, fake_driver):
    """The CDI device nvidia.com/gpu=all, which brings the fake driver."""
    mount = {"hostPath": str(fake_driver), "containerPath": "/usr/lib64/libcuda.so.1"}
    device = {"name": "all", "containerEdits": {"mounts": [{**mount, "options": ["ro", "bind"]}]}}
    spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [device]}
    (podman.folder / "cdi").mkdir(exist_ok=True)
    (podman.folder / "cdi/fake.json").write_text(json.dumps(spec))


def test_the_manuals_commands_run_as_written(podman, image, package, fake_gpus):
    section = (ROOT / "docs/deploy.md").read_text().split("## Container\n")[1]
    _build, start, *uses = section.split("```")[1].replace("\\\n", "").splitlines()[1:]

    def docker(line):
        return run("sh", "-c", line.replace("docker", "podman", 1), env=podman.env, cwd=package)

    docker(start)
    assert eventually(lambda: status(podman.command_in("peercopyd")))["platform"] == "cuda"
    assert b"default" in b"".join(docker(line).stdout for line in uses)


def test_compose(podman, image, package, folder, fake_gpus):
    # This Podman has no network.
    (folder / "host.yaml").write_text("""
        services:
          daemon:
            network_mode: none
            ports: !reset null
    """)
    address = f"unix://{folder}/api.sock"
    env = {**podman.env, "DOCKER_HOST": address}
    files = "-f", package / "deploy/compose.yaml", "-f", folder / "host.yaml"

    def compose(*arguments, **options):
        return run("docker-compose", *files, *arguments, env=env, **options)

    service = ["podman", "system", "service", "--time=0", address]
    with subprocess.Popen(service, env=podman.env) as api:
        try:
            eventually((folder / "api.sock").exists)
            # A client that comes too early leaves the daemon's folder empty.
            compose("run", "--rm", "--no-deps", "client", "ls", code=4)
            compose("up", "--detach")
            # Podman leaves the timing of health checks to systemd.
            check = "healthcheck", "run", "peercopy-daemon-1"
            eventually(lambda: not podman(*check, code=None).returncode)
            compose("run", "--rm", "client", "alloc", "weights", "1MiB")
            operator = podman.command_in("peercopy-daemon-1")
            before = status(operator)
            assert before["platform"] == "cuda" and before["host_budget_bytes"] <= 12 << 30
            compose("exec", "daemon", "peercopyd", "--reload", 1)
            assert status(operator)["worker_restarts"] == 1
            assert b"weights" in compose("run", "--rm", "client", "ls").stdout
            compose("down", "--volumes")
        finally:
            api.terminate()
