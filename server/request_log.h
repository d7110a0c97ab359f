#ifndef PEERCOPY_SERVER_REQUEST_LOG_H_
#define PEERCOPY_SERVER_REQUEST_LOG_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "lib/base/mutex.h"

namespace peercopy {

inline constexpr uint64_t kRememberedRequests = 1 << 16;

// Gives a retried request the reply of its first run. Failures are forgotten,
// so that a retry can succeed. Thread safe.
class RequestLog {
 public:
  // Gets the serialized response, or the error.
  using Replay = absl::AnyInvocable<void(const absl::StatusOr<std::string>&)>;

  // True if the request is new: the caller runs it and then calls Finish().
  // Otherwise `replay` is called, now or when the first run ends.
  bool Begin(const std::string& id, uint64_t fingerprint, Replay replay)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Finish(const std::string& id, const absl::StatusOr<std::string>& outcome)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    uint64_t fingerprint = 0;
    std::optional<std::string> response;
    std::vector<Replay> retries;
  };

  Mutex mutex_;
  absl::flat_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> finished_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REQUEST_LOG_H_
