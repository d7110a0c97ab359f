"""Uses the API with nothing but grpcio and generated stubs. Prints b'hello' ROUTE_STAGED.

pip install grpcio grpcio-tools
python -m grpc_tools.protoc -I proto --python_out=. --grpc_python_out=. proto/peercopy/v1/*.proto
PYTHONPATH=. PEERCOPY_ENDPOINT=unix:PATH python examples/stock_grpc.py
"""

import os

import grpc
from peercopy.v1 import peercopy_pb2 as api
from peercopy.v1 import peercopy_pb2_grpc, resources_pb2

with grpc.insecure_channel(os.environ["PEERCOPY_ENDPOINT"]) as channel:
    daemon = peercopy_pb2_grpc.PeerCopyServiceStub(channel)
    first, second = {"name": "first"}, {"name": "second"}
    daemon.AllocateBuffer(api.AllocateBufferRequest(buffer=first, size=5))
    daemon.Write(api.WriteRequest(buffer=first, data=b"hello"))
    copy = {"source": first, "new_buffer": second, "route": "ROUTE_DEMAND_STAGED"}
    result = daemon.Copy(api.CopyRequest(copy=copy)).result
    print(daemon.Read(api.ReadRequest(buffer=second)).data, resources_pb2.Route.Name(result.route))
    for buffer in first, second:
        daemon.FreeBuffer(api.FreeBufferRequest(buffer=buffer))
