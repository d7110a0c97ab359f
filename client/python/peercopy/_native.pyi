import os
from collections.abc import Mapping as _Map
from collections.abc import Sequence
from typing import Any, Literal, Self

from peercopy.batch import BatchPart

VERSION: str

type _Ref = str | Buffer
# A contiguous tensor, array or bytes-like object.
type _Array = Any
type _End = _Ref | Mapping | _Array
# A PyTorch or CuPy stream or a handle; None for the current streams; False for none.
type _Stream = Any
type _Timeout = float | None
type _Demand = Literal["auto", "direct", "staged"]
type _Path = str | os.PathLike[str]

class Device:
    uuid: str
    name: str
    kernel: str
    pci_bus_id: str
    numa_node: int
    memory_bytes: int
    allocated_bytes: int

class Link:
    source_uuid: str
    destination_uuid: str
    state: Literal["verified", "unavailable", "disabled", "failed"]
    reason: str

class Topology:
    devices: list[Device]
    links: list[Link]

class Kernel:
    name: str
    device_uuid: str
    dedicated: bool
    buffer_count: int
    buffer_bytes: int

class Tenant:
    name: str
    configured: bool
    buffer_count: int
    device_bytes: int
    host_bytes: int
    pending_operations: int

class ServerInfo:
    version: str
    platform: str
    platform_detail: str
    failure: str
    worker_pid: int
    worker_restarts: int
    tenant: str
    buffer_count: int
    mapping_count: int
    lease_count: int
    pending_operations: int
    host_bytes: int
    host_budget_bytes: int
    staging_bytes: int

class _Shared:
    size: int
    generation: int
    def view(
        self, dtype: Any = "uint8", shape: Sequence[int] | None = None, *, offset: int = 0
    ) -> Mapping: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

class Mapping(_Shared):
    """A buffer's memory in this process. Arrays made from it keep it mapped."""

    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writable: bool
    cuda_device: int | None

