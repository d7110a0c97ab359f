"""Workers and clients killed at random, under load.

PEERCOPY_KILLS and PEERCOPY_CLIENTS set how many, and PEERCOPY_PLATFORM the back end.
"""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import peercopy
from conftest import MIB, eventually

KILLS = int(os.environ.get("PEERCOPY_KILLS", 25))
CLIENTS = int(os.environ.get("PEERCOPY_CLIENTS", 4))


class Load:
    """One client's random calls on its own names, against a model of their bytes."""

    def __init__(self, endpoint, seed):
        self.random = random.Random(seed)
        self.client = peercopy.Client(endpoint, shared_memory=seed % 3 != 0)
        self.kernels = [device.kernel for device in self.client.topology().devices]
        self.names = [f"{seed}-{index}" for index in range(4)]
        self.counter, self.count = f"count-{seed}", 0
        self.model = {}
        self.stage = self.client.alloc(0, name=f"stage-{seed}", host=True)
        self.acknowledged = self.unknown = 0
        for name in self.names:
            self.put(name, None)

    def place(self):
        return {"on": self.random.choice(self.kernels), "host": self.random.random() < 0.3}

    def size(self):
        return self.random.randrange(1, self.random.choice([300, 99999, 99999, 5 * MIB]))

    def attempt(self, call, changes, in_place=False):
        """`changes` are by name. A call whose outcome is unknown makes all of them or none."""
        try:
            call()
            self.acknowledged += 1
        except peercopy.Error as error:
            assert error.reason == "OUTCOME_UNKNOWN", error
            self.unknown += 1
            now = {name: self.client.get(name) for name in changes}
            if in_place:
                (name, begin, end) = in_place
                old, new = self.model[name], now[name]
                assert (new[:begin], new[end:]) == (old[:begin], old[end:])
            else:
                assert now in (changes, {name: self.model[name] for name in changes})
            changes = now
        self.model |= changes

    def overwrite(self, call, name, offset, data):
        old, end = self.model[name], offset + len(data)
        self.attempt(call, {name: old[:offset] + data + old[end:]}, (name, offset, end))

    def put(self, name, _):
        data = self.random.randbytes(self.size())
        self.attempt(lambda: self.client.put(name, data, **self.place()), {name: data})

    def write(self, name, _):
        offset = self.random.randrange(len(self.model[name]))
        data = self.random.randbytes(self.random.randint(0, len(self.model[name]) - offset))
        self.overwrite(lambda: self.client.write(name, data, offset=offset), name, offset, data)

    def copy(self, name, other):
        data = self.model[other][: len(self.model[name])]
        self.overwrite(lambda: self.client.copy(other, name, size=len(data)), name, 0, data)

    def clone(self, name, other):
        self.attempt(
            lambda: self.client.clone(other, name, **self.place()), {name: self.model[other]}
        )

    def resize(self, name, _):
        size = self.size()
        resized = self.model[name][:size].ljust(size, b"\0")
        self.attempt(lambda: self.client.buffer(name).resize(size), {name: resized})

    def move(self, name, _):
        client, on = self.client, self.random.choice(self.kernels)
        calls = (
            client.trim,
            client.evict,
            client.restore,
            partial(client.migrate, on=on),
            partial(client.sync, host=True, force=True),
        )
        self.attempt(partial(self.random.choice(calls), name), {name: self.model[name]})

    def write_side(self, name, _):
        buffer, data = self.client.buffer(name), self.random.randbytes(1)
        side = buffer.side(self.random.choice(["host", "device"])) if buffer.mirror else buffer
        self.overwrite(lambda: self.client.write(side, data), name, 0, data)

    def swap(self, name, other):
        self.attempt(
            lambda: self.client.swap(name, other),
            {name: self.model[other], other: self.model[name]},
        )

    def assign(self, name, other):
        old, new = self.model[name], self.model[other]
        self.attempt(
            lambda: self.client.assign(other, name, through=self.stage),
            {name: new},
            (name, 0, max(len(old), len(new))),
        )

    def view(self, name, _):
        offset, view = self.random.randrange(len(self.model[name])), f"view-{name}"
        self.attempt(lambda: self.client.create_view(name, name=view, offset=offset, size=1), {})
        while any(buffer.name == view for buffer in self.client.buffers()):
            self.overwrite(lambda: self.client.write(view, b"v"), name, offset, b"v")
            self.attempt(lambda: self.client.free(view), {})

    def publish(self, name, _):
        data = self.random.randbytes(self.size())
        tensors, labels = {"all": np.frombuffer(data, "uint8")}, {"size": str(len(data))}
        self.attempt(lambda: self.client.publish(name, tensors, labels), {name: data})
        assert self.model[name] != data or self.client.labels(name) == labels

    def multiply(self, name, other):
        matrix = np.full((8, 8), self.random.randrange(1, 99), "float32")
        unknown, on = self.unknown, self.kernels[0]
        for factor in name, other:
            self.attempt(
                partial(self.client.put_array, factor, matrix, on=on), {factor: matrix.tobytes()}
            )
        if self.unknown == unknown:
            product = (matrix @ matrix).tobytes()
            self.overwrite(lambda: self.client.multiply(other, other, name), name, 0, product)

    def reshape(self, name, _):
        rows = self.size() // 2 + 1
        reshaped = self.model[name][: 2 * rows].ljust(2 * rows, b"\0")
        self.attempt(lambda: self.client.reshape(name, "int16", [rows]), {name: reshaped})

    def rise(self, *_):
        unknown = self.unknown
        self.attempt(lambda: self.client.raise_counter(self.counter), {})
        before, self.count = self.count, self.client.wait_counter(self.counter, 0)
        assert self.count == before + 1 or (self.unknown > unknown and self.count == before)

    def check(self, name, _):
        assert self.client.get(name) == self.model[name], name

    def run(self, stop):
        steps = self.put, self.write, self.copy, self.clone, self.resize, self.rise, self.check
        steps += self.move, self.move, self.write_side, self.swap, self.assign, self.view
        steps += self.publish, self.multiply, self.reshape
        while not stop.is_set():
            self.random.choice(steps)(*self.random.sample(self.names, 2))
        for name in self.names:
            self.check(name, None)


