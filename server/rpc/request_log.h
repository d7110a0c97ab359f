#ifndef PEERCOPY_SERVER_RPC_REQUEST_LOG_H_
#define PEERCOPY_SERVER_RPC_REQUEST_LOG_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "lib/catalog/journal.h"

namespace peercopy {

inline constexpr uint64_t kRememberedRequests = 1 << 16;

// Gives a retried request the reply of its first run, under a later worker too.
// Failures are forgotten, so that a retry can succeed, unless their outcome is
// unknown. Thread safe.
class RequestLog {
 public:
  // Gets the serialized response, or the error.
  using Replay = absl::AnyInvocable<void(const absl::StatusOr<std::string>&)>;

  explicit RequestLog(Journal& journal);

  // True if the request is new: the caller runs it and then calls Finish().
  // Otherwise `replay` is called, now or when the first run ends.
  bool Begin(const std::string& id, uint64_t fingerprint, Replay replay)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Finish(const std::string& id, const absl::StatusOr<std::string>& outcome)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    // Rises from one request to the next.
    uint64_t serial = 0;
    uint64_t fingerprint = 0;
    // One that is neither running nor has a response has an unknown outcome.
    bool running = false;
    std::optional<std::string> response;
    std::vector<Replay> retries;
  };

  static void Keep(const std::string& id, const Entry& entry,
                   Journal::Transaction& changes);
  // Forgets the oldest to make room.
  void NoteFinished(const std::string& id, Journal::Transaction& changes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Journal& journal_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> finished_ ABSL_GUARDED_BY(mutex_);
  uint64_t response_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_serial_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_REQUEST_LOG_H_
