"""The parts of a batch, for Client.copy_batch().

A source or destination is anything that Client.copy() takes. Offsets, sizes and block numbers are
arrays of integers on the CPU, or lists.
"""

from typing import Any, NamedTuple


class Places(NamedTuple):
    """One end of a part. Segment i starts at offset + indices[i] * stride, or i * stride."""

    buffer: Any
    offset: int
    stride: int
    indices: Any


class BatchPart(NamedTuple):
    """Segments from one buffer to another. `sizes` is one number or one for each."""

    source: Places
    destination: Places
    sizes: Any
    rows: int = 0


def segments(
    source: Any, destination: Any, source_offsets: Any, destination_offsets: Any, sizes: Any
) -> BatchPart:
    """Segments at any offsets."""
    return BatchPart(
        Places(source, 0, 1, source_offsets), Places(destination, 0, 1, destination_offsets), sizes
    )


def blocks(
    source: Any, destination: Any, source_blocks: Any, destination_blocks: Any, block_size: int
) -> BatchPart:
    """Blocks by their numbers. None at one end means blocks 0, 1, 2 and so on."""
    if source_blocks is None and destination_blocks is None:
        raise TypeError("blocks() needs block numbers for at least one end")
    return BatchPart(
        Places(source, 0, block_size, source_blocks),
        Places(destination, 0, block_size, destination_blocks),
        block_size,
    )


def pitched(
    source: Any,
    destination: Any,
    *,
    width: int,
    rows: int,
    source_pitch: int | None = None,
    destination_pitch: int | None = None,
    source_offset: int = 0,
    destination_offset: int = 0,
) -> BatchPart:
    """Rows of `width` bytes. A pitch is the bytes from one row to the next, by default `width`."""

    def places(buffer: Any, offset: int, pitch: int | None) -> Places:
        return Places(buffer, offset, width if pitch is None else pitch, None)

    return BatchPart(
        places(source, source_offset, source_pitch),
        places(destination, destination_offset, destination_pitch),
        width,
        rows,
    )
