"""Copies between two daemons, while connections break and workers go."""

import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import peercopy
from conftest import MIB, PLATFORM, Authority, eventually
from peers import Pair, both_ways, noise, reason
from watching import top

pytest_plugins = ["peers"]


@both_ways
@pytest.mark.parametrize("every", [False, True])
@pytest.mark.parametrize("call", ["clone", "copy"])
def test_a_dropped_connection_resumes(pair, way, every, call):
    sender, receiver, there, here = pair.ends(way, "relayed")
    sender.put("a", noise(40 * MIB))
    receiver.alloc(40 * MIB, name="b")
    pair.relay.after(15 * MIB, lambda c: pair.relay.cut(None if every else [c.source, c.sink]))
    getattr(pair.near, call)(there + "a", here + "b")
    assert pair.relay.hook is None and receiver.get("b") == noise(40 * MIB)
    assert [buffer.size for buffer in receiver.buffers()].count(40 * MIB) == 1


@both_ways
def test_a_link_that_keeps_breaking_gets_there(start, folder, way):
    pair = Pair(start, folder, near=("--peer-streams", 2))
    sender, receiver, there, here = pair.ends(way, "relayed")
    sender.put("a", noise(60 * MIB))

    def cut(_):
        pair.relay.cut()
        pair.relay.after(10 * MIB, cut)

    pair.relay.after(10 * MIB, cut)
    pair.near.clone(there + "a", here + "b", timeout=60)
    assert receiver.get("b") == noise(60 * MIB)


@both_ways
@pytest.mark.parametrize("whose", ["near", "far"])
def test_a_copy_outlasts_a_reload(start, folder, way, whose):
    pair = Pair(start, folder, near=("--client-timeout", 10))
    sender, receiver, there, here = pair.ends(way, "relayed")
    sender.put("a", noise(40 * MIB))
    receiver.alloc(40 * MIB, name="b")
    daemon = getattr(pair, f"{whose}_daemon")

    def reload(_):
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "replacing the worker" in daemon.log.read_text())
        time.sleep(0.1)

    pair.relay.after(10 * MIB, reload)
    pair.near.copy(there + "a", here + "b")
    assert receiver.get("b") == noise(40 * MIB)


@pytest.mark.parametrize("call", ["clone", "copy"])
def test_a_delayed_write_never_lands_on_newer_bytes(pair, call):
    pair.near.put("a", b"a" * 32768)
    pair.far.alloc(32768, name="b")
    deliver = pair.relay.delay_a_write()
    getattr(pair.near, call)("a", "relayed:b")
    pair.far.fill("b", 7)
    deliver()
    assert pair.far.get("b") == b"\7" * 32768


def test_a_failed_copys_write_never_lands_on_the_next_copy(pair):
    pair.near.put("a", b"a" * 32768)
    pair.near.put("next", b"n" * 32768)
    pair.far.alloc(32768, name="b")
    healed = threading.Event()

    def partition():
        pair.relay.hook = lambda chunk: healed.is_set() or chunk.data.clear()

    deliver = pair.relay.delay_a_write(then=partition)
    with pytest.raises(peercopy.DeadlineExceededError, match="partly written"):
        pair.near.copy("a", "relayed:b", timeout=1)
    healed.set()
    pair.relay.cut()
    pair.near.copy("next", "relayed:b")
    deliver()
    assert pair.far.get("b") == b"n" * 32768


def commit(pair, kind, **options):
    """Makes the peer's b equal to a, in one step."""
    if kind == "clone":
        return pair.near.clone("a", "relayed:b", **options)
    return pair.near.copy_batch(peercopy.blocks("a", "relayed:b", [0], [0], 3), **options)


def on_the_commits_reply(pair, action):
    pair.near.put("a", b"new")
    pair.far.put("b", b"old")
    pair.relay.once(lambda chunk: not chunk.to_daemon and pair.far.get("b") == b"new", action)


@pytest.mark.parametrize("kind", ["clone", "batch"])
def test_a_commit_whose_reply_is_lost_is_not_run_twice(pair, kind):
    on_the_commits_reply(pair, lambda _: (pair.far.write("b", b"own"), pair.relay.cut()))
    commit(pair, kind)
    assert pair.far.get("b") == b"own"


