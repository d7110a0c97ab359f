"""Two daemons, with a direct link and one that a test can spoil."""

import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest

import peercopy
from conftest import MIB, PLATFORM, free_address


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def reason(call, *arguments, **options):
    with pytest.raises(peercopy.Error) as caught:
        call(*arguments, **options)
    return caught.value.reason


class Relay:
    """Passes connections on to a daemon. A test's `hook` sees each chunk first."""

    @dataclass
    class Chunk:
        data: bytearray
        to_daemon: bool
        source: socket.socket
        sink: socket.socket

    def __init__(self, target):
        self.target = "127.0.0.1", int(target.rpartition(":")[2])
        self.server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.server.getsockname()[1]}"
        self.ends, self.kept_open = [], []
        self.passed, self.hook = 0, None
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near = self.server.accept()[0]
            far = socket.create_connection(self.target)
            self.ends += near, far
            for way in (True, near, far), (False, far, near):
                threading.Thread(target=self.pump, args=way, daemon=True).start()

    def pump(self, to_daemon, source, sink):
        with suppress(OSError):
            while data := bytearray(source.recv(MIB)):
                with self.lock:
                    self.passed += len(data)
                if hook := self.hook:
                    hook(self.Chunk(data, to_daemon, source, sink))
                sink.sendall(data)
        self.cut([source, sink])

    def cut(self, ends=None):
        for end in ends or list(self.ends):
            if end not in self.kept_open:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def once(self, condition, action):
        def hook(chunk):
            if condition(chunk):
                with self.lock:
                    mine = self.hook is hook
                    self.hook = None if mine else self.hook
                if mine:
                    action(chunk)

        self.hook = hook

    def after(self, size, action):
        """Acts on the first chunk of bulk data once `size` more bytes have passed."""
        due = self.passed + size
        self.once(lambda chunk: self.passed > due and len(chunk.data) > 10000, action)

    def delay_a_write(self, then=lambda: None):
        """The next write's connection breaks at the sender's end only. Gives what delivers it."""
        held = []

        def hold(chunk):
            self.kept_open.append(chunk.sink)
            while select.select([chunk.source], [], [], 0.2)[0]:
                chunk.data += chunk.source.recv(MIB)
            held.extend([chunk.sink, bytes(chunk.data)])
            chunk.data.clear()
            then()
            self.cut([chunk.source])

        def deliver():
            held[0].sendall(held[1])
            time.sleep(0.3)

        self.after(0, hold)
        return deliver


class Pair:
    def __init__(self, start, folder, near=(), far=()):
        address = free_address()
        self.far_daemon = start(
            "--platform", PLATFORM, "--listen", address, "--insecure", *far, home=folder / "far"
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
        if "--client-timeout" not in near:
            near += "--client-timeout", 2
        self.near_daemon = start("--platform", PLATFORM, *peers, *near)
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
