"""NIXL reading another process's GPU memory, set up as vLLM does: descriptors prepared once."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any


def open_agent(name: str, block: int, blocks: int) -> tuple[Any, Any]:
    """An agent, and its registered memory: the same random bytes in every process."""
    os.environ |= {"UCX_NET_DEVICES": "lo", "UCX_CUDA_IPC_ENABLE_GET_ZCOPY": "on"}
    os.environ["NIXL_LOG_LEVEL"] = "ERROR"
    import torch
    from nixl_cu13 import nixl_agent

    torch.manual_seed(0)
    memory = torch.randint(256, (blocks, block), dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    agent = nixl_agent(name)
    agent.register_memory(memory)
    return agent, memory


def serve(pipe: Connection, block: int, blocks: int) -> None:
    agent, memory = open_agent("owner", block, blocks)
    pipe.send((agent.get_agent_metadata(), memory.data_ptr()))
    pipe.recv()


@contextmanager
def scattered(block: int, count: int) -> Iterator[Callable[[], None]]:
    """Gives a function that reads `count` blocks, none adjacent, in a fresh order."""
    import numpy

    agent, memory = open_agent("reader", block, 2 * count)
    spawn = multiprocessing.get_context("spawn")
    pipe, other_end = spawn.Pipe()
    owner = spawn.Process(target=serve, args=(other_end, block, 2 * count), daemon=True)
    owner.start()
    other_end.close()
    metadata, remote = pipe.recv()
    agent.add_remote_agent(metadata)
    there, here = (
        agent.prep_xfer_dlist(
            name, [(base + 2 * i * block, block, 0) for i in range(count)], "VRAM"
        )
        for name, base in (("owner", remote), ("NIXL_INIT_AGENT", memory.data_ptr() + block))
    )
    orders = [numpy.random.permutation(count).astype(numpy.int32) for _ in range(8)]

    def read() -> None:
        orders.append(orders.pop(0))
        handle = agent.make_prepped_xfer("READ", here, orders[0], there, orders[1])
        state = agent.transfer(handle)
        while state == "PROC":
            state = agent.check_xfer_state(handle)
        assert state == "DONE"
        agent.release_xfer_handle(handle)

    yield read
    assert (memory[2 * orders[0] + 1] == memory[2 * orders[1]]).all()
    pipe.send("done")
    owner.join()
