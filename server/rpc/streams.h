// The streaming calls that move data or hold a lease. Each deletes itself.

#ifndef PEERCOPY_SERVER_RPC_STREAMS_H_
#define PEERCOPY_SERVER_RPC_STREAMS_H_

#include "grpcpp/support/server_callback.h"
#include "lib/memory/budget.h"
#include "lib/ops/engine.h"
#include "peercopy/v1/peercopy.pb.h"
#include "server/rpc/lingering_leases.h"
#include "server/rpc/payloads.h"

namespace peercopy {

grpc::ServerReadReactor<v1::WriteStreamRequest>* ServeWriteStream(
    Engine& engine, Budget& requests, grpc::CallbackServerContext& context,
    v1::WriteStreamResponse& response);

grpc::ServerWriteReactor<v1::ReadStreamResponse>* ServeReadStream(
    Engine& engine, Replies& replies, grpc::CallbackServerContext& context,
    const v1::ReadStreamRequest& request);

grpc::ServerWriteReactor<v1::OpenLeaseResponse>* ServeLease(
    Engine& engine, LingeringLeases& lingering,
    grpc::CallbackServerContext& context, const v1::OpenLeaseRequest& request);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_STREAMS_H_