@pytest.mark.parametrize("kind", ["clone", "batch"])
@pytest.mark.parametrize("timeout", [1, None])
def test_a_commit_that_is_never_answered_has_an_unknown_outcome(pair, kind, timeout):
    answer = threading.Event()
    on_the_commits_reply(pair, lambda _: answer.wait())
    with pytest.raises(peercopy.Error, match="may or may not have taken effect"):
        commit(pair, kind, timeout=timeout)
    answer.set()


@both_ways
def test_a_copy_in_place_keeps_to_the_buffers_that_it_began_with(pair, way):
    sender, receiver, there, here = pair.ends(way, "relayed")
    sender.put("a", noise(40 * MIB))
    receiver.alloc(40 * MIB, name="b")
    first = receiver.create_view("b", name="first")

    def replace_both(_):
        sender.put("a", b"next")
        receiver.put("b", b"kept")
        pair.relay.cut()

    pair.relay.after(10 * MIB, replace_both)
    pair.near.copy(there + "a", here + "b")
    assert (receiver.get("b"), receiver.get(first)) == (b"kept", noise(40 * MIB))


def test_a_peer_that_gave_up_frees_the_draft(start, folder):
    pair = Pair(start, folder, near=("--client-timeout", 30), far=("--client-timeout", 0.5))
    pair.near.put("a", noise(40 * MIB))

    def partition(_):
        pair.relay.hook = lambda chunk: chunk.data.clear()
        pair.relay.cut()
        eventually(lambda: not pair.far.buffers())
        pair.relay.hook = None
        pair.relay.cut()

    pair.relay.after(10 * MIB, partition)
    assert reason(pair.near.clone, "a", "relayed:b") == "PEER_UNREACHABLE"
    assert not pair.far.buffers()


def test_a_silent_peer_holds_up_no_other_nor_a_cancellation(start, folder):
    pair = Pair(start, folder, near=("--client-timeout", 60))
    pair.near.put("a", b"1")
    answer = threading.Event()
    pair.relay.hook = lambda _: answer.wait()
    with ThreadPoolExecutor(16) as threads:
        stuck = [threads.submit(pair.near.clone, "a", f"relayed:{n}") for n in range(16)]
        try:
            eventually(lambda: len(top(pair.near_daemon)["transfers"]) == 16)
            pair.near.clone("a", "far:b")
            with pytest.raises(peercopy.DeadlineExceededError, match="nothing was changed"):
                pair.near.clone("a", "relayed:b", timeout=0.1)
        finally:
            answer.set()
    assert all(copy.result().bytes == 1 for copy in stuck)


@both_ways
def test_a_damaged_byte_is_never_published(pair, way):
    sender, receiver, there, here = pair.ends(way, "relayed")
    sender.put("a", noise(20 * MIB))
    receiver.put("b", b"old")

    def damage(chunk):
        chunk.data[5000] ^= 1

    pair.relay.after(5 * MIB, damage)
    assert reason(pair.near.clone, there + "a", here + "b") == "CHECKSUM_MISMATCH"
    assert receiver.get("b") == b"old"
    eventually(lambda: not [buffer for buffer in receiver.buffers() if buffer.size == 20 * MIB])


def test_a_push_outlasts_the_replacement_of_its_source(pair):
    pair.near.put("a", noise(40 * MIB))
    pair.relay.after(5 * MIB, lambda _: pair.near.put("a", b"next"))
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


@pytest.mark.parametrize("at, bit", [(0, 0x04), (-1, 0x02)], ids=["tag", "offset"])
def test_a_damaged_field_is_never_published(start, folder, at, bit):
    pair = Pair(start, folder)
    pair.near.put("a", noise(6 * MIB))
    pair.far.put("b", b"old")
    # The last byte of the offset 4 MiB, and then the tag and length of 2 MiB of data.
    fields = b"\x10\x80\x80\x80\x02\x1a\x80\x80\x80\x01"

    def damage(chunk):
        chunk.data[chunk.data.find(fields) + 5 + at] ^= bit

    pair.relay.once(lambda chunk: fields in chunk.data, damage)
    assert reason(pair.near.clone, "a", "relayed:b") == "CHECKSUM_MISMATCH"
    assert pair.far.get("b") == b"old"
