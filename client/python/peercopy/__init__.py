"""The client of peercopyd, which keeps buffers on GPUs and copies between them."""

import pkgutil

from peercopy._native import (
    VERSION,
    Attachment,
    Buffer,
    Client,
    CopyResult,
    Device,
    Kernel,
    Link,
    Mapping,
    Moved,
    PendingCopy,
    ServerInfo,
    Stored,
    Tenant,
    Topology,
)
from peercopy.batch import BatchPart, blocks, pitched, segments
from peercopy.errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnavailableError,
)

from . import torch

# Stubs that a program generates for the gRPC API are in peercopy.v1, and must stay importable.
__path__ = pkgutil.extend_path(__path__, __name__)
__version__ = VERSION

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "Attachment",
    "BatchPart",
    "Buffer",
    "CancelledError",
    "Client",
    "CopyResult",
    "DataLossError",
    "DeadlineExceededError",
    "Device",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "Kernel",
    "Link",
    "Mapping",
    "Moved",
    "NotFoundError",
    "OutOfRangeError",
    "PendingCopy",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "ServerInfo",
    "Stored",
    "Tenant",
    "Topology",
    "UnavailableError",
    "blocks",
    "pitched",
    "segments",
    "torch",
]
