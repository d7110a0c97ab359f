"""Prints the median seconds of one measurement that needs Python or another program.

usage: alternatives.py NAME SIZE, for compare.py
"""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from compare import MIB, NOT_INSTALLED


def median_seconds(run: Callable[[], object]) -> float:
    run()
    times: list[float] = []
    enough = time.perf_counter() + 0.5
    while len(times) < 3 or time.perf_counter() < enough:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def random_tensor(size: int) -> Any:
    import torch

    return torch.randint(256, (size,), dtype=torch.uint8, device="cuda")


def python_copy(size: int) -> float:
    import torch

    import peercopy

    client = peercopy.Client()
    with peercopy.torch.pool(client):
        source, destination = random_tensor(size), random_tensor(size)
    stream = torch.cuda.current_stream().cuda_stream
    seconds = median_seconds(lambda: client.copy(source, destination, stream=stream))
    assert torch.equal(source, destination)
    return seconds


def torch_staged(size: int) -> float:
    import torch

    source = random_tensor(size)
    return median_seconds(lambda: (source.cpu().cuda(), torch.cuda.synchronize()))


def load_safetensors(size: int) -> float:
    import torch
    from safetensors.torch import load_file, save_file

    # Like `peercopy bench`, a file that is always in the page cache.
    path = f"/dev/shm/peercopy-{os.getpid()}.safetensors"
    layer = min(size, 128 * MIB)
    try:
        save_file({str(index): random_tensor(layer) for index in range(size // layer)}, path)
        return median_seconds(lambda: (load_file(path, device="cuda"), torch.cuda.synchronize()))
    finally:
        os.unlink(path)


def ucx(size: int, iterations: int, *test: str, ipc_get: str = "on") -> list[float]:
    """The columns of ucx_perftest's last line, between GPU memory of two processes."""
    if shutil.which("ucx_perftest") is None:
        raise ImportError("ucx_perftest")
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = ["ucx_perftest", "-p", str(free.getsockname()[1])]
    env = os.environ | {"UCX_NET_DEVICES": "lo", "UCX_CUDA_IPC_ENABLE_GET_ZCOPY": ipc_get}
    flags = [
        "-m",
        "cuda",
        "-s",
        str(size),
        "-n",
        str(iterations),
        "-w",
        str(iterations // 5),
        "-f",
        "-v",
        *test,
    ]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(100):
                time.sleep(0.1)
                client = subprocess.run(
                    [*command, "127.0.0.1", *flags], env=env, capture_output=True
                )
                if client.returncode == 0:
                    return [float(cell) for cell in client.stdout.splitlines()[-1].split(b",")]
            raise SystemExit(client.stdout + client.stderr)
        finally:
            server.kill()


def ucx_get(size: int, ipc_get: str) -> float:
    iterations = 20_000 if size <= MIB else 50
    return ucx(size, iterations, "-t", "ucp_get", "-O", "1", ipc_get=ipc_get)[1] / 1e6


def ucx_put_rate(size: int) -> float:
    return 1 / ucx(size, 100_000, "-t", "ucp_put_bw")[-1]


def arrow_flight(size: int, *, writes: bool) -> float:
    """The better of two sizes of batch."""
    import flight

    times = []
    for batch_size in MIB, 4 * MIB:
        with flight.transfer(size, batch_size, writes=writes) as run:
            times.append(median_seconds(run))
    return min(times)


def nixl(size: int, count: int) -> float:
    """For each block."""
    import nixl_reads

    with nixl_reads.scattered(size, count) as read:
        return median_seconds(read) / count


def python_data(size: int, *, writes: bool) -> float:
    import numpy

    import peercopy

    client = peercopy.Client()
    data = numpy.resize(numpy.frombuffer(os.urandom(min(size, 9_999_991)), numpy.uint8), size)
    into = numpy.zeros_like(data)
    with client.alloc(size) as buffer:
        write, read = partial(client.write, buffer, data), partial(client.read, buffer, into)
        write()
        seconds = median_seconds(write if writes else read)
        read()
    assert numpy.array_equal(data, into)
    return seconds


MEASUREMENTS: dict[str, Callable[[int], float]] = {
    "python-copy": python_copy,
    "python-write": lambda size: python_data(size, writes=True),
    "python-read": lambda size: python_data(size, writes=False),
    "nixl-one": lambda size: nixl(size, 1),
    "nixl-scatter": lambda size: nixl(size, 16384),
    "torch-staged": torch_staged,
    "safetensors": load_safetensors,
    # By default, UCX reads by CUDA IPC only over NVLink.
    "ucx-get": lambda size: ucx_get(size, "auto"),
    "ucx-ipc-get": lambda size: ucx_get(size, "on"),
    "ucx-put": ucx_put_rate,
    "flight-write": lambda size: arrow_flight(size, writes=True),
    "flight-read": lambda size: arrow_flight(size, writes=False),
}

if __name__ == "__main__":
    try:
        print(MEASUREMENTS[sys.argv[1]](int(sys.argv[2])))
    except ImportError:
        sys.exit(NOT_INSTALLED)