def under_load(daemon, how, count):
    """Gives how many calls had an unknown outcome."""
    holder = peercopy.Client(daemon.endpoint)
    held = holder.alloc(3 * MIB, host=True)
    memoryview(held)[-4:] = b"held"
    loads = [Load(daemon.endpoint, seed) for seed in range(3)]
    stop, moments = threading.Event(), random.Random(0)
    with ThreadPoolExecutor() as threads:
        running = [threads.submit(load.run, stop) for load in loads]
        try:
            for _ in range(count):
                worker = holder.info().worker_pid
                time.sleep(moments.uniform(0, 0.15))
                daemon.signal(how, worker)
                eventually(lambda old=worker: not os.path.exists(f"/proc/{old}"))
                # Most are killed as they serve, and some as they take over.
                eventually(lambda: not holder.info().failure or moments.random() < 0.02)
                if any(future.done() for future in running):
                    break
        finally:
            stop.set()
        for future in running:
            future.result()
    assert holder.get(held)[-4:] == b"held"
    acknowledged, unknown = sum(x.acknowledged for x in loads), sum(x.unknown for x in loads)
    print(f"{count} x {how.name}: {acknowledged} changes acknowledged, {unknown} unknown")
    assert acknowledged > count
    return unknown


def test_killing_the_worker_loses_no_acknowledged_byte(daemon):
    under_load(daemon, signal.SIGKILL, KILLS)


def test_nor_does_upgrading_it(daemon):
    under_load(daemon, signal.SIGHUP, 10)


CHURN = """
    import os, random
    client = peercopy.Client(shared_memory=os.getpid() % 3 != 0)
    print("connected")
    while True:
        data = random.randbytes(random.randrange(1, 3 << 20))
        name = str(random.randrange(8))
        client.put(name, data, host=random.random() < 0.5)
        if os.getpid() % 3 != 0:
            with client.alloc(3 << 20) as own, client.map(name):
                client.start_copy(name, own, route="auto")
        client.get(name)
"""


def test_killed_clients_leave_memory_and_descriptors_at_baseline(daemon):
    baseline, descriptors = daemon.usage(), daemon.descriptors()
    victims = random.Random(0)
    clients = [daemon.python(CHURN) for _ in range(CLIENTS)]

    def kill(client):
        with client:
            assert client.stdout.readline() == "connected\n"
            time.sleep(victims.uniform(0, 0.05))
            assert client.poll() is None
            client.kill()

    try:
        for _ in range(3 * CLIENTS):
            kill(clients.pop(victims.randrange(CLIENTS)))
            clients.append(daemon.python(CHURN))
        while clients:
            kill(clients.pop())
    finally:
        for client in clients:
            client.kill()
    daemon.run("rm", "--force", *range(8))
    eventually(lambda: daemon.usage() == baseline and daemon.descriptors() <= descriptors)
    print(f"{4 * CLIENTS} clients killed; the heap is {daemon.heap_bytes() // MIB} MiB")
