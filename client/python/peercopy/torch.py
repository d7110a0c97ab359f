"""Lets PyTorch allocate from the daemon's memory, and keep models there."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from peercopy import _models, _native
from peercopy.errors import NotFoundError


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


def _chosen(client: _native.Client | None) -> _native.Client:
    return client or _thread.client or _default_client()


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

    client = _chosen(client)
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


def publish(
    name: str,
    source: Any,
    labels: Mapping[str, str] | None = None,
    *,
    on: str | None = None,
    client: _native.Client | None = None,
) -> _native.Buffer:
    """Stores a module's parameters and buffers, or a dict of tensors, as the next generation."""
    return _chosen(client).publish(name, _models.tensors_of(source), labels, on=on).buffer


def attach(
    name: str,
    *,
    expect: Mapping[str, str] | None = None,
    copy: bool = False,
    client: _native.Client | None = None,
) -> dict[str, Any]:
    """Gives a set's tensors. Unless they are a copy, they must not be written."""
    return _models.as_tensors(_chosen(client).attach(name, expect=expect, copy=copy))


def attach_module(
    module: Any,
    name: str,
    *,
    expect: Mapping[str, str] | None = None,
    copy: bool = False,
    client: _native.Client | None = None,
) -> int:
    """Makes a set's tensors the module's own, and gives the set's generation.

    The module may be on the meta device. After an error it is as it was.
    """
    attached = _chosen(client).attach(name, expect=expect, copy=copy)
    _models.install(module, _models.as_tensors(attached), writable=copy)
    return attached.generation


def pull(
    into: Any,
    name: str,
    *,
    after: int = 0,
    expect: Mapping[str, str] | None = None,
    timeout: float | None = None,
    client: _native.Client | None = None,
) -> int:
    """Waits for a generation above `after`, copies it in place, and gives its number.

    `into` is a module or a dict of tensors, which keep their addresses.
    """
    client = _chosen(client)
    client.wait_generation(name, after + 1, timeout=timeout)
    try:
        attached = client.attach(name, expect=expect)
    except NotFoundError as error:
        if error.reason != "DEVICE_NOT_FOUND":
            raise
        # The set is on a GPU that this process does not see.
        attached = client.attach(name, expect=expect, copy=True)
    _models.overwrite(into, _models.as_tensors(attached))
    return attached.generation
