// Verbs whose bytes come from a gRPC message or go into one.

#ifndef PEERCOPY_SERVER_RPC_PAYLOADS_H_
#define PEERCOPY_SERVER_RPC_PAYLOADS_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "lib/memory/budget.h"
#include "lib/ops/verbs.h"
#include "peercopy/v1/resources.pb.h"
#include "server/rpc/reply_pool.h"

namespace peercopy {

// These two count their message against `requests` until they are done.
absl::StatusOr<VerbPtr> WriteFromMessage(BufferRef buffer, uint64_t offset,
                                         absl::Cord data, Budget& requests,
                                         Done<uint64_t> done);
absl::StatusOr<VerbPtr> BatchFromMessage(const v1::BatchSpec& message,
                                         Budget& requests,
                                         Done<CopyResult> done);

// What a tenant's reads put their bytes into, until those have been sent.
struct Replies {
  Budget budget;
  std::shared_ptr<ReplyPool> pinned;
  // gRPC sends on the thread that hands it a message, which for a large one
  // should not be a device loop.
  Executor& sender;
};

// `spec` comes without a consumer.
VerbPtr ReadIntoMessage(verbs::ReadSpec spec, Replies& replies,
                        Done<absl::Cord> done);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_PAYLOADS_H_
