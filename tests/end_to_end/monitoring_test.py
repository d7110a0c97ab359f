"""Metrics and `peercopy top`."""

import contextlib
import fcntl
import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess
import termios
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

import peercopy
from conftest import FAKE_DRIVER, MIB, eventually, free_address, refusal
from watching import HOST, TENANTS, Scrape, by, doctor, fetch, socket_of, top

pytest_plugins = ["watching"]

# Meant to be taken for a label's end, a format and a terminal's colour.
AWKWARD = 'a"} 1 \\n %s [31m é'


def break_driver(daemon, folder):
    (folder / "broken").touch()
    daemon.signal(signal.SIGKILL, daemon.worker())
    eventually(lambda: b"cuInit" in daemon.run("status", code=None).stderr)


def test_a_real_prometheus_scrapes_it(shared, folder, address):
    shared.run("alloc", AWKWARD, 3 * MIB, "--on", "cpu0")
    shared.run("cp", AWKWARD, "b", "--on", "cpu1")
    shared.run("--tenant", "red", "alloc", "a", 4 * MIB)
    job = {"job_name": "peercopy", "static_configs": [{"targets": [address]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    web = free_address()

    def query(expression):
        with contextlib.suppress(OSError):
            page = fetch(f"http://{web}/api/v1/query?query={urllib.parse.quote(expression)}")
            return [float(found["value"][1]) for found in json.loads(page)["data"]["result"]]

    with subprocess.Popen(["prometheus", f"--web.listen-address={web}"], cwd=folder) as prometheus:
        try:
            eventually(lambda: query("up") is not None)
            eventually(lambda: query("up") == [1])
            assert query('sum(peercopy_copied_bytes_total{route="peer"})') == [3 * MIB]
            assert query('peercopy_link_state{state="verified"}') == [1, 1]
            assert query(
                "peercopy_tenant_device_memory_bytes"
                " / peercopy_tenant_device_memory_limit_bytes > 0"
            ) == [0.5]
            (median,) = query(
                "histogram_quantile(0.5,"
                ' sum by (le) (peercopy_copy_duration_seconds_bucket{route="peer"}))'
            )
            assert median > 0
            manual = Path("docs/monitoring.md").read_text()
            examples = re.search(r"```promql\n(.*?)```", manual, re.S)[1].splitlines()
            assert all(query(line) is not None for line in examples if line[0] != "#")
            shared.replace_worker(signal.SIGKILL)
            eventually(lambda: query("peercopy_worker_restarts_total") == [1])
        finally:
            prometheus.terminate()


def test_the_manual_lists_the_metrics_that_there_are(shared, address):
    served = set(re.findall(r"^# TYPE peercopy_(\w+)", Scrape(address).text, re.M))
    table = re.findall(r"^\| (`.*?`) \|", Path("docs/monitoring.md").read_text(), re.M)
    listed = set(re.findall(r"`peercopy_(\w+)`", " ".join(table)))
    # No tenant here has a quota on host memory.
    assert served == listed - {"tenant_host_memory_limit_bytes"}


def test_copies_count_by_route(start, address):
    daemon = start(*HOST, "--metrics", address)
    assert Scrape(address)("copied_bytes_total") == 0
    daemon.run("alloc", "a", 1000, "--on", "cpu0")
    daemon.run("fill", "a", 1)
    daemon.run("broadcast", "a", "near:cpu0", "far:cpu1")
    daemon.run("cp", "far", "a", "--size", 100, "--route", "staged")
    daemon.run("batch", "a", "near", "a", "far", "--segments", "-", input=b"0 0 10\n50 50 20\n")
    daemon.run("cp", "a", "far", "--size", 1001, code=None)
    daemon.put("c", b"1234567")
    daemon.run("--no-shared-memory", "put", "-", "d", input=b"123")
    daemon.run("--no-shared-memory", "get", "d", "-")

    scrape = Scrape(address)
    expected = {"local": 1030, "peer": 1030, "staged": 100, "host": 13}
    assert {route: scrape("copied_bytes_total", route=route) for route in expected} == expected
    for route, copies in {"local": 1, "peer": 2, "staged": 1}.items():
        assert scrape("copy_duration_seconds_count", route=route) == copies
        assert scrape("copy_duration_seconds_bucket", route=route, le="+Inf") == copies
    assert scrape("link_bytes_total", source="cpu0", destination="cpu1") == 1030
    assert scrape("link_bytes_total", source="cpu1", destination="cpu0") == 100
    assert scrape("fallbacks_total") == 0


def test_latency_is_what_the_caller_was_told(start, address):
    daemon = start(*HOST, "--metrics", address)
    daemon.run("alloc", "a", MIB)
    seconds = daemon.json("cp", "a", "b")["seconds"]
    scrape = Scrape(address)
    assert scrape("copy_duration_seconds_sum") == pytest.approx(seconds)
    for name, labels, value in scrape.samples:
        if name == "copy_duration_seconds_bucket" and labels["route"] == "local":
            assert value == (seconds <= float(labels["le"]))


def test_copies_that_share_a_launch_count_one_by_one(start, address):
    daemon = start(*HOST, "--metrics", address)
    with peercopy.Client(daemon.endpoint) as client:
        a, b = (client.alloc(MIB, on="cpu0") for _ in range(2))
        started = [client.start_copy(a, b, size=8, destination_offset=16 * i) for i in range(5000)]
        assert {copy.wait().route for copy in started} == {"local"}
    scrape = Scrape(address)
    assert scrape("copy_duration_seconds_count", route="local") == 5000
    assert scrape("copied_bytes_total", route="local") == 8 * 5000


@pytest.mark.parametrize(
    ("flags", "fault", "state"),
    [(["--no-peer-access"], "", "disabled"), ([], "lossy-link", "failed")],
)
def test_fallbacks_and_link_states(start, address, flags, fault, state):
    daemon = start("--metrics", address, *flags, env={**FAKE_DRIVER, "FAKE_CUDA": fault})
    daemon.run("alloc", "a", MIB, "--on", "gpu0")
    daemon.run("cp", "a", "b", "--on", "gpu1")
    scrape = Scrape(address)
    assert scrape("fallbacks_total", reason=f"link_{state}") == scrape("fallbacks_total") == 1
    assert scrape("link_state", state=state) == scrape("link_state") == 2
    frame = top(daemon)
    assert frame["fallbacks"][f"link_{state}"] == 1
    assert [link["state"] for link in frame["links"]] == [state, state]


def test_memory_by_tenant_and_device(shared, address):
    shared.run("--tenant", "red", "alloc", AWKWARD, 4 * MIB)
    shared.run("--tenant", "blue", "alloc", "a", 2 * MIB, "--host")
    scrape = Scrape(address)
    assert scrape("tenant_device_memory_bytes", tenant="red", device="cpu1") == 4 * MIB
    assert scrape("tenant_device_memory_bytes") == 4 * MIB
    assert scrape("tenant_device_memory_limit_bytes", tenant="red") == 8 * MIB
    assert scrape("tenant_host_memory_bytes", tenant="blue") == 2 * MIB
    assert scrape("host_memory_bytes") == shared.json("status")["host_bytes"]
    assert scrape("buffers") == 2 and "31m" not in scrape.text


def test_metrics_are_off_unless_asked_for(start, address):
    def listening(daemon):
        sockets = {os.readlink(fd) for fd in daemon.proc("fd").iterdir() if fd.exists()}
        rows = [line.split() for line in daemon.proc("net/tcp").read_text().splitlines()[1:]]
        return sum(f"socket:[{row[9]}]" in sockets for row in rows)

    daemon = start(*HOST)
    assert listening(daemon) == 0
    daemon.process.terminate()
    daemon.process.wait()
    assert listening(start(*HOST, "--metrics", address)) == 1


def test_a_bad_or_taken_address_stops_the_start(folder, address):
    flags = *HOST, "--socket", folder / "s", "--metrics"
    assert "HOST:PORT" in refusal(*flags, "9400", code=2)
    assert "already in use" in refusal(*flags, address, "--listen", address, "--insecure")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(*flags, f"127.0.0.1:{taken.getsockname()[1]}")


def test_a_reload_keeps_or_moves_the_port(shared, folder, address):
    shared.replace_worker(signal.SIGHUP)
    assert Scrape(address)("worker_restarts_total") == 1
    with socket.create_server(("127.0.0.1", 0)) as taken:
        other = f"127.0.0.1:{taken.getsockname()[1]}"
        (folder / "config.toml").write_text(TENANTS.format(metrics=other))
        assert "cannot serve metrics" in shared.refused_reload()
    shared.replace_worker(signal.SIGHUP)
    assert Scrape(other)("worker_restarts_total") == 2
    with pytest.raises(OSError):
        Scrape(address)


def test_a_worker_that_cannot_take_over_is_reported(faulty, folder, address):
    assert Scrape(address)("serving") == 1
    break_driver(faulty, folder)

    def reported():
        with contextlib.suppress(OSError):
            scrape = Scrape(address)
            return scrape.samples and not scrape("serving") and scrape("worker_restarts_total")

    eventually(reported)
    frame = json.loads(faulty.run("--json", "top", "--interval", 0.01, code=4).stdout)
    assert not frame["serving"] and frame["failure"]
    found = doctor(faulty, code=4)
    assert "keeps the buffers" in found["daemon"]["fix"] and "cuInit" in found["driver"]["detail"]


def test_a_running_transfer_shows_with_its_staging_slots(faulty, folder, address):
    faulty.run("alloc", AWKWARD, 64 * MIB, "--on", "gpu0")
    faulty.run("alloc", "b", 64 * MIB, "--on", "gpu1")
    (folder / "hang").touch()
    with faulty.spawn("cp", AWKWARD, "b", "--in-place", "--route", "staged") as copy:
        try:
            eventually(lambda: Scrape(address)("staging_slots_used", device="gpu0") > 0)
            frame = top(faulty)
            text = faulty.run("top", "--interval", 0.01).stdout.decode()
        finally:
            (folder / "hang").unlink()
    assert copy.returncode == 0
    (transfer,) = frame["transfers"]
    assert (transfer["source"], transfer["destination"]) == (AWKWARD, "b")
    assert (transfer["bytes_done"], transfer["bytes_total"]) == (0, 64 * MIB)
    assert frame["devices"][0]["staging_slots"]["used"] > 0
    assert f'"{AWKWARD}"' in text and "\x1b" not in text
    scrape = Scrape(address)
    assert (scrape("staging_slots_used"), scrape("staging_slots", device="gpu0")) == (0, 6)
    assert top(faulty)["transfers"] == []


def test_a_small_pool_runs_out(start, address):
    daemon = start(*HOST, "--metrics", address, "--staging-memory", "16MiB")
    daemon.run("alloc", "a", 64 * MIB, "--on", "cpu0")
    assert Scrape(address)("staging_exhaustions_total") == 0
    daemon.run("cp", "a", "b", "--route", "staged")
    assert Scrape(address)("staging_exhaustions_total", device="cpu0") > 0


def test_top_streams_rates_and_outlives_a_worker(daemon):
    daemon.run("alloc", "a", MIB, "--on", "cpu0")
    flags = "--json", "top", "--count", 0, "--interval", 0.05
    with daemon.spawn(*flags, stdout=subprocess.PIPE) as watcher:
        try:
            frames = map(json.loads, watcher.stdout)
            assert next(frames)["worker_restarts"] == 0
            daemon.run("cp", "a", "b", "--on", "cpu1")
            frame = next(f for f in frames if f["links"][0]["bytes"])
            peer = by("route", frame["routes"])["peer"]
            assert peer["bytes_per_second"] * frame["seconds"] == pytest.approx(MIB)
            assert frame["links"][0]["bytes_per_second"] == peer["bytes_per_second"]
            peer = by("route", next(frames)["routes"])["peer"]
            assert (peer["bytes"], peer["bytes_per_second"]) == (MIB, 0)
            daemon.replace_worker(signal.SIGKILL)
            frame = next(f for f in frames if f.get("worker_restarts"))
            assert not any(route["bytes_per_second"] for route in frame["routes"])
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.communicate()
    assert watcher.returncode == 0


def test_top_without_a_terminal_prints_so_many_frames(daemon):
    assert daemon.run("top", "--interval", 0.01).stdout.count(b"ROUTE") == 1
    assert daemon.run("top", "--interval", 0.01, "--count", 3).stdout.count(b"ROUTE") == 3
    daemon.run("--timeout", 0.1, "top", "--interval", 1000, code=5)
    for flags in ("--count", -1), ("--interval", 0):
        daemon.run("top", *flags, code=2)


def test_top_redraws_within_a_terminal(daemon):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 8, 80, 0, 0))
    with daemon.spawn("top", "--interval", 0.01, stdout=terminal) as watcher:
        os.close(terminal)
        drawn = b""
        while drawn.count(b"\x1b[H") < 3:
            drawn += os.read(screen, 4096)
        watcher.send_signal(signal.SIGINT)
        # The terminal's end is an error to its reader.
        with contextlib.suppress(OSError):
            while more := os.read(screen, 4096):
                drawn += more
    os.close(screen)
    assert watcher.returncode == 0
    for frame in drawn.split(b"\x1b[H")[1:]:
        assert b"ROUTE" in frame and frame.count(b"\n") == 7 and frame.endswith(b"\x1b[?7h")


def test_a_tenant_learns_nothing_of_another(shared, folder):
    red, blue = socket_of(folder, "red"), socket_of(folder, "blue")

    def seen():
        eventually(lambda: shared.json(*red, "status")["host_bytes"] == 0)
        return {**top(shared, *red), "seconds": 0}, shared.json(*red, "doctor")

    before = seen()
    shared.run(*blue, "alloc", "secret", 4 * MIB, "--on", "cpu0")
    shared.run(*blue, "cp", "secret", "copy", "--on", "cpu1", "--route", "staged")
    shared.run(*blue, "cp", "secret", "pinned", "--host")
    after = seen()
    # Only its own doctor has copied in between.
    for frame, _ in before, after:
        frame["routes"] = [route for route in frame["routes"] if route["route"] != "host"]
    assert after == before and "blue" not in json.dumps(after)
    (device,) = after[0]["devices"]
    assert device["memory"] == {"used": 0, "limit": 8 * MIB} and "staging_slots" not in device
    assert "only the operator" in shared.error(1, *red, "--tenant", "blue", "top")
    assert list(by("name", top(shared, "--tenant", "blue")["tenants"])) == ["blue"]
    assert by("name", top(shared)["tenants"])["blue"]["device_bytes"] == 8 * MIB
