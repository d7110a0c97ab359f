"""Lets PyTorch allocate from the daemon's memory."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from peercopy import _native


class _ThreadState(threading.local):
    """PyTorch lets only one thread at a time allocate from a pool."""

    def __init__(self) -> None:
        self.pools: dict[tuple[str, int], Any] = {}
        self.client: _native.Client | None = None
        self.entered: set[tuple[str, int]] = set()


_thread = _ThreadState()


@functools.cache
def _default_client() -> _native.Client:
    return _native.Client()


@functools.cache
def _allocator() -> Any:
    import torch

    names = "PeercopyPoolAllocate", "PeercopyPoolFree"
    return torch.cuda.memory.CUDAPluggableAllocator(_native.__file__, *names)


@contextlib.contextmanager
def pool(client: _native.Client | None = None) -> Iterator[None]:
    """Puts the tensors that this thread makes on the current GPU into the daemon's memory.

    They are ordinary tensors, which every copy takes as they are.
    """
    import torch

    client = client or _thread.client or _default_client()
    key = f"{client.tenant}@{client.endpoint}", torch.cuda.current_device()
    if key in _thread.entered:
        yield
        return
    if key not in _thread.pools:
        _thread.pools[key] = torch.cuda.MemPool(_allocator().allocator())
    outer, _thread.client = _thread.client, client
    _thread.entered.add(key)
    _native.set_pool_client(client)
    try:
        with torch.cuda.use_mem_pool(_thread.pools[key]):
            yield
    finally:
        _thread.entered.remove(key)
        _thread.client = outer
        _native.set_pool_client(outer)


def empty_pool() -> None:
    """Gives the daemon back the memory that this thread's pool caches and no tensor uses."""
    import torch

    _thread.pools = {key: _thread.pools[key] for key in _thread.entered}
    torch.cuda.empty_cache()
