"""The peercopy command, as people and scripts use it."""

import json
import os
import pty
import random
import signal
import subprocess
import time

import pytest

from conftest import COMMAND, DAEMON, MIB, eventually

DATA = random.Random(1).randbytes(9 * MIB + 17)
FAILED, USAGE, NOT_FOUND, UNREACHABLE, TIMED_OUT = 1, 2, 3, 4, 5


def test_a_file_survives_every_route(daemon, folder):
    (folder / "in").write_bytes(DATA)
    daemon.run("put", folder / "in", "a")
    for flags, route in [
        ([], "local"),
        (["--on", "cpu1"], "peer"),
        (["--route", "staged"], "staged"),
        (["--host"], "host"),
    ]:
        result = daemon.json("cp", "a", route, *flags)
        assert (result["route"], result["bytes"]) == (route, len(DATA))
        assert result["reason"] and result["seconds"] > 0
        daemon.run("get", route, folder / "out")
        assert (folder / "out").read_bytes() == DATA


@pytest.mark.parametrize("size", [0, 1, MIB, 2 * MIB, 45 * MIB + 3])
def test_pipes_of_any_length(daemon, size):
    data = random.Random(size).randbytes(size)
    daemon.put("a", data)
    assert daemon.get("a") == data


def test_named_pipes_special_files_and_redirections(daemon, folder):
    os.mkfifo(folder / "fifo")
    daemon.put("a", DATA)
    with daemon.spawn("get", "a", folder / "fifo"):
        daemon.run("put", folder / "fifo", "b")
    assert daemon.get("b") == DATA

    daemon.run("put", "/proc/version", "version")
    assert daemon.get("version").startswith(b"Linux")

    (folder / "log").write_bytes(b"before ")
    with open(folder / "log", "ab") as log:
        assert daemon.spawn("get", "a", "/dev/stdout", stdout=log).wait() == 0
    with open(folder / "log", "rb", buffering=0) as log:
        assert log.read(7) == b"before "
        daemon.run("put", "-", "rest", stdin=log)
    assert daemon.get("rest") == DATA


def test_get_replaces_a_file_whole_or_not_at_all(daemon, folder):
    (folder / "out").mkdir()
    real, link = folder / "out" / "real", folder / "out" / "link"
    real.write_bytes(b"precious")
    real.chmod(0o640)
    link.symlink_to("real")
    assert "no buffer named" in daemon.error(NOT_FOUND, "get", "a", link)
    assert real.read_bytes() == b"precious"
    daemon.put("a", b"new")
    daemon.run("get", "a", link)
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o640)
    assert sorted(os.listdir(folder / "out")) == ["link", "real"] and link.is_symlink()
    assert "No space" in daemon.error(FAILED, "get", "a", "/dev/full")


def test_whole_copies_replace_and_ranges_write_in_place(daemon):
    daemon.put("a", b"0123456789")
    daemon.put("b", b"............", "--on", "cpu1")
    daemon.run("cp", "a", "b", "--src-offset", 2, "--dst-offset", 1, "--size", 3)
    daemon.run("cp", "a", "b", "--size", 0)
    assert daemon.get("b") == b".234........"
    daemon.run("cp", "a", "b", "--in-place")
    daemon.put("b", b"!", "--offset", 11)
    assert daemon.get("b") == b"0123456789.!"
    assert daemon.get("b", "--offset", 9, "--size", 2) == b"9."
    replaced = daemon.json("cp", "a", "b")["buffer"]
    assert (replaced["size"], replaced["kernel"], replaced["generation"]) == (10, "cpu1", 2)
    daemon.put("b", b"x")
    assert [b["kernel"] for b in daemon.json("ls")["buffers"]] == ["cpu0", "cpu1"]


def test_alloc_fill_sum_mv_rm(daemon):
    made = daemon.json("alloc", "重み 1", "1.5 kib", "--host")
    assert (made["size"], made["location"]) == (1536, "host")
    assert daemon.get("@" + made["id"]) == bytes(1536)
    daemon.run("fill", "重み 1", "0x41", "--offset", "1k")
    daemon.run("fill", "重み 1", "010", "--size", 1)
    daemon.run("mv", "重み 1", "[a,b]")
    assert daemon.get("[a,b]") == b"\n" + bytes(1023) + b"A" * 512
    # XXH3 of no bytes, from its specification.
    assert daemon.run("sum", "[a,b]", "--size", 0).stdout == b"2d06800538d394c2\n"
    assert "missing" in daemon.error(NOT_FOUND, "rm", "missing", "[a,b]")
    assert daemon.json("ls") == {"buffers": []}
    daemon.run("rm", "-f", "missing")


