#ifndef PEERCOPY_SERVER_LOCAL_DESCRIPTOR_LEDGER_H_
#define PEERCOPY_SERVER_LOCAL_DESCRIPTOR_LEDGER_H_

#include <algorithm>
#include <cstdint>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/base/mutex.h"
#include "lib/base/packets.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

using SocketPtr = std::shared_ptr<const UniqueFd>;

// Bounds the descriptors that a tenant's clients have been sent and have yet to
// read. Linux counts those against the daemon's limit, even after it has closed
// the connection. Thread safe.
class DescriptorLedger {
 public:
  explicit DescriptorLedger(uint64_t limit)
      : limit_(std::max<uint64_t>(limit, kMaxDescriptors)) {}

  // Calls `send` unless `count` more would pass the limit.
  absl::Status Send(const SocketPtr& socket, uint64_t count,
                    absl::FunctionRef<void()> send) ABSL_LOCKS_EXCLUDED(mutex_);
  // Lets go of the socket if nothing sent on it is unread.
  bool Settle(const SocketPtr& socket) ABSL_LOCKS_EXCLUDED(mutex_);

  // The same for a socket that has been hung up.
  void Close(const SocketPtr& socket) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  bool StrikeIfRead(const SocketPtr& socket, uint64_t count)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t limit_;
  Mutex mutex_;
  // What has been sent since each was last seen empty.
  absl::flat_hash_map<SocketPtr, uint64_t> unread_ ABSL_GUARDED_BY(mutex_);
  uint64_t total_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_DESCRIPTOR_LEDGER_H_
