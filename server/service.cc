#include "server/service.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/convert.h"
#include "lib/wire/transport.h"
#include "server/payloads.h"
#include "server/streams.h"
#include "server/unary_call.h"

namespace peercopy {
namespace {

using CallContext = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;
using wire::FromProto;
using wire::ToProto;

// With the longest names, a full page still fits a stock client's 4 MiB.
constexpr uint64_t kMaxPageSize = 4096;

Reactor* Answer(CallContext* context, const absl::Status& status = {}) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(wire::ToGrpc(status, *context));
  return reactor;
}

// Ways to put a verb's result into its response.
constexpr auto kNothing = [](const auto& /*result*/) {};
auto IntoBuffer(auto* response) {
  return [response](const BufferInfo& buffer) {
    ToProto(buffer, response->mutable_buffer());
  };
}
auto IntoBytes(auto* response) {
  return [response](uint64_t bytes) { response->set_bytes(bytes); };
}

auto IntoValue(auto* response) {
  return [response](uint64_t value) { response->set_value(value); };
}

auto IntoResult(auto* response) {
  return [response](const CopyResult& result) {
    ToProto(result, response->mutable_result());
  };
}

absl::StatusOr<VerbPtr> CopyFromMessage(const v1::CopySpec& message,
                                        Done<CopyResult> done) {
  ASSIGN_OR_RETURN(CopySpec spec, FromProto(message));
  return verbs::Copy(std::move(spec), std::move(done));
}

absl::Status ListPage(const Engine& engine,
                      const v1::ListBuffersRequest& request,
                      v1::ListBuffersResponse& response) {
  Id after = 0;
  if (!request.page_token().empty() &&
      !absl::SimpleAtoi(request.page_token(), &after)) {
    return Error(Reason::kInvalidRequest, "%s is not a page token",
                 Quote(request.page_token()));
  }
  const uint64_t size =
      request.page_size() == 0
          ? kMaxPageSize
          : std::min<uint64_t>(request.page_size(), kMaxPageSize);
  ASSIGN_OR_RETURN(
      std::vector<BufferInfo> page,
      engine.Inspect([&](const Catalog& catalog)
                         -> absl::StatusOr<std::vector<BufferInfo>> {
        const KernelRecord* kernel = nullptr;
        if (!request.kernel().empty()) {
          ASSIGN_OR_RETURN(kernel, catalog.FindKernel(request.kernel()));
        }
        return catalog.ListBuffers(after, size + 1, kernel);
      }));
  if (page.size() > size) {
    page.pop_back();
    response.set_next_page_token(absl::StrCat(page.back().id));
  }
  for (const BufferInfo& buffer : page) ToProto(buffer, response.add_buffers());
  return absl::OkStatus();
}

}  // namespace

template <typename Result, typename Request, typename MakeVerb, typename Store>
Reactor* Service::Serve(CallContext* context, const Request* request,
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

Reactor* Service::GetServerInfo(CallContext* context,
                                const v1::GetServerInfoRequest* /*request*/,
                                v1::GetServerInfoResponse* response) {
  Fabric& fabric = engine_.fabric();
  ServerInfo info{.version = std::string(kVersion),
                  .platform = fabric.platform().name,
                  .platform_detail = fabric.platform().detail,
                  .failure = std::string(fabric.health().status().message()),
                  .pending_operations = engine_.pending_operations(),
                  .host_bytes = fabric.host_budget().used(),
                  .host_budget_bytes = fabric.host_budget().limit(),
                  .staging_bytes = fabric.staging_bytes(),
                  .limits = {.max_write_bytes = wire::kMaxWriteBytes,
                             .max_read_bytes = wire::kMaxReadBytes,
                             .max_name_bytes = kMaxNameBytes,
                             .max_buffers = kMaxBuffers,
                             .max_kernels = kMaxKernels,
                             .max_dedicated_kernels = kMaxDedicatedKernels,
                             .max_leases = kMaxLeases,
                             .max_pending_operations = kMaxPendingOperations,
                             .max_page_size = kMaxPageSize,
                             .remembered_requests = kRememberedRequests,
                             .max_mappings = kMaxMappings,
                             .max_counters = kMaxCounters,
                             .max_waits = kMaxWaits,
                             .max_batch_segments = kMaxBatchSegments,
                             .max_batch_parts = kMaxBatchParts,
                             .max_broadcast_targets = kMaxBroadcastTargets}};
  engine_.Inspect([&](const Catalog& catalog) {
    info.buffer_count = catalog.buffer_count();
    info.lease_count = catalog.lease_count();
    info.mapping_count = catalog.mapping_count();
  });
  ToProto(info, response->mutable_info());
  return Answer(context);
}

Reactor* Service::GetTopology(CallContext* context,
                              const v1::GetTopologyRequest* /*request*/,
                              v1::GetTopologyResponse* response) {
  ToProto(engine_.fabric().Topology(), response);
  return Answer(context);
}

Reactor* Service::CreateKernel(CallContext* context,
                               const v1::CreateKernelRequest* request,
                               v1::CreateKernelResponse* response) {
  return Serve<KernelInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::CreateKernel(request->name(), request->device(),
                                   request->dedicated(), std::move(done));
      },
      [response](const KernelInfo& kernel) {
        ToProto(kernel, response->mutable_kernel());
      });
}