def test_kernels(daemon):
    uuid = daemon.json("topo")["devices"][1]["uuid"]
    for number, device in enumerate(["1", "cpu1", uuid]):
        assert daemon.json("kernel", "create", f"k{number}", "--device", device)["device"] == uuid
    assert daemon.json("alloc", "direct", 1, "--on", uuid)["kernel"] == "cpu1"
    daemon.run("alloc", "a", 5, "--on", "k0")
    kernels = {kernel["name"]: kernel["bytes"] for kernel in daemon.json("kernel", "ls")["kernels"]}
    assert kernels == {"cpu0": 0, "cpu1": 1, "k0": 5, "k1": 0, "k2": 0}
    assert "--force" in daemon.error(FAILED, "kernel", "rm", "k0")
    daemon.run("kernel", "rm", "k0", "--force")
    assert [buffer["name"] for buffer in daemon.json("ls")["buffers"]] == ["direct"]


def test_bad_input_is_named_and_changes_nothing(daemon, folder):
    daemon.put("a", b"0123456789")
    daemon.run("alloc", "pinned", 10, "--host")
    eventually(lambda: daemon.usage()[1] == 0)
    before = daemon.usage()
    for code, cause, *arguments in [
        (USAGE, "subcommand", "frobnicate"),
        (USAGE, "not a size", "alloc", "x", "12 parsecs"),
        (USAGE, "64 bits", "alloc", "x", "99999999999999999999"),
        (USAGE, "not a byte", "fill", "a", "256"),
        (USAGE, "control characters", "alloc", "a\x1b[31m", "1"),
        (USAGE, "UTF-8", "sum", os.fsdecode(b"\xff")),
        (USAGE, "excludes", "cp", "a", "a", "--size", "1", "--on", "cpu1"),
        (USAGE, "not a case", "bench", "staged-1MiB", "warp-speed"),
        (USAGE, "not a route", "cp", "a", "a", "--route", "scenic"),
        (USAGE, "whole number", "wait", "a", "1.5"),
        (NOT_FOUND, "no counter", "counter", "rm", "x"),
        (TIMED_OUT, "deadline", "wait", "a", "--timeout", "0.05"),
        (USAGE, "HOST:PORT", "--endpoint", "localhost:x", "ls"),
        (NOT_FOUND, 'no buffer named "x"', "cp", "a", "x", "--in-place"),
        (NOT_FOUND, "no buffer with id 7", "sum", "@7"),
        (NOT_FOUND, 'no kernel or device "gpu9"', "alloc", "x", "1", "--on", "gpu9"),
        (NOT_FOUND, "cuda:99", "alloc", "x", "1", "--on", "cuda:99"),
        (NOT_FOUND, "no device", "kernel", "create", "k", "--device", "9"),
        (NOT_FOUND, "No such file", "put", folder / "absent", "a"),
        (FAILED, "Is a directory", "put", folder, "a"),
        (FAILED, "already a buffer", "alloc", "a", "1"),
        (FAILED, "already a kernel", "kernel", "create", "cpu0"),
        (FAILED, "own kernel", "kernel", "rm", "cpu0"),
        (FAILED, "out of host memory", "alloc", "x", "900TiB"),
        (USAGE, "10 bytes at offset 1", "cp", "a", "a", "--dst-offset", "1"),
        (USAGE, "past the end", "cp", "a", "a", "--src-offset", "2", "--size", 2**64 - 1),
        (USAGE, "past the end", "put", "/dev/zero", "a", "--in-place"),
        (FAILED, "host memory", "cp", "a", "pinned", "--route", "direct"),
        (UNREACHABLE, "cannot reach", "--endpoint", f"unix:{folder}/absent", "ls"),
    ]:
        assert cause in daemon.error(code, *arguments)
    eventually(lambda: daemon.usage() == before)
    assert daemon.get("a") == b"0123456789"
    error = json.loads(daemon.error(NOT_FOUND, "sum", "x", "--json"))["error"]
    assert (error["code"], error["reason"]) == ("NOT_FOUND", "BUFFER_NOT_FOUND")


def test_replacing_without_room_points_to_in_place(start, folder):
    daemon = start("--platform", "host", "--devices", "0", "--host-memory", "86MiB")
    (folder / "in").write_bytes(DATA)
    daemon.run("put", folder / "in", "a")
    assert "--in-place" in daemon.error(FAILED, "put", folder / "in", "a")
    assert "--in-place" in daemon.error(FAILED, "cp", "a", "a")
    daemon.run("put", folder / "in", "a", "--in-place")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_put_leaves_nothing_behind(daemon, ending):
    daemon.put("a", b"old")
    eventually(lambda: daemon.usage()[1] == 0)
    before, descriptors = daemon.usage(), daemon.descriptors()
    with daemon.spawn("put", "-", "a", stdin=subprocess.PIPE) as put:
        put.stdin.write(DATA)
        put.stdin.flush()
        assert daemon.usage() != before
        put.send_signal(ending)
        assert put.wait() == (130 if ending == signal.SIGINT else -9)
    eventually(lambda: daemon.usage() == before and daemon.descriptors() <= descriptors)
    assert daemon.get("a") == b"old"


def test_long_work_shows_progress_on_a_terminal(daemon):
    terminal, its_other_end = pty.openpty()
    with daemon.spawn("put", "-", "a", stdin=subprocess.PIPE, stderr=its_other_end) as put:
        for _ in range(2):
            put.stdin.write(DATA)
            time.sleep(0.4)
    assert b"GB/s" in os.read(terminal, 4096)


