"""Times the calls that need a file, a mirror or a second daemon. Prints the median seconds.

usage: calls.py NAME SIZE
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import peercopy

DAEMON = Path(__file__).parent / "../bin/peercopyd"
BLOCK = 32768


def median(run: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(8):
        prepare()
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def random_bytes(size: int) -> np.ndarray:
    return np.random.default_rng().bit_generator.random_raw(size // 8).view("uint8")


def load(size: int, folder: Path) -> float:
    client = peercopy.Client()
    parts = np.split(random_bytes(size), 256)
    saved = client.publish("saved", {f"{index:03}": part for index, part in enumerate(parts)})
    client.save("saved", folder / "model.safetensors")
    client.alloc(0, name="loaded")
    seconds = median(
        lambda: client.load(folder / "model.safetensors", "loaded"), lambda: client.free("loaded")
    )
    assert client.checksum("loaded") == client.checksum(saved.buffer)
    client.free("saved")
    client.free("loaded")
    return seconds


def restore(size: int, _: Path) -> float:
    client = peercopy.Client()
    buffer = client.put("evicted", random_bytes(size)).buffer
    expected = client.checksum(buffer)

    def evict() -> None:
        client.evict(buffer)
        time.sleep(0.3)

    seconds = median(lambda: client.restore(buffer), evict)
    assert buffer.location == "device" and client.checksum(buffer) == expected
    client.free(buffer)
    return seconds


@contextmanager
def daemon(path: Path, *flags: object) -> Iterator[peercopy.Client]:
    command = DAEMON, "--platform", os.environ.get("PEERCOPY_PLATFORM", "cuda"), "--socket", path
    with subprocess.Popen([str(word) for word in (*command, *flags)]) as process:
        try:
            while not path.exists() and process.poll() is None:
                time.sleep(0.05)
            yield peercopy.Client(f"unix:{path}")
        finally:
            process.terminate()


def tls_flags(folder: Path) -> list[object]:
    """One certificate, which vouches for itself, serves both ends."""
    cert, key = folder / "node.crt", folder / "node.key"
    request = "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=node"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    return ["--tls-cert", cert, "--tls-key", key, "--tls-ca", cert]


def remote(size: int, folder: Path, *, tls: bool, pull: bool, batch: bool) -> float:
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    flags = tls_flags(folder) if tls else []
    admit = ["--operator", "node"] if tls else ["--insecure"]
    with (
        daemon(folder / "far", "--listen", address, *admit, *flags) as far,
        daemon(folder / "near", "--peer", f"far={address}", *flags) as near,
    ):
        sender, receiver = (far, near) if pull else (near, far)
        sender.put("source", random_bytes(size))
        receiver.alloc(size, name="destination")
        ends = ("far:source", "destination") if pull else ("source", "far:destination")
        if batch:
            order = np.random.default_rng().permutation(size // BLOCK)
            seconds = median(lambda: near.copy_batch(peercopy.blocks(*ends, order, order, BLOCK)))
        else:
            seconds = median(lambda: near.copy(*ends))
        assert sender.checksum("source") == receiver.checksum("destination")
        return seconds


def main() -> None:
    name, size = sys.argv[1], int(sys.argv[2])
    # A file there is always in the page cache.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        if name.startswith("remote"):
            ways = {way: way in name for way in ("tls", "pull", "batch")}
            print(remote(size, Path(folder), **ways))
        else:
            print({"load": load, "restore": restore}[name](size, Path(folder)))


if __name__ == "__main__":
    main()