Reactor* Service::ListKernels(CallContext* context,
                              const v1::ListKernelsRequest* /*request*/,
                              v1::ListKernelsResponse* response) {
  for (const KernelInfo& kernel :
       engine_.Inspect(std::mem_fn(&Catalog::ListKernels))) {
    ToProto(kernel, response->add_kernels());
  }
  return Answer(context);
}

Reactor* Service::DestroyKernel(CallContext* context,
                                const v1::DestroyKernelRequest* request,
                                v1::DestroyKernelResponse* response) {
  return Serve<KernelInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::DestroyKernel(request->name(), request->force(),
                                    std::move(done));
      },
      kNothing);
}

Reactor* Service::AllocateBuffer(CallContext* context,
                                 const v1::AllocateBufferRequest* request,
                                 v1::AllocateBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        ASSIGN_OR_RETURN(NewBuffer buffer, FromProto(request->buffer()));
        return verbs::Allocate(std::move(buffer), request->size(),
                               std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::GetBuffer(CallContext* context,
                            const v1::GetBufferRequest* request,
                            v1::GetBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Describe(FromProto(request->buffer()), std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::ListBuffers(CallContext* context,
                              const v1::ListBuffersRequest* request,
                              v1::ListBuffersResponse* response) {
  return Answer(context, ListPage(engine_, *request, *response));
}

Reactor* Service::ResizeBuffer(CallContext* context,
                               const v1::ResizeBufferRequest* request,
                               v1::ResizeBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Resize(FromProto(request->buffer()), request->size(),
                             std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::PublishBuffer(CallContext* context,
                                const v1::PublishBufferRequest* request,
                                v1::PublishBufferResponse* response) {
  std::optional<uint64_t> if_generation;
  if (request->has_if_generation()) if_generation = request->if_generation();
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Publish(FromProto(request->buffer()), request->name(),
                              if_generation, std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::FreeBuffer(CallContext* context,
                             const v1::FreeBufferRequest* request,
                             v1::FreeBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Free(FromProto(request->buffer()), std::move(done));
      },
      kNothing);
}

Reactor* Service::Write(CallContext* context, const v1::WriteRequest* request,
                        v1::WriteResponse* response) {
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return WriteFromMessage(FromProto(request->buffer()), request->offset(),
                                request->data(), requests_, std::move(done));
      },
      IntoBytes(response));
}

Reactor* Service::Read(CallContext* context, const v1::ReadRequest* request,
                       v1::ReadResponse* response) {
  return Serve<absl::Cord>(
      context, request, response,
      [&](auto done) {
        return ReadIntoMessage({FromProto(request->buffer()),
                                request->lease_id(), wire::RangeOf(*request)},
                               replies_, engine_.fabric().cpu_executor(),
                               std::move(done));
      },
      [response](const absl::Cord& data) { response->set_data(data); });
}

Reactor* Service::Fill(CallContext* context, const v1::FillRequest* request,
                       v1::FillResponse* response) {
  if (request->value() > UINT8_MAX) {
    return Answer(context, Error(Reason::kInvalidRequest,
                                 "%d is not a byte, which is 0 to 255",
                                 request->value()));
  }
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return verbs::Fill(FromProto(request->buffer()),
                           wire::RangeOf(*request), request->value(),
                           std::move(done));
      },
      IntoBytes(response));
}

Reactor* Service::Checksum(CallContext* context,
                           const v1::ChecksumRequest* request,
                           v1::ChecksumResponse* response) {
  return Serve<ChecksumResult>(
      context, request, response,
      [&](auto done) {
        return verbs::Checksum(FromProto(request->buffer()),
                               wire::RangeOf(*request), std::move(done));
      },
      [response](const ChecksumResult& result) {
        response->set_xxh3(result.xxh3);
        response->set_bytes(result.bytes);
      });
}

Reactor* Service::Copy(CallContext* context, const v1::CopyRequest* request,
                       v1::CopyResponse* response) {
  return Serve<CopyResult>(
      context, request, response,
      [&](auto done) {
        return CopyFromMessage(request->copy(), std::move(done));
      },
      IntoResult(response));
}

Reactor* Service::CopyBatch(CallContext* context,
                            const v1::CopyBatchRequest* request,
                            v1::CopyBatchResponse* response) {
  return Serve<CopyResult>(
      context, request, response,
      [&](auto done) {
        return BatchFromMessage(request->batch(), requests_, std::move(done));
      },
      IntoResult(response));
}

Reactor* Service::Broadcast(CallContext* context,
                            const v1::BroadcastRequest* request,
                            v1::BroadcastResponse* response) {
  return Serve<std::vector<CopyResult>>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        ASSIGN_OR_RETURN(BroadcastSpec spec, FromProto(*request));
        return verbs::Broadcast(std::move(spec), std::move(done));
      },
      [response](const std::vector<CopyResult>& results) {
        for (const CopyResult& result : results) {
          ToProto(result, response->add_results());
        }
      });
}