class Buffer(_Shared):
    """One buffer. Using it as an array maps it writable. Closing frees it if it has no name."""

    id: int
    name: str
    kernel: str
    device_uuid: str
    location: Literal["device", "host"]
    capacity: int
    mirror: Literal["device-unallocated", "host-newer", "device-newer", "in-sync"] | None
    dtype: str | None
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None
    tensor_count: int | None
    base_id: int
    base_offset: int
    def side(self, location: Literal["device", "host"]) -> Buffer: ...
    def map(self, *, writable: bool = False, timeout: _Timeout = None) -> Mapping: ...
    def resize(self, size: int, *, timeout: _Timeout = None) -> None: ...
    def publish(
        self,
        name: str,
        *,
        if_generation: int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> None: ...

class CopyResult:
    route: Literal["local", "peer", "staged", "host", "remote"]
    reason: str
    bytes: int
    seconds: float
    counter_value: int
    buffer: Buffer | None

class PendingCopy:
    def done(self) -> bool: ...
    def wait(self, timeout: _Timeout = None) -> CopyResult: ...
    def cancel(self, timeout: _Timeout = None) -> CopyResult: ...

class Moved:
    bytes: int
    transport: Literal["shared-memory", "grpc"]
    reason: str

class Stored(Moved):
    buffer: Buffer

class Attachment:
    """One generation of a set of tensors, mapped into this process."""

    tensors: dict[str, Mapping]
    labels: dict[str, str]
    generation: int

class Client:
    """A connection to the daemon, for any number of threads."""

    endpoint: str
    tenant: str
    def __init__(
        self,
        endpoint: str | None = None,
        *,
        threads: int = 0,
        shared_memory: bool = True,
        tenant: str | None = None,
        tls_cert: _Path | None = None,
        tls_key: _Path | None = None,
        tls_ca: _Path | None = None,
    ) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def info(self, *, timeout: _Timeout = None) -> ServerInfo: ...
    def topology(self, *, timeout: _Timeout = None) -> Topology: ...
    def tenants(self, *, timeout: _Timeout = None) -> list[Tenant]: ...
    def kernels(self, *, timeout: _Timeout = None) -> list[Kernel]: ...
    def create_kernel(
        self, name: str, device: str = "", *, dedicated: bool = False, timeout: _Timeout = None
    ) -> Kernel: ...
    def destroy_kernel(
        self, name: str, *, force: bool = False, timeout: _Timeout = None
    ) -> None: ...
    def alloc(
        self,
        size: int | None = None,
        *,
        name: str | None = None,
        on: str | None = None,
        host: bool | None = None,
        mirrored: bool = False,
        dtype: Any = None,
        shape: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        column_major: bool = False,
        timeout: _Timeout = None,
    ) -> Buffer: ...
    def buffers(self, *, on: str | None = None, timeout: _Timeout = None) -> list[Buffer]: ...
    def buffer(self, buffer: _Ref, *, timeout: _Timeout = None) -> Buffer: ...
    def free(self, buffer: _Ref, *, timeout: _Timeout = None) -> None: ...
    def map(self, buffer: _Ref, *, writable: bool = False, timeout: _Timeout = None) -> Mapping: ...
    def lend(self, tensor: _Array, *, timeout: _Timeout = None) -> Buffer: ...
    def copy(
        self,
        source: _End,
        destination: _End,
        *,
        source_offset: int = 0,
        destination_offset: int = 0,
        size: int | None = None,
        through: _Ref | None = None,
        route: _Demand = "auto",
        raise_counter: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> CopyResult: ...
    def start_copy(
        self,
        source: _End,
        destination: _End,
        *,
        source_offset: int = 0,
        destination_offset: int = 0,
        size: int | None = None,
        through: _Ref | None = None,
        route: _Demand = "auto",
        raise_counter: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> PendingCopy: ...
    def copy_batch(
        self,
        parts: BatchPart | Sequence[BatchPart],
        *,
        route: _Demand = "auto",
        raise_counter: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> CopyResult: ...
    def start_batch(
        self,
        parts: BatchPart | Sequence[BatchPart],
        *,
        route: _Demand = "auto",
        raise_counter: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> PendingCopy: ...
    def broadcast(
        self,
        source: _End,
        targets: Sequence[_End | tuple[str, str | None]],
        *,
        route: _Demand = "auto",
        raise_counter: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> list[CopyResult]: ...
    def clone(
        self,
        source: _End,
        name: str,
        *,
        on: str | None = None,
        host: bool | None = None,
        mirrored: bool = False,
        through: _Ref | None = None,
        route: _Demand = "auto",
        raise_counter: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> CopyResult: ...
    def put(
        self,
        name: str,
        data: _Array,
        *,
        on: str | None = None,
        host: bool | None = None,
        mirrored: bool = False,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> Stored: ...
    def put_file(
        self,
        name: str,
        path: _Path,
        *,
        on: str | None = None,
        host: bool | None = None,
        mirrored: bool = False,
        timeout: _Timeout = None,
    ) -> Stored: ...
    def write(
        self,
        buffer: _Ref,
        data: _Array,
        *,
        offset: int = 0,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> Moved: ...
    def read(
        self,
        buffer: _Ref,
        into: _Array,
        *,
        offset: int = 0,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> Moved: ...
    def get(
        self,
        buffer: _Ref,
        *,
        offset: int = 0,
        size: int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> bytes: ...
    def get_file(
        self,
        buffer: _Ref,
        path: _Path,
        *,
        offset: int = 0,
        size: int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> Moved: ...
    def fill(
        self,
        buffer: _Ref,
        value: int,
        *,
        offset: int = 0,
        size: int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> int: ...
    def checksum(
        self,
        buffer: _Ref,
        *,
        offset: int = 0,
        size: int | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> int: ...
    def assign(
        self,
        source: _End,
        destination: _Ref,
        *,
        through: _Ref | None = None,
        route: _Demand = "auto",
        raise_counter: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> CopyResult: ...
    def trim(self, buffer: _Ref, *, timeout: _Timeout = None) -> Buffer: ...
    def reshape(
        self,
        buffer: _Ref,
        dtype: Any,
        shape: Sequence[int],
        *,
        strides: Sequence[int] | None = None,
        column_major: bool = False,
        timeout: _Timeout = None,
    ) -> Buffer: ...
    def create_view(
        self,
        base: _Ref,
        *,
        name: str | None = None,
        offset: int = 0,
        size: int | None = None,
        dtype: Any = None,
        shape: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        column_major: bool = False,
        tensor: str | None = None,
        timeout: _Timeout = None,
    ) -> Buffer: ...
    def swap(self, first: _Ref, second: _Ref, *, timeout: _Timeout = None) -> None: ...
    def migrate(
        self,
        buffer: _Ref,
        *,
        on: str | None = None,
        host: bool | None = None,
        route: _Demand = "auto",
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> CopyResult: ...
    def sync(
        self,
        buffer: _Ref,
        *,
        host: bool = False,
        force: bool = False,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> CopyResult: ...
    def evict(
        self,
        buffer: _Ref,
        *,
        discard: bool = False,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> CopyResult: ...
    def restore(
        self, buffer: _Ref, *, stream: _Stream = None, timeout: _Timeout = None
    ) -> CopyResult: ...
    def multiply(
        self,
        a: _Ref,
        b: _Ref,
        c: _Ref,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
        transpose_a: bool = False,
        transpose_b: bool = False,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> float: ...
    def put_array(
        self,
        name: str,
        array: _Array,
        *,
        dtype: Any = None,
        on: str | None = None,
        host: bool | None = None,
        mirrored: bool = False,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> Stored: ...
    def write_array(
        self, buffer: _Ref, array: _Array, *, stream: _Stream = None, timeout: _Timeout = None
    ) -> Moved: ...
    def read_array(
        self, buffer: _Ref, into: _Array, *, stream: _Stream = None, timeout: _Timeout = None
    ) -> Moved: ...
    def get_array(
        self, buffer: _Ref, *, dtype: Any = None, stream: _Stream = None, timeout: _Timeout = None
    ) -> Any: ...
    def publish(
        self,
        name: str,
        tensors: _Map[str, _Array],
        labels: _Map[str, str] | None = None,
        *,
        on: str | None = None,
        host: bool | None = None,
        mirrored: bool = False,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> Stored: ...
    def attach(
        self,
        buffer: _Ref,
        *,
        expect: _Map[str, str] | None = None,
        copy: bool = False,
        timeout: _Timeout = None,
    ) -> Attachment: ...
    def labels(self, buffer: _Ref, *, timeout: _Timeout = None) -> dict[str, str]: ...
    def load(
        self,
        path: _Path,
        name: str,
        *,
        dtype: Any = None,
        on: str | None = None,
        host: bool | None = None,
        mirrored: bool = False,
        timeout: _Timeout = None,
    ) -> Stored: ...
    def save(
        self,
        buffer: _Ref,
        path: _Path,
        *,
        tensor: str | None = None,
        stream: _Stream = None,
        timeout: _Timeout = None,
    ) -> Moved: ...
    def counters(self, *, timeout: _Timeout = None) -> dict[str, int]: ...
    def raise_counter(
        self, name: str, *, stream: _Stream = None, timeout: _Timeout = None
    ) -> int: ...
    def remove_counter(self, name: str, *, timeout: _Timeout = None) -> None: ...
    def wait_counter(
        self, name: str, at_least: int | None = None, *, timeout: _Timeout = None
    ) -> int: ...
    def wait_generation(
        self, name: str, at_least: int | None = None, *, timeout: _Timeout = None
    ) -> int: ...

def set_pool_client(client: Client | None) -> None: ...
