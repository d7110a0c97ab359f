"""The API from stock clients with default settings."""

import json
import queue
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from peercopy.v1 import peercopy_pb2 as pb
from peercopy.v1 import peercopy_pb2_grpc

from conftest import MIB, eventually

A, B = {"name": "a"}, {"name": "b"}
DATA = random.Random(2).randbytes(12 * MIB + 5)


class Api:
    """Calls an RPC with its request's fields."""

    def __init__(self, channel):
        self.stub = peercopy_pb2_grpc.PeerCopyServiceStub(channel)

    def __getattr__(self, method):
        request = getattr(pb, method + "Request")
        return lambda **fields: getattr(self.stub, method)(request(**fields), timeout=60)

    def write_stream(self, messages):
        return self.stub.WriteStream(pb.WriteStreamRequest(**fields) for fields in messages)

    def read_all(self, **fields):
        return b"".join(message.data for message in self.ReadStream(**fields))


@pytest.fixture
def api(daemon):
    with grpc.insecure_channel(daemon.endpoint) as channel:
        yield Api(channel)


def failure(call, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    return caught.value.code().name, dict(caught.value.trailing_metadata()).get("peercopy-reason")


def test_several_streams_fill_a_buffer_that_is_then_published(api):
    lease = api.OpenLease()
    draft = api.AllocateBuffer(buffer={"lease_id": next(lease).lease_id}, size=len(DATA)).buffer

    def write_part(start):
        part = DATA[start : start + 4 * MIB]
        first = {"buffer": {"id": draft.id}, "offset": start, "total_size": len(part)}
        rest = [{"data": part[at : at + 999_999]} for at in range(0, len(part), 999_999)]
        return api.write_stream([first, *rest]).bytes

    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(write_part, range(0, len(DATA), 4 * MIB))) == len(DATA)
    api.PublishBuffer(buffer={"id": draft.id}, name="a")
    lease.cancel()
    assert api.read_all(buffer=A) == DATA
    assert api.read_all(buffer=A, offset=5, size=0) == b""


def test_the_advertised_limits_are_the_real_ones(api):
    limits = api.GetServerInfo().info.limits
    api.AllocateBuffer(buffer=A, size=len(DATA))
    api.Write(buffer=A, data=DATA[: limits.max_write_bytes])
    assert api.Read(buffer=A, size=limits.max_read_bytes).data == DATA[: limits.max_read_bytes]
    too_large = ("INVALID_ARGUMENT", "MESSAGE_TOO_LARGE")
    assert failure(api.Write, buffer=A, data=DATA[: limits.max_write_bytes + 1]) == too_large
    assert failure(api.Read, buffer=A, size=limits.max_read_bytes + 1) == too_large


def test_errors_have_a_code_and_a_reason(api):
    api.AllocateBuffer(buffer=A, size=10)
    invalid = ("INVALID_ARGUMENT", "INVALID_REQUEST")
    out_of_range = ("OUT_OF_RANGE", "OUT_OF_RANGE")
    in_place = {"source": A, "destination": A}
    assert failure(api.GetBuffer) == invalid
    assert failure(api.AllocateBuffer, size=1) == invalid
    assert failure(api.AllocateBuffer, buffer={"name": "x", "location": 9}) == invalid
    assert failure(api.Copy, copy={"source": A}) == invalid
    assert failure(api.Copy, copy={**in_place, "route": 9}) == invalid
    assert failure(api.Fill, buffer=A, value=256) == invalid
    assert failure(api.ListBuffers, page_token="?") == invalid
    assert failure(api.write_stream, []) == invalid
    assert failure(api.read_all) == invalid
    assert failure(api.Write, buffer=A, offset=2**64 - 1, data=b"xx") == out_of_range
    assert failure(api.StartCopy, copy={**in_place, "size": 11}) == out_of_range
    assert failure(api.read_all, buffer=A, offset=2**63, size=2**63) == out_of_range
    assert failure(api.GetBuffer, buffer={"name": "x" * MIB}) == ("NOT_FOUND", "BUFFER_NOT_FOUND")
    assert failure(api.WaitOperation, id=1) == ("NOT_FOUND", "OPERATION_NOT_FOUND")
    assert failure(api.Read, lease_id=1) == ("NOT_FOUND", "LEASE_NOT_FOUND")
    assert failure(next, api.OpenLease(hold=B)) == ("NOT_FOUND", "BUFFER_NOT_FOUND")
    assert failure(api.AllocateBuffer, buffer=A) == ("ALREADY_EXISTS", "NAME_TAKEN")
    assert api.Read(buffer=A).data == bytes(10)


def test_a_stream_must_carry_what_it_announces(api):
    api.AllocateBuffer(buffer=A, size=4)
    first = {"buffer": A, "data": b"xy"}
    assert failure(api.write_stream, [{**first, "total_size": 5}])[1] == "OUT_OF_RANGE"
    assert failure(api.write_stream, [{**first, "total_size": 1}])[1] == "INVALID_REQUEST"
    assert api.Read(buffer=A).data == bytes(4)
    assert failure(api.write_stream, [{**first, "total_size": 3}])[1] == "INCOMPLETE_STREAM"


def test_a_request_id_makes_a_retry_safe(api):
    first = api.AllocateBuffer(buffer=A, size=4, request_id="1")
    assert api.AllocateBuffer(buffer=A, size=4, request_id="1") == first
    assert failure(api.AllocateBuffer, buffer=B, request_id="1")[1] == "REQUEST_ID_REUSED"
    api.Write(buffer=A, data=b"abcd")
    shift = {"source": A, "destination": A, "destination_offset": 1, "size": 3}
    assert len({api.StartCopy(copy=shift, request_id="2").operation.id for _ in range(3)}) == 1
    assert api.Read(buffer=A).data == b"aabc"
    # A refusal is not remembered.
    assert failure(api.FreeBuffer, buffer=B, request_id="3")[0] == "NOT_FOUND"
    api.AllocateBuffer(buffer=B)
    for _ in range(2):
        api.FreeBuffer(buffer=B, request_id="3")


