"""The unit, under this host's systemd as PID 1 of a container."""

from pathlib import Path

import pytest

from conftest import DATA, await_next_worker, eventually, main_job, run, status

SYSTEMD = Path("/usr/lib/systemd/systemd")
pytestmark = pytest.mark.skipif(not SYSTEMD.exists(), reason="systemd is not installed")


def test_the_unit_has_no_mistake(package, folder):
    run(package / "install.sh", "--prefix", folder / "a prefix")
    unit = folder / "a prefix/lib/systemd/system/peercopyd.service"
    assert b"peercopyd" not in run("systemd-analyze", "verify", unit).stderr


def test_start_reload_crash_and_stop(podman, package, folder):
    *flags, root = podman.host_root()
    # It knows no unit of the host's, and so starts none.
    units = root / "units"
    units.mkdir()
    for target in "default", "sysinit", "basic":
        (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (root / "etc/needrestart/conf.d").mkdir(parents=True)
    folder.chmod(0o755)
    flags = [
        "--systemd=always",
        # For the unit's mount namespace.
        "--cap-add=SYS_ADMIN",
        "--env=SYSTEMD_UNIT_PATH=/units:/usr/local/lib/systemd/system",
        f"--volume={folder}:/usr/local",
        f"--volume={package}:/package:ro",
        *flags,
    ]
    podman("run", "--detach", "--name=host", *flags, root, SYSTEMD)
    shell = podman.command_in("host", "sh", "-c")
    systemctl = podman.command_in("host", "systemctl")
    eventually(lambda: not systemctl("is-active", "default.target", code=None).returncode)

    def show(name):
        return systemctl("show", "--value", "-p", name, "peercopyd").stdout.decode().strip()

    shell("/package/install.sh --prefix /usr/local && systemd-sysusers peercopy.conf")
    config = folder / "etc/peercopy/peercopyd.toml"
    settings = 'platform = "host"\n' + config.read_text()
    config.write_text("nonsense")
    systemctl("daemon-reload")
    systemctl("start", "peercopyd", code=1)
    config.write_text(settings)
    systemctl("restart", "peercopyd")

    member = "setpriv", "--reuid=1000", "--regid=1000", "--groups=peercopy-clients"
    socket = "--endpoint=unix:/run/peercopy/default/peercopy.sock"
    peercopy = podman.command_in("host", *member, "/usr/local/bin/peercopy", socket)
    before, keeper = status(peercopy), show("MainPID")
    assert before["tenant"] == "default"
    assert b" / ro," in shell(f"cat /proc/{keeper}/mountinfo").stdout
    main_job(peercopy)

    assert b"override_rc" in shell("cat /etc/needrestart/conf.d/peercopyd.conf").stdout

    shell("/package/install.sh --prefix /usr/local")
    config.write_text("nonsense")
    systemctl("reload", "peercopyd", code=1)
    config.write_text(settings)
    systemctl("reload", "peercopyd")
    before = status(peercopy)
    assert before["worker_restarts"] == 1
    release = (folder / "lib/peercopy/current").readlink()
    owner = "setpriv --reuid=peercopy --regid=peercopy --clear-groups"
    assert bytes(release) in shell(f"{owner} readlink /proc/{before['worker_pid']}/exe").stdout

    shell(f"kill -KILL {before['worker_pid']}")
    await_next_worker(peercopy, before)
    assert peercopy("get", "staged", "-").stdout == DATA
    assert (show("MainPID"), show("OOMPolicy")) == (keeper, "continue")

    systemctl("stop", "peercopyd")
    assert show("Result") == "success"
    assert shell("ls -A /run/peercopy/default").stdout == b""
