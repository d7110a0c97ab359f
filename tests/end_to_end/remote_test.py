"""Copies between two daemons."""

import os
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import peercopy
from conftest import MIB, PLATFORM, Authority, eventually, free_address, refusal


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def reason(call, *arguments, **options):
    with pytest.raises(peercopy.Error) as caught:
        call(*arguments, **options)
    return caught.value.reason


class Relay:
    """Passes connections on to a daemon, and can cut them or damage a byte."""

    def __init__(self, target):
        self.target = "127.0.0.1", int(target.rpartition(":")[2])
        self.server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.server.getsockname()[1]}"
        self.passed, self.ends = {}, []
        self.action, self.countdown = None, 0
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near = self.server.accept()[0]
            far = socket.create_connection(self.target)
            self.ends += near, far
            for pair in (near, far), (far, near):
                threading.Thread(target=self.pump, args=pair, daemon=True).start()

    def pump(self, source, sink):
        with suppress(OSError):
            while data := bytearray(source.recv(MIB)):
                with self.lock:
                    self.countdown -= len(data)
                    due = self.action and self.countdown < 0 and len(data) > 10000
                    action, self.action = (self.action, None) if due else (None, self.action)
                if action == "damage":
                    data[5000] ^= 1
                elif callable(action):
                    action()
                elif action:
                    self.cut([source, sink] if action == "cut one" else list(self.ends))
                sink.sendall(data)
        self.cut([source, sink])

    def cut(self, ends):
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def after(self, size, action):
        self.countdown, self.action = size, action


class Pair:
    def __init__(self, start, folder):
        address = free_address()
        self.far_daemon = start(
            "--platform", PLATFORM, "--listen", address, "--insecure", home=folder / "far"
        )
        self.relay = Relay(address)
        peers = (
            "--peer",
            f"far={address}",
            "--peer",
            f"relayed={self.relay.address}",
            "--peer",
            f"gone={free_address()}",
        )
        self.near_daemon = start("--platform", PLATFORM, *peers, "--client-timeout", 2)
        self.near = peercopy.Client(self.near_daemon.endpoint)
        self.far = peercopy.Client(self.far_daemon.endpoint)

    def ends(self, way, peer="far"):
        """The sender, the receiver, and the prefixes of their names."""
        return (
            (self.near, self.far, "", f"{peer}:")
            if way == "push"
            else (self.far, self.near, f"{peer}:", "")
        )


@pytest.fixture
def pair(start, folder):
    return Pair(start, folder)


both_ways = pytest.mark.parametrize("way", ["push", "pull"])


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


@both_ways
@pytest.mark.parametrize("action", ["cut one", "cut all"])
def test_a_dropped_connection_resumes(pair, way, action):
    sender, receiver, there, here = pair.ends(way, "relayed")
    sender.put("a", noise(40 * MIB))
    pair.relay.after(15 * MIB, action)
    pair.near.clone(there + "a", here + "b")
    assert pair.relay.action is None and receiver.get("b") == noise(40 * MIB)


@both_ways
def test_a_damaged_byte_is_never_published(pair, way):
    sender, receiver, there, here = pair.ends(way, "relayed")
    sender.put("a", noise(20 * MIB))
    receiver.put("b", b"old")
    pair.relay.after(5 * MIB, "damage")
    assert reason(pair.near.clone, there + "a", here + "b") == "CHECKSUM_MISMATCH"
    assert receiver.get("b") == b"old"
    eventually(lambda: not [buffer for buffer in receiver.buffers() if buffer.size == 20 * MIB])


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


def test_a_push_outlasts_the_replacement_of_its_source(pair):
    pair.near.put("a", noise(40 * MIB))
    pair.relay.after(5 * MIB, lambda: pair.near.put("a", b"next"))
    pair.near.clone("a", "relayed:a")
    assert (pair.near.get("a"), pair.far.get("a")) == (b"next", noise(40 * MIB))


