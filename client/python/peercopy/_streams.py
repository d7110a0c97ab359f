"""Finds the CUDA streams on which the caller may have queued work."""

import sys


def current_streams(devices: list[int]) -> set[tuple[int, int]]:
    """The current streams of the frameworks in use, each as its handle and its GPU.

    `devices` are the GPUs on which this process shares memory. This starts no framework.
    """
    streams = set()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        streams |= {(torch.cuda.current_stream(gpu).cuda_stream, gpu) for gpu in devices}
        # Work on another GPU may be filling pinned memory. -1 spares an unused one a context.
        if torch.cuda.current_device() not in devices:
            streams.add((torch.cuda.current_stream().cuda_stream, -1))
    if cupy := sys.modules.get("cupy"):
        streams |= {(cupy.cuda.get_current_stream(gpu).ptr, gpu) for gpu in devices}
    return streams
