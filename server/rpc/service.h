#ifndef PEERCOPY_SERVER_RPC_SERVICE_H_
#define PEERCOPY_SERVER_RPC_SERVICE_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "lib/ops/engine.h"
#include "lib/ops/verbs.h"
#include "lib/wire/transport.h"
#include "peercopy/v1/peercopy.grpc.pb.h"
#include "server/options.h"
#include "server/remote/grpc_courier.h"
#include "server/rpc/lingering_leases.h"
#include "server/rpc/operations.h"
#include "server/rpc/payloads.h"
#include "server/rpc/request_log.h"
#include "server/rpc/unary_call.h"

// Those with one request. The first kind has one response too.
// clang-format off
#define PEERCOPY_TENANT_RPCS(UNARY, DOWNSTREAM) \
  UNARY(GetTopology) \
  UNARY(CreateKernel) \
  UNARY(ListKernels) \
  UNARY(DestroyKernel) \
  UNARY(AllocateBuffer) \
  UNARY(GetBuffer) \
  UNARY(ListBuffers) \
  UNARY(ResizeBuffer) \
  UNARY(TrimBuffer) \
  UNARY(ReshapeBuffer) \
  UNARY(CreateView) \
  UNARY(SwapBuffers) \
  UNARY(MigrateBuffer) \
  UNARY(SyncBuffer) \
  UNARY(EvictBuffer) \
  UNARY(SetTensors) \
  UNARY(ListTensors) \
  UNARY(Multiply) \
  UNARY(PublishBuffer) \
  UNARY(FreeBuffer) \
  UNARY(Write) \
  UNARY(Read) \
  UNARY(Fill) \
  UNARY(Checksum) \
  UNARY(Copy) \
  UNARY(CopyBatch) \
  UNARY(Broadcast) \
  UNARY(StartCopy) \
  UNARY(GetOperation) \
  UNARY(WaitOperation) \
  UNARY(CancelOperation) \
  UNARY(RaiseCounter) \
  UNARY(ListCounters) \
  UNARY(RemoveCounter) \
  UNARY(Wait) \
  UNARY(CloseLease) \
  DOWNSTREAM(ReadStream) \
  DOWNSTREAM(WatchOperation) \
  DOWNSTREAM(OpenLease)
// clang-format on

namespace peercopy {

using CallContext = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

// Room for every lease, wait and pending operation to be a call.
inline constexpr uint64_t kMaxCalls = 1 << 17;
// With the longest names, a full page still fits a stock client's 4 MiB.
inline constexpr uint64_t kMaxPageSize = 4096;

inline Reactor* Answer(CallContext* context, const absl::Status& status = {}) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(wire::ToGrpc(status, *context));
  return reactor;
}

// Turns each of one tenant's RPCs into a verb or a look at the catalog. No
// handler blocks.
class Service {
 public:
  // Half as much data may wait to be written as to be sent, which leaves gRPC
  // room for other calls.
  Service(Engine& engine, const ServerOptions& options)
      : engine_(engine),
        options_(options),
        requests_(options.tenant_message_bytes() / 2),
        replies_{Budget(options.tenant_message_bytes()),
                 std::make_shared<ReplyPool>(engine.account()),
                 engine.fabric().cpu_executor()},
        request_log_(engine.journal()),
        operations_(engine),
        lingering_(engine, options.client_timeout),
        courier_(engine, options, requests_, replies_) {}

  ServerInfo Info() const;
  GrpcCourier& courier() { return courier_; }

#define PEERCOPY_UNARY(Method)                                              \
  Reactor* Method(CallContext* context, const v1::Method##Request* request, \
                  v1::Method##Response* response);
#define PEERCOPY_DOWNSTREAM(Method)                       \
  grpc::ServerWriteReactor<v1::Method##Response>* Method( \
      CallContext* context, const v1::Method##Request* request);
  PEERCOPY_TENANT_RPCS(PEERCOPY_UNARY, PEERCOPY_DOWNSTREAM)
#undef PEERCOPY_UNARY
#undef PEERCOPY_DOWNSTREAM

  grpc::ServerReadReactor<v1::WriteStreamRequest>* WriteStream(
      CallContext* context, v1::WriteStreamResponse* response);

 private:
  // Answers with the verb that `make_verb` builds from the callback it is
  // given. `store` puts the verb's result into the response.
  template <typename Result, typename Request, typename MakeVerb,
            typename Store>
  Reactor* Serve(CallContext* context, const Request* request,
                 google::protobuf::Message* response, MakeVerb make_verb,
                 Store store) {
    auto* call = new UnaryCall(engine_, *context, *response);
    if constexpr (requires { request->request_id(); }) {
      if (!call->IsFirstRun(request_log_, request->request_id(), *request)) {
        return call;
      }
    }
    call->Run(make_verb(call->Replying<Result>(std::move(store))));
    return call;
  }

  // The operator is shown what the whole daemon uses.
  Budget& Shown(Budget& own) const {
    return engine_.account().name() == kOperator ? own.whole() : own;
  }

  Engine& engine_;
  const ServerOptions& options_;
  Budget requests_;
  Replies replies_;
  RequestLog request_log_;
  OperationTable operations_;
  LingeringLeases lingering_;
  GrpcCourier courier_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_SERVICE_H_