def test_a_stopped_peer_gives_an_error_and_frees_the_source(pair):
    pair.near.put("a", noise(MIB))
    pair.near.clone("a", "far:a")
    worker = pair.far_daemon.worker()
    os.kill(worker, signal.SIGSTOP)
    try:
        with pytest.raises(peercopy.DeadlineExceededError):
            pair.near.clone("a", "far:b", timeout=0.3)
        assert reason(pair.near.clone, "a", "far:b") == "PEER_UNREACHABLE"
        pair.near.fill("a", 0)
    finally:
        os.kill(worker, signal.SIGCONT)
    assert reason(pair.far.get, "b") == "BUFFER_NOT_FOUND"
    pair.far_daemon.replace_worker(signal.SIGKILL)
    pair.near.clone("a", "far:b")
    assert pair.far.get("b") == bytes(MIB)


class Network:
    """Two network namespaces with a link between them, which drops what comes too fast."""

    def __init__(self):
        self.holders = []

    def enter(self, index):
        return ["nsenter", "--preserve-credentials", "-U", "-n", "-t", str(self.holders[index].pid)]

    def run(self, index, command):
        return subprocess.check_output([*self.enter(index), *command.split()], text=True)

    def build(self):
        for prefix in lambda: ["unshare", "-rn"], lambda: [*self.enter(0), "unshare", "-n"]:
            holder = subprocess.Popen(
                [*prefix(), "sh", "-c", "echo; read _"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            self.holders.append(holder)
            holder.stdout.readline()
        self.run(0, f"ip link add name v0 type veth peer name v1 netns {self.holders[1].pid}")
        for index in 0, 1:
            self.run(index, f"ip address add 192.0.2.{index + 1}/24 dev v{index}")
            self.run(index, f"ip link set v{index} up")
            self.run(index, f"tc qdisc add dev v{index} root tbf rate 200mbit burst 32k limit 32k")


@pytest.fixture
def network(monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin:/sbin")
    network = Network()
    try:
        try:
            network.build()
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces with ip and tc cannot be made here")
        yield network
    finally:
        for holder in network.holders:
            holder.communicate()


def test_tenants_across_a_lossy_link_with_tls_and_a_partition(start, folder, network):
    authority = Authority(folder / "tls")
    daemons, clients = [], []
    for index, own in enumerate(
        [["--peer", "far=192.0.2.2:7070"], ["--listen", "192.0.2.2:7070", "--operator", "node0"]]
    ):
        home = folder / str(index)
        home.mkdir()
        tenants = ["team", "only-here"][: 2 - index]
        (home / "config").write_text(
            "".join(f'[tenants.{name}]\nfolder = "{home / name}"\n' for name in tenants)
        )
        flags = authority.flags(f"node{index}", f"192.0.2.{index + 1}")
        daemons.append(
            start(
                "--platform",
                PLATFORM,
                "--config",
                home / "config",
                "--client-timeout",
                4,
                *own,
                *flags,
                home=home,
                prefix=network.enter(index),
            )
        )
        clients.append(peercopy.Client(f"unix:{home}/team/peercopy.sock"))
    near, far = clients
    data = noise(24 * MIB)
    near.put("a", data)
    assert "TLS" in near.clone("a", "far:a").reason
    assert far.get("a") == data and daemons[1].json("ls")["buffers"] == []
    assert "dropped 0," not in network.run(0, "tc -s qdisc show dev v0")
    stranger = peercopy.Client(daemons[0].endpoint, tenant="only-here")
    assert reason(stranger.clone, "far:a", "a") == "TENANT_NOT_FOUND"

    near.alloc(len(data), name="b")
    with ThreadPoolExecutor() as threads:
        pending = threads.submit(near.copy, "far:a", "b")
        time.sleep(0.3)
        network.run(1, "ip link set v1 down")
        time.sleep(1)
        assert not pending.done()
        network.run(1, "ip link set v1 up")
        pending.result()
    assert near.get("b") == data

    near.fill("a", 0)
    threading.Timer(0.3, network.run, [1, "ip link set v1 down"]).start()
    assert reason(near.clone, "a", "far:a") == "PEER_UNREACHABLE"
    assert far.get("a") == data
