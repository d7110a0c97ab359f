"""Finds the CUDA streams on which the caller may have queued work."""

import sys


def current_streams(devices: list[int]) -> set[tuple[int, int]]:
    """The current streams of the frameworks in use, each as its handle and its GPU.

    `devices` are the GPUs on which this process shares memory. This starts no framework.
    """
    streams = set()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        # What PyTorch's own compiler calls. The public functions take four microseconds more.
        handle, current = torch._C._cuda_getCurrentRawStream, torch._C._cuda_getDevice()
        streams = {(handle(gpu), gpu) for gpu in devices}
        # Work on another GPU may be filling pinned memory. -1 spares an unused one a context.
        if current not in devices:
            streams.add((handle(current), -1))
    if cupy := sys.modules.get("cupy"):
        streams |= {(cupy.cuda.get_current_stream(gpu).ptr, gpu) for gpu in devices}
    return streams