def test_waiting_for_counters_and_names(daemon):
    daemon.put("a", b"bytes")
    with daemon.spawn("wait", "--counter", "ready", 2, stdout=subprocess.PIPE) as waiter:
        assert daemon.run("counter", "raise", "ready").stdout == b"1\n"
        assert daemon.json("cp", "a", "b", "--raise", "ready")["counter"] == 2
        assert waiter.stdout.read() == b"2\n"
    assert daemon.json("counter", "ls") == {"counters": [{"name": "ready", "value": 2}]}
    with daemon.spawn("wait", "a", stdout=subprocess.PIPE) as waiter:
        eventually(lambda: daemon.usage()[2] == 1)
        daemon.put("a", b"newer")
        assert waiter.stdout.read() == b"2\n"


@pytest.mark.parametrize(
    "text",
    [
        b"0 4 2\n8 0 1",
        b"\xef\xbb\xbf# from, to, size\r\n0, 4, 2,\r\n\r\n8,0,1\r\n,,\r\n",
        b'"0";"4";"2 B"\r0x8;0;1 # last\r',
        b" 0\t4\t2\n08\xc2\xa00  +1\n",
    ],
)
def test_a_segment_file_as_people_save_it(daemon, text):
    daemon.put("a", b"0123456789")
    daemon.put("b", b"......")
    daemon.run("batch", "a", "b", "--segments", "-", input=text)
    assert daemon.get("b") == b"8...01"


def test_a_bad_segment_file_is_explained(daemon):
    daemon.put("a", b"0123456789")
    for text, cause in [
        (b"0 1 1\n1,024 8\n", "line 2: it has 2 values"),
        (b"from,to,size\n", "start a heading with #"),
        (b"#REF!,1,1", '"#REF!" is not a size'),
        (b"", "no rows"),
        (b"0 -1 1", '"-1"'),
        (b"1.024;1;1", "whole number"),
        ("0 1 1".encode("utf-16"), "UTF-16"),
        (b"0 5 2\n2 6 1", "segment 0 of part 0 writes bytes that segment 1"),
    ]:
        assert cause in daemon.error(USAGE, "batch", "a", "a", "--segments", "-", input=text)
    assert daemon.get("a") == b"0123456789"


def test_blocks_rows_and_broadcasts(daemon):
    daemon.put("a", b"0123456789")
    results = daemon.json("broadcast", "a", "b:cpu1", "c")["results"]
    assert [result["buffer"]["kernel"] for result in results] == ["cpu1", "cpu0"]
    daemon.run("batch", "a", "b", "a", "c", "--blocks", "-", "--block-size", 2, input=b"4 0\n0 1")
    daemon.run("batch", "a", "c", "--rows", 3, "--width", 1, "--src-pitch", 3, "--dst-offset", 7)
    assert daemon.get("b") + daemon.get("c") == b"89014567898901456036"
    daemon.run("broadcast", "c", "a", "b", "--in-place")
    assert daemon.get("a") == daemon.get("b") == b"8901456036"


def test_the_result_says_how_the_data_went(daemon, folder):
    (folder / "in").write_bytes(DATA)
    assert daemon.json("put", folder / "in", "a")["transport"] == "shared-memory"
    assert daemon.json("--no-shared-memory", "put", folder / "in", "a")["transport"] == "grpc"
    # As when only the one socket is mounted into a container.
    daemon.socket.with_name("peercopy.sock.local").unlink()
    result = daemon.json("get", "a", folder / "out")
    assert result["transport"] == "grpc" and "No such file" in result["reason"]
    assert (folder / "out").read_bytes() == DATA


def test_topo_is_a_matrix_with_a_legend(start):
    daemon = start("--platform", "host", "--devices", "0,1,2", "--no-peer-link", "2,0")
    text = daemon.run("topo").stdout.decode()
    assert [line.split()[:4] for line in text.splitlines()[1:4]] == [
        ["cpu0", "local", "peer", "off"],
        ["cpu1", "peer", "local", "peer"],
        ["cpu2", "off", "peer", "local"],
    ]
    assert "Legend" in text


def test_bench_runs_every_kind_of_case(daemon):
    kinds = ["staged", "direct", "upload", "download", "grpc-write", "grpc-read", "file-to-gpu"]
    cases = {f"{kind}-2MiB": "GB/s" for kind in [*kinds, "write", "read"]}
    cases |= {f"scatter-{way}-100": "GB/s" for way in ("d2d", "staged", "h2d", "d2h")}
    cases |= {"ring-rate-64": "copies/s", "behind-bulk-1K": "us", "clients-1M": "GB/s"}
    cases |= {"grpc-4KiB": "us", "ring-4KiB": "us", "map-8MiB": "us"}
    results = daemon.json("bench", *cases)["results"]
    assert {result["case"]: result["unit"] for result in results if result["value"] > 0} == cases
    eventually(lambda: daemon.usage()[0] == 0)


def test_the_demo():
    output = subprocess.check_output(["tools/demo.sh", DAEMON, COMMAND], text=True)
    assert "route staged" in output and output.count("identical") == 2
