"""Arrow Flight over eight connections. Neither end keeps what it gets."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import pyarrow
from pyarrow import flight

STREAMS = 8


def make_batch(size: int) -> Any:
    column = pyarrow.Array.from_buffers(
        pyarrow.uint8(), size, [None, pyarrow.py_buffer(os.urandom(size))]
    )
    return pyarrow.record_batch([column], names=["bytes"])


class Server(flight.FlightServerBase):  # type: ignore[misc]
    table: Any

    def do_put(self, _context: Any, _descriptor: Any, reader: Any, _writer: Any) -> None:
        for _ in reader:
            pass

    def do_get(self, _context: Any, _ticket: Any) -> Any:
        return flight.RecordBatchStream(self.table)


def share_of_one_stream(size: int, batch_size: int) -> Any:
    return pyarrow.Table.from_batches([make_batch(batch_size)] * (size // STREAMS // batch_size))


def serve(location: str, size: int, batch_size: int) -> None:
    Server.table = share_of_one_stream(size, batch_size)
    Server(location).serve()


@contextmanager
def transfer(size: int, batch_size: int, *, writes: bool) -> Iterator[Callable[[], object]]:
    """Gives a function that moves `size` bytes to or from a server in another process."""
    table = share_of_one_stream(size, batch_size)

    def write(client: Any) -> None:
        writer, _ = client.do_put(flight.FlightDescriptor.for_path("bytes"), table.schema)
        with writer:
            writer.write_table(table)

    def read(client: Any) -> None:
        assert sum(chunk.data.nbytes for chunk in client.do_get(flight.Ticket(b""))) == table.nbytes

    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ThreadPoolExecutor(STREAMS) as threads:
        location = f"grpc+unix://{folder}/flight"
        server = multiprocessing.get_context("spawn").Process(
            target=serve, args=(location, size, batch_size)
        )
        server.start()
        try:
            while not os.path.exists(f"{folder}/flight"):
                server.join(0.05)
                assert server.is_alive()
            clients = [flight.connect(location) for _ in range(STREAMS)]
            yield lambda: list(threads.map(write if writes else read, clients))
        finally:
            server.kill()