Reactor* Service::StartCopy(CallContext* context,
                            const v1::StartCopyRequest* request,
                            v1::StartCopyResponse* response) {
  const auto make_verb = [&](Done<CopyResult> done) {
    return request->has_batch()
               ? BatchFromMessage(request->batch(), requests_, std::move(done))
               : CopyFromMessage(request->copy(), std::move(done));
  };
  const auto start = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(
        const TrackedCopyPtr copy,
        operations_.Start({.lease = request->lease_id()}, make_verb));
    copy->Describe(response->mutable_operation());
    return absl::OkStatus();
  };
  auto* call = new UnaryCall(engine_, *context, *response);
  if (call->IsFirstRun(request_log_, request->request_id(), *request)) {
    call->Reply(start());
  }
  return call;
}

Reactor* Service::GetOperation(CallContext* context,
                               const v1::GetOperationRequest* request,
                               v1::GetOperationResponse* response) {
  const absl::StatusOr<TrackedCopyPtr> copy = operations_.Find(request->id());
  if (copy.ok()) (*copy)->Describe(response->mutable_operation());
  return Answer(context, copy.status());
}

Reactor* Service::WaitOperation(CallContext* context,
                                const v1::WaitOperationRequest* request,
                                v1::WaitOperationResponse* response) {
  return AnswerWhenDone(*context, operations_.Find(request->id()),
                        response->mutable_operation());
}

Reactor* Service::CancelOperation(CallContext* context,
                                  const v1::CancelOperationRequest* request,
                                  v1::CancelOperationResponse* response) {
  absl::StatusOr<TrackedCopyPtr> copy = operations_.Find(request->id());
  if (copy.ok()) engine_.Cancel((*copy)->operation());
  return AnswerWhenDone(*context, std::move(copy),
                        response->mutable_operation());
}

Reactor* Service::RaiseCounter(CallContext* context,
                               const v1::RaiseCounterRequest* request,
                               v1::RaiseCounterResponse* response) {
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return verbs::RaiseCounter(request->name(), std::move(done));
      },
      IntoValue(response));
}

Reactor* Service::ListCounters(CallContext* context,
                               const v1::ListCountersRequest* /*request*/,
                               v1::ListCountersResponse* response) {
  engine_.Inspect([response](const Catalog& catalog) {
    for (const auto& [name, record] : catalog.counters()) {
      v1::Counter* counter = response->add_counters();
      counter->set_name(name);
      counter->set_value(record.value);
    }
  });
  return Answer(context);
}

Reactor* Service::RemoveCounter(CallContext* context,
                                const v1::RemoveCounterRequest* request,
                                v1::RemoveCounterResponse* response) {
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return verbs::RemoveCounter(request->name(), std::move(done));
      },
      kNothing);
}

Reactor* Service::Wait(CallContext* context, const v1::WaitRequest* request,
                       v1::WaitResponse* response) {
  std::optional<uint64_t> at_least;
  if (request->has_at_least()) at_least = request->at_least();
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return request->has_counter()
                   ? verbs::Wait(verbs::Awaited::kCounter, request->counter(),
                                 at_least, std::move(done))
                   : verbs::Wait(verbs::Awaited::kGeneration,
                                 request->buffer_name(), at_least,
                                 std::move(done));
      },
      IntoValue(response));
}

grpc::ServerReadReactor<v1::WriteStreamRequest>* Service::WriteStream(
    CallContext* context, v1::WriteStreamResponse* response) {
  return ServeWriteStream(engine_, requests_, *context, *response);
}

grpc::ServerWriteReactor<v1::ReadStreamResponse>* Service::ReadStream(
    CallContext* context, const v1::ReadStreamRequest* request) {
  return ServeReadStream(engine_, replies_, *context, *request);
}

grpc::ServerWriteReactor<v1::WatchOperationResponse>* Service::WatchOperation(
    CallContext* context, const v1::WatchOperationRequest* request) {
  return ReportUntilDone(*context, operations_.Find(request->id()));
}

grpc::ServerWriteReactor<v1::OpenLeaseResponse>* Service::OpenLease(
    CallContext* context, const v1::OpenLeaseRequest* request) {
  return ServeLease(engine_, *context, *request);
}

}  // namespace peercopy
