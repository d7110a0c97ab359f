"""Copies between two daemons."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import peercopy
from conftest import MIB, PLATFORM, free_address, refusal
from peers import Pair, both_ways, noise, reason
from watching import Scrape, doctor, top

pytest_plugins = ["peers"]


def test_the_command_copies_both_ways(pair):
    data = noise(21 * MIB + 3)
    pair.near_daemon.put("weights", data)
    result = pair.near_daemon.json("cp", "weights", "far:weights")
    assert (result["route"], result["bytes"]) == ("remote", len(data))
    assert pair.far_daemon.get("weights") == data
    pair.near_daemon.run("cp", "far:weights", "back", "--host")
    assert pair.near_daemon.get("back") == data
    assert [buffer.name for buffer in pair.far.buffers()] == ["weights"]
    assert "no peer named" in pair.near_daemon.error(3, "cp", "weights", "nobody:x")
    assert 'peer "gone"' in pair.near_daemon.error(4, "cp", "weights", "gone:x")


@both_ways
def test_ranges_batches_layouts_and_sets(pair, way):
    sender, receiver, there, here = pair.ends(way)
    sender.put("a", b"0123456789")
    receiver.put("b", b"..........")
    pair.near.copy(there + "a", here + "b", source_offset=2, destination_offset=1, size=3)
    assert receiver.get("b") == b".234......"
    parts = [
        peercopy.segments(there + "a", here + "b", [9, 0], [5, 6], [1, 2]),
        peercopy.blocks(there + "a", here + "b", [4], [4], 2),
    ]
    assert pair.near.copy_batch(parts, raise_counter="done").counter_value == 1
    assert receiver.get("b") == b".234.90189"
    assert reason(pair.near.copy, there + "a", here + "b", destination_offset=1) == "OUT_OF_RANGE"
    assert reason(pair.near.copy, there + "none", here + "b") == "BUFFER_NOT_FOUND"
    assert (
        reason(pair.near.copy_batch, peercopy.blocks(there + "a", here + "b", [0, 1], [0, 0], 2))
        == "OVERLAP"
    )
    assert receiver.get("b") == b".234.90189"

    matrix = np.arange(12.0).reshape(3, 4).T
    sender.put_array("matrix", matrix)
    sender.publish("set", {"m": matrix}, {"step": "7"})
    sender.put("empty", b"")
    for name in "matrix", "set", "empty":
        pair.near.clone(there + name, here + "new-" + name)
    assert (receiver.get_array("new-matrix") == matrix).all()
    assert receiver.labels("new-set") == {"step": "7"} and receiver.get("new-empty") == b""
    assert (receiver.get_array(receiver.create_view("new-set", tensor="m")) == matrix).all()


def test_senseless_copies_are_refused(pair):
    pair.near.put("a", b"1")
    assert reason(pair.near.copy, "far:a", "far:b") == "INVALID_REQUEST"
    assert reason(pair.near.clone, "a", "far:a", route="direct") == "ROUTE_UNAVAILABLE"
    assert reason(pair.near.clone, "a", "far:") == "INVALID_NAME"
    assert reason(pair.near.get, "far:a") == "INVALID_NAME"
    assert reason(pair.near.clone, "a", "far:a", on="cuda:0") == "INVALID_REQUEST"
    assert reason(pair.near.broadcast, "a", ["far:a"]) == "INVALID_NAME"
    pair.far.put("a", b"1")
    huge = peercopy.blocks("a", "far:a", [0], [0], 1 << 50)
    assert reason(pair.near.copy_batch, huge) == "OUT_OF_RANGE"
    assert "HOST:PORT" in refusal("--peer", "far", code=2)


def test_later_calls_are_ordered_after_a_started_copy(pair):
    data = noise(30 * MIB)
    pair.near.put("a", data)
    for client in pair.near, pair.far:
        client.alloc(len(data), name="b")
    pair.near.start_copy("a", "far:b")
    pair.near.fill("a", 1)
    pair.near.start_copy("far:b", "b")
    assert pair.near.get("b") == data


def test_two_daemons_copy_to_each_other_at_once(start, folder):
    addresses = free_address(), free_address()
    daemons = [
        start(
            "--platform",
            PLATFORM,
            "--listen",
            own,
            "--insecure",
            "--peer",
            f"other={other}",
            home=folder / own[-5:],
        )
        for own, other in (addresses, addresses[::-1])
    ]
    clients = [peercopy.Client(daemon.endpoint) for daemon in daemons]
    for index, client in enumerate(clients):
        client.put("cache", bytes([index]) * 4 * MIB)
        client.put("same", noise(MIB))

    def exchange(client):
        for _ in range(20):
            client.copy_batch(peercopy.blocks("other:cache", "cache", [0], [1], MIB), timeout=10)
            client.copy_batch(peercopy.blocks("cache", "other:cache", [3], [2], MIB), timeout=10)
            client.clone("other:same", "same", timeout=10)

    with ThreadPoolExecutor() as threads:
        list(threads.map(exchange, clients))
    assert clients[0].get("cache")[::MIB] == bytes([0, 1, 1, 0])
    assert clients[1].get("same") == noise(MIB)


@both_ways
def test_a_new_buffer_lies_where_a_local_clone_would(pair, way):
    sender, receiver, there, here = pair.ends(way)
    sender.put("a", b"1", host=True)
    receiver.put("old", b"2")
    for name in "new", "old":
        pair.near.clone(there + "a", here + name)
    assert [receiver.buffer(name).location for name in ("new", "old")] == ["host", "device"]


def test_a_copy_raises_the_peers_counter(pair):
    pair.near.put("a", b"12")
    pair.far.put("b", b"..")
    with ThreadPoolExecutor() as threads:
        seen = threads.submit(lambda: (pair.far.wait_counter("ready", 1), pair.far.get("b")))
        parts = peercopy.blocks("a", "far:b", [0, 1], [1, 0], 1)
        assert pair.near.copy_batch(parts, raise_counter="far:ready").counter_value == 1
    assert seen.result() == (1, b"21") and not pair.near.counters()
    assert reason(pair.near.copy, "a", "far:b", raise_counter="gone:c") == "INVALID_REQUEST"
    assert reason(pair.near.clone, "a", "b", raise_counter="far:c") == "INVALID_NAME"


def test_a_local_copy_with_the_same_counter_is_no_deadlock(pair):
    pair.far.put("a", noise(20 * MIB))
    for name in "b", "c":
        pair.near.alloc(20 * MIB, name=name)
    other = peercopy.Client(pair.near_daemon.endpoint)
    pair.relay.after(3 * MIB, lambda _: other.copy("b", "c", raise_counter="n", timeout=20))
    assert pair.near.copy("relayed:a", "b", raise_counter="n", timeout=20).counter_value == 2


def test_a_remote_copy_is_watched_as_one(start, folder):
    address = free_address()
    pair = Pair(start, folder, near=("--metrics", address))
    pair.near.alloc(20 * MIB, name="a")
    frames = []
    pair.relay.after(3 * MIB, lambda _: frames.append(top(pair.near_daemon)))
    pair.near.clone("a", "relayed:b")
    assert [(t["source"], t["destination"]) for t in frames[0]["transfers"]] == [("a", "relayed:b")]
    assert Scrape(address)("errors_total", reason="PEER_UNREACHABLE") == 0
    assert reason(pair.near.clone, "a", "gone:b") == "PEER_UNREACHABLE"
    scrape = Scrape(address)
    assert scrape("copied_bytes_total") == scrape("copied_bytes_total", route="remote") == 20 * MIB
    assert scrape("errors_total") == scrape("errors_total", reason="PEER_UNREACHABLE") == 1
    assert doctor(pair.near_daemon, code=1)["peers"]["detail"].startswith('"gone": cannot reach')
    assert b"2 of 3 answered" in pair.near_daemon.run("doctor", code=1).stdout


@both_ways
@pytest.mark.parametrize("size", [1, 30 * MIB])
def test_a_destination_that_refuses_its_bytes_fails_the_copy(pair, way, size):
    sender, receiver, there, here = pair.ends(way)
    sender.put("a", noise(size))
    receiver.alloc(size, name="b", host=True)
    with receiver.map("b"):
        assert reason(pair.near.copy, there + "a", here + "b", size=size) == "BUFFER_MAPPED"
    assert receiver.get("b") == bytes(size)


@both_ways
def test_many_copies_share_a_small_budget_for_messages(start, folder, way):
    # Each of these tenants takes its share.
    for end in "near", "far":
        tenants = (f'[tenants.t{n}]\nfolder = "{folder}/{end}{n}"\n' for n in range(15))
        (folder / f"{end}.toml").write_text("".join(tenants))
    near = "--config", folder / "near.toml", "--client-timeout", 30, "--peer-streams", 8
    pair = Pair(start, folder, near=near, far=("--config", folder / "far.toml"))
    sender, receiver, there, here = pair.ends(way)
    sender.put("a", noise(64 * MIB))
    receiver.alloc(64 * MIB, name="b")
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda _: pair.near.copy(there + "a", here + "b"), range(16)))
    assert receiver.checksum("b") == sender.checksum("a")
