#ifndef PEERCOPY_LIB_BASE_PEERCOPY_ERRORS_H_
#define PEERCOPY_LIB_BASE_PEERCOPY_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"

namespace peercopy {

// Why a call failed, for programs to test. docs/api.md describes each.
enum class Reason {
  kNone,  // Success, or an error that peercopy did not raise.
  kInvalidRequest,
  kInvalidName,
  kMessageTooLarge,
  kIncompleteStream,
  kRequestIdReused,
  kOutOfRange,
  kBufferNotFound,
  kKernelNotFound,
  kDeviceNotFound,
  kLeaseNotFound,
  kOperationNotFound,
  kNameTaken,
  kKernelInUse,
  kRouteUnavailable,
  kGenerationMismatch,
  kChangedDuringRead,
  kOutOfDeviceMemory,
  kOutOfHostMemory,
  kLimitReached,
  kCancelled,
  kInterrupted,
  kDeviceFailed,
  kShuttingDown,
  kUnreachable,
  kCounterNotFound,
  kBufferMapped,
  kCannotShare,
  kForked,
  kOverlap,
  kQuotaExceeded,
  kNotAllowed,
  kTenantNotFound,
  kRecovering,
  kOutcomeUnknown,
  kLibraryMissing,
  kLabelMismatch,
  kPeerNotFound,
  kPeerUnreachable,
  kChecksumMismatch,
};

Reason ReasonOf(const absl::Status& status);

// The spelling on the wire, such as "BUFFER_NOT_FOUND". Empty for kNone.
std::string_view ReasonName(Reason reason);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_PEERCOPY_ERRORS_H_
