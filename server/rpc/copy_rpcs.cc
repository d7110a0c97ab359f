// The RPCs that move bytes.

#include "absl/strings/cord.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/convert.h"
#include "server/rpc/payloads.h"
#include "server/rpc/responses.h"
#include "server/rpc/service.h"
#include "server/rpc/streams.h"

namespace peercopy {
namespace {

using wire::FromProto;
using wire::ToProto;

auto IntoBytes(auto* response) {
  return [response](uint64_t bytes) { response->set_bytes(bytes); };
}

absl::StatusOr<VerbPtr> CopyFromMessage(const v1::CopySpec& message,
                                        Done<CopyResult> done) {
  ASSIGN_OR_RETURN(CopySpec spec, FromProto(message));
  return verbs::Copy(std::move(spec), std::move(done));
}

}  // namespace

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

grpc::ServerReadReactor<v1::WriteStreamRequest>* Service::WriteStream(
    CallContext* context, v1::WriteStreamResponse* response) {
  return ServeWriteStream(engine_, requests_, *context, *response);
}

Reactor* Service::Read(CallContext* context, const v1::ReadRequest* request,
                       v1::ReadResponse* response) {
  return Serve<absl::Cord>(
      context, request, response,
      [&](auto done) {
        return ReadIntoMessage({FromProto(request->buffer()),
                                request->lease_id(), wire::RangeOf(*request)},
                               replies_, std::move(done));
      },
      [response](const absl::Cord& data) { response->set_data(data); });
}

grpc::ServerWriteReactor<v1::ReadStreamResponse>* Service::ReadStream(
    CallContext* context, const v1::ReadStreamRequest* request) {
  return ServeReadStream(engine_, replies_, *context, *request);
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

grpc::ServerWriteReactor<v1::WatchOperationResponse>* Service::WatchOperation(
    CallContext* context, const v1::WatchOperationRequest* request) {
  return ReportUntilDone(*context, operations_.Find(request->id()));
}

Reactor* Service::CancelOperation(CallContext* context,
                                  const v1::CancelOperationRequest* request,
                                  v1::CancelOperationResponse* response) {
  absl::StatusOr<TrackedCopyPtr> copy = operations_.Find(request->id());
  if (copy.ok()) engine_.Cancel((*copy)->operation());
  return AnswerWhenDone(*context, std::move(copy),
                        response->mutable_operation());
}

}  // namespace peercopy
