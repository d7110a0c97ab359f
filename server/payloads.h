// Verbs whose bytes come from a gRPC message or go into one.

#ifndef PEERCOPY_SERVER_PAYLOADS_H_
#define PEERCOPY_SERVER_PAYLOADS_H_

#include <cstdint>

#include "absl/strings/cord.h"
#include "lib/memory/budget.h"
#include "lib/ops/verbs.h"
#include "peercopy/v1/resources.pb.h"

namespace peercopy {

// These two count their message against `requests` until they are done.
absl::StatusOr<VerbPtr> WriteFromMessage(BufferRef buffer, uint64_t offset,
                                         absl::Cord data, Budget& requests,
                                         Done<uint64_t> done);
absl::StatusOr<VerbPtr> BatchFromMessage(const v1::BatchSpec& message,
                                         Budget& requests,
                                         Done<CopyResult> done);

// `spec` comes without a consumer. The bytes count against `replies` until they
// have been sent. gRPC sends on the thread that hands it a message, so for a
// large one `done` is called on `sender`, and not on a device loop.
VerbPtr ReadIntoMessage(verbs::ReadSpec spec, Budget& replies, Executor& sender,
                        Done<absl::Cord> done);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_PAYLOADS_H_