def test_operations_are_waited_for_watched_and_cancelled(api):
    api.AllocateBuffer(buffer=A, size=256 * MIB)
    copy = {"source": A, "destination": A, "destination_offset": 1, "size": 255 * MIB}
    ids = [api.StartCopy(copy=copy).operation.id for _ in range(30)]
    assert api.CancelOperation(id=ids[-1]).operation.error.reason == "CANCELLED"
    reports = [message.operation for message in api.WatchOperation(id=ids[-2])]
    assert [report.done for report in reports] == [False] * (len(reports) - 1) + [True]
    assert reports[-1].bytes_done == reports[-1].result.bytes == 255 * MIB
    assert api.WaitOperation(id=ids[0]).operation == api.GetOperation(id=ids[0]).operation


def test_pages_cover_every_buffer_once(api):
    for name in "abcde":
        api.AllocateBuffer(buffer={"name": name})
    pages = [api.ListBuffers(page_size=2)]
    while pages[-1].next_page_token:
        pages.append(api.ListBuffers(page_size=2, page_token=pages[-1].next_page_token))
    assert ["".join(buffer.name for buffer in page.buffers) for page in pages] == ["ab", "cd", "e"]


def test_a_stalled_reader_costs_little_and_is_never_torn(api, daemon):
    api.AllocateBuffer(buffer=A, size=1024 * MIB)
    before = daemon.heap_bytes()
    reader = api.ReadStream(buffer=A)
    next(reader)
    time.sleep(0.5)
    assert daemon.heap_bytes() - before < 64 * MIB
    api.Fill(buffer=A, value=1)
    with pytest.raises(grpc.RpcError, match="while it was being read"):
        for message in reader:
            assert not message.data.strip(b"\0")


def test_stalled_and_broken_writers_block_nobody(api):
    api.AllocateBuffer(buffer=A, size=MIB)
    feeds = [queue.Queue() for _ in range(20)]
    writers = [api.stub.WriteStream.future(iter(feed.get, None)) for feed in feeds]
    for feed in feeds:
        feed.put(pb.WriteStreamRequest(buffer=A, data=b"x", total_size=MIB))
    eventually(lambda: api.Read(buffer=A, size=1).data == b"x")
    api.Write(buffer=A, offset=1, data=DATA[: MIB - 1])
    for writer, feed in zip(writers, feeds, strict=True):
        writer.cancel()
        feed.put(None)
    assert api.Read(buffer=A, offset=1).data == DATA[: MIB - 1]


def test_shutdown_ends_open_streams(api, daemon):
    lease = api.OpenLease()
    next(lease)
    daemon.process.terminate()
    assert daemon.process.wait(timeout=20) == 0
    assert failure(next, lease)[0] in ("CANCELLED", "UNAVAILABLE")


def test_a_vanished_client_loses_its_lease_and_a_chatty_one_keeps_it(start):
    daemon = start("--platform", "host", "--client-timeout", "1.5")
    program = f"""
import grpc, sys
channel = grpc.insecure_channel({daemon.endpoint!r})
lease = channel.unary_stream("/peercopy.v1.PeerCopyService/OpenLease")(b"")
next(lease)
sys.stdin.read()"""
    pings = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    with (
        subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as vanishing,
        grpc.insecure_channel(daemon.endpoint, pings) as channel,
    ):
        chatty = Api(channel).OpenLease()
        try:
            eventually(lambda: daemon.usage()[1] == 2)
            vanishing.send_signal(signal.SIGSTOP)
            eventually(lambda: daemon.usage()[1] == 1)
        finally:
            vanishing.kill()
        assert chatty.is_active()


def test_grpcurl_finds_everything_by_reflection(daemon):
    def call(method, request):
        command = [
            "grpcurl",
            "-plaintext",
            "-d",
            json.dumps(request),
            daemon.endpoint.replace(":", "://"),
            method,
        ]
        return json.loads(subprocess.check_output(command))

    service = "peercopy.v1.PeerCopyService"
    assert call("grpc.health.v1.Health/Check", {"service": service}) == {"status": "SERVING"}
    call(f"{service}/AllocateBuffer", {"buffer": A, "size": 3})
    call(f"{service}/Write", {"buffer": A, "data": "YWJj"})
    copied = call(f"{service}/Copy", {"copy": {"source": A, "new_buffer": {**B, "kernel": "cpu1"}}})
    assert copied["result"]["route"] == "ROUTE_PEER"
    assert daemon.get("b") == b"abc"


def test_a_lingering_lease_outlasts_its_stream_and_fences_writes(api):
    stream = api.OpenLease(linger=True)
    lease = next(stream).lease_id
    draft = {"id": api.AllocateBuffer(buffer={"lease_id": lease}, size=1).buffer.id}
    stream.cancel()
    again = api.OpenLease(resume_lease_id=lease, linger=True)
    assert next(again).lease_id == lease
    write = [{"buffer": draft, "lease_id": lease, "data": b"x"}]
    assert api.write_stream(write).bytes == 1
    api.PublishBuffer(buffer=draft, name="a")
    assert failure(api.write_stream, write) == ("INVALID_ARGUMENT", "INVALID_REQUEST")
    api.CloseLease(lease_id=lease)
    assert failure(api.write_stream, write) == ("NOT_FOUND", "LEASE_NOT_FOUND")
    plain = api.OpenLease()
    assert failure(api.CloseLease, lease_id=next(plain).lease_id)[1] == "LEASE_NOT_FOUND"
