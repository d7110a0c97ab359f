#include "server/request_log.h"

#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy {

bool RequestLog::Begin(const std::string& id, uint64_t fingerprint,
                       Replay replay) {
  constexpr size_t kMaxIdBytes = 128;
  absl::StatusOr<std::string> outcome;
  if (id.size() > kMaxIdBytes) {
    outcome = Error(Reason::kInvalidRequest,
                    "the request id has %d bytes and the limit is %d",
                    id.size(), kMaxIdBytes);
  } else {
    MutexLock lock(mutex_);
    const auto [found, added] = entries_.try_emplace(id, Entry{fingerprint});
    if (added) return true;
    Entry& entry = found->second;
    if (entry.fingerprint != fingerprint) {
      outcome =
          Error(Reason::kRequestIdReused,
                "request id %s was used for a different request", Quote(id));
    } else if (entry.response) {
      outcome = *entry.response;
    } else {
      entry.retries.push_back(std::move(replay));
      return false;
    }
  }
  replay(outcome);
  return false;
}

void RequestLog::Finish(const std::string& id,
                        const absl::StatusOr<std::string>& outcome) {
  std::vector<Replay> retries;
  {
    MutexLock lock(mutex_);
    Entry& entry = entries_.at(id);
    retries.swap(entry.retries);
    if (outcome.ok()) {
      entry.response = *outcome;
      finished_.push_back(id);
    } else {
      entries_.erase(id);
    }
    if (finished_.size() > kRememberedRequests) {
      entries_.erase(finished_.front());
      finished_.pop_front();
    }
  }
  for (Replay& replay : retries) replay(outcome);
}

}  // namespace peercopy
