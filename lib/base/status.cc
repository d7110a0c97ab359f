#include "lib/base/status.h"

#include <algorithm>
#include <optional>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace peercopy {
namespace {

constexpr std::string_view kReasonPayload = "peercopy/reason";

struct ReasonRow {
  Reason reason;
  absl::StatusCode code;
  std::string_view name;
};

using enum Reason;
using Code = absl::StatusCode;

constexpr ReasonRow kReasons[] = {
    {kNone, Code::kUnknown, ""},
    {kInvalidRequest, Code::kInvalidArgument, "INVALID_REQUEST"},
    {kInvalidName, Code::kInvalidArgument, "INVALID_NAME"},
    {kMessageTooLarge, Code::kInvalidArgument, "MESSAGE_TOO_LARGE"},
    {kIncompleteStream, Code::kInvalidArgument, "INCOMPLETE_STREAM"},
    {kRequestIdReused, Code::kInvalidArgument, "REQUEST_ID_REUSED"},
    {kOutOfRange, Code::kOutOfRange, "OUT_OF_RANGE"},
    {kBufferNotFound, Code::kNotFound, "BUFFER_NOT_FOUND"},
    {kKernelNotFound, Code::kNotFound, "KERNEL_NOT_FOUND"},
    {kDeviceNotFound, Code::kNotFound, "DEVICE_NOT_FOUND"},
    {kLeaseNotFound, Code::kNotFound, "LEASE_NOT_FOUND"},
    {kOperationNotFound, Code::kNotFound, "OPERATION_NOT_FOUND"},
    {kNameTaken, Code::kAlreadyExists, "NAME_TAKEN"},
    {kKernelInUse, Code::kFailedPrecondition, "KERNEL_IN_USE"},
    {kRouteUnavailable, Code::kFailedPrecondition, "ROUTE_UNAVAILABLE"},
    {kGenerationMismatch, Code::kAborted, "GENERATION_MISMATCH"},
    {kChangedDuringRead, Code::kAborted, "CHANGED_DURING_READ"},
    {kOutOfDeviceMemory, Code::kResourceExhausted, "OUT_OF_DEVICE_MEMORY"},
    {kOutOfHostMemory, Code::kResourceExhausted, "OUT_OF_HOST_MEMORY"},
    {kLimitReached, Code::kResourceExhausted, "LIMIT_REACHED"},
    {kCancelled, Code::kCancelled, "CANCELLED"},
    {kInterrupted, Code::kCancelled, "INTERRUPTED"},
    {kDeviceFailed, Code::kInternal, "DEVICE_FAILED"},
    {kShuttingDown, Code::kUnavailable, "SHUTTING_DOWN"},
    {kUnreachable, Code::kUnavailable, "UNREACHABLE"},
    {kCounterNotFound, Code::kNotFound, "COUNTER_NOT_FOUND"},
    {kBufferMapped, Code::kFailedPrecondition, "BUFFER_MAPPED"},
    {kCannotShare, Code::kFailedPrecondition, "CANNOT_SHARE"},
    {kForked, Code::kFailedPrecondition, "FORKED"},
    {kOverlap, Code::kInvalidArgument, "OVERLAP"},
    {kQuotaExceeded, Code::kResourceExhausted, "QUOTA_EXCEEDED"},
    {kNotAllowed, Code::kPermissionDenied, "NOT_ALLOWED"},
    {kTenantNotFound, Code::kNotFound, "TENANT_NOT_FOUND"},
    {kRecovering, Code::kUnavailable, "RECOVERING"},
    {kOutcomeUnknown, Code::kUnavailable, "OUTCOME_UNKNOWN"},
    {kLibraryMissing, Code::kFailedPrecondition, "LIBRARY_MISSING"},
    {kLabelMismatch, Code::kFailedPrecondition, "LABEL_MISMATCH"},
    {kPeerNotFound, Code::kNotFound, "PEER_NOT_FOUND"},
    {kPeerUnreachable, Code::kUnavailable, "PEER_UNREACHABLE"},
    {kChecksumMismatch, Code::kDataLoss, "CHECKSUM_MISMATCH"},
};

const ReasonRow& RowOf(Reason reason) {
  const auto* row = std::ranges::find(kReasons, reason, &ReasonRow::reason);
  return row == std::end(kReasons) ? kReasons[0] : *row;
}

}  // namespace

Reason ReasonOf(const absl::Status& status) {
  const std::optional<absl::Cord> name = status.GetPayload(kReasonPayload);
  if (!name) return kNone;
  for (const ReasonRow& row : kReasons) {
    if (*name == row.name) return row.reason;
  }
  return kNone;
}

std::string_view ReasonName(Reason reason) { return RowOf(reason).name; }

absl::Status MakeError(Reason reason, std::string_view message) {
  const ReasonRow& row = RowOf(reason);
  return StatusFromParts(static_cast<int>(row.code), row.name, message);
}

absl::Status StatusFromParts(int code, std::string_view reason_name,
                             std::string_view message) {
  absl::Status status(static_cast<Code>(code), message);
  if (!reason_name.empty()) {
    status.SetPayload(kReasonPayload, absl::Cord(reason_name));
  }
  return status;
}

absl::Status Reword(const absl::Status& status, std::string_view message) {
  return StatusFromParts(status.raw_code(), ReasonName(ReasonOf(status)),
                         message);
}

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return Reword(status, absl::StrCat(context, ": ", status.message()));
}

}  // namespace peercopy
