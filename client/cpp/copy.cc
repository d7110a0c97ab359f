#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/placement.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

template <typename Request>
absl::StatusOr<Request> CopyRequest(CopySpec spec) {
  RETURN_IF_ERROR(CheckRef(spec.source));
  if (!spec.new_buffer) {
    RETURN_IF_ERROR(CheckRef(spec.destination));
  } else if (spec.destination.empty()) {
    ASSIGN_OR_RETURN(spec.new_buffer, Resolve(*spec.new_buffer));
  } else {
    return Error(Reason::kInvalidRequest,
                 "a copy takes a destination or a new buffer, not both");
  }
  Request request;
  wire::ToProto(spec, request.mutable_copy());
  return request;
}

template <typename Request>
Request About(const PendingCopy& copy) {
  Request request;
  request.set_id(copy.id());
  return request;
}

absl::StatusOr<CopyResult> OutcomeOf(const v1::Operation& operation) {
  if (operation.has_error()) return wire::FromProto(operation.error());
  return wire::FromProto(operation.result());
}

}  // namespace

absl::StatusOr<CopyResult> PendingCopy::Wait(const CallOptions& options) const {
  Call call(*connection_, options);
  const auto reports = connection_->stub().WatchOperation(
      call.context(), About<v1::WatchOperationRequest>(*this));
  v1::Operation latest;
  for (v1::WatchOperationResponse report; reports->Read(&report);) {
    latest = report.operation();
    if (options.progress) {
      options.progress(latest.bytes_done(), latest.bytes_total());
    }
  }
  RETURN_IF_ERROR(call.Outcome(reports->Finish()));
  return OutcomeOf(latest);
}

absl::StatusOr<CopyResult> PendingCopy::Cancel(
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(
      const auto response,
      connection_->Unary(&Stub::CancelOperation,
                         About<v1::CancelOperationRequest>(*this), options));
  return OutcomeOf(response.operation());
}

absl::StatusOr<PendingCopy> Client::StartCopy(
    const CopySpec& spec, const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto request, CopyRequest<v1::StartCopyRequest>(spec));
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::StartCopy, request, options));
  return PendingCopy(connection_, response.operation().id());
}

absl::StatusOr<CopyResult> Client::Copy(const CopySpec& spec,
                                        const CallOptions& options) const {
  if (!options.progress && !options.stop.stop_possible()) {
    ASSIGN_OR_RETURN(const auto request, CopyRequest<v1::CopyRequest>(spec));
    ASSIGN_OR_RETURN(const auto response,
                     connection_->Unary(&Stub::Copy, request, options));
    return wire::FromProto(response.result());
  }
  if (options.stop.stop_requested()) {
    return Error(Reason::kCancelled, "cancelled; nothing was changed");
  }
  // A stop during this call would leave a copy that we have no id to cancel.
  ASSIGN_OR_RETURN(const PendingCopy copy,
                   StartCopy(spec, {.deadline = options.deadline,
                                    .request_id = options.request_id}));
  absl::StatusOr<CopyResult> result = copy.Wait(options);
  if (result.ok() || ReasonOf(result.status()) != Reason::kNone) return result;
  if (options.stop.stop_requested()) {
    return copy.Cancel({.deadline = options.deadline});
  }
  // The deadline has passed, so the daemon gets only a moment more.
  absl::StatusOr<CopyResult> last =
      copy.Cancel(CallOptions::Timeout(std::chrono::seconds(1)));
  return last.ok() ? last : result;
}

}  // namespace peercopy
