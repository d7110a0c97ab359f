#include "server/rpc/request_log.h"

#include <algorithm>
#include <map>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/catalog/encoding.h"
#include "peercopy/errors.h"

namespace peercopy {
namespace {

// In the journal, before the request's id.
constexpr char kRequestKeys[] = "r";

}  // namespace

RequestLog::RequestLog(Journal& journal) : journal_(journal) {
  MutexLock lock(mutex_);
  std::map<uint64_t, std::string> in_order;
  // The catalog has been read from it already.
  const Journal::Contents kept = journal.Read(kRequestKeys).value();
  for (const auto& [id, bytes] : kept) {
    Decoder decoder(bytes);
    Entry& entry = entries_[id] = {decoder.Number(), decoder.Number()};
    if (decoder.remaining() > 0) entry.response = decoder.Text();
    in_order[entry.serial] = id;
    last_serial_ = std::max(last_serial_, entry.serial);
  }
  Journal::Transaction changes;
  for (const auto& [serial, id] : in_order) NoteFinished(id, changes);
  journal.Append(changes);
}

void RequestLog::Keep(const std::string& id, const Entry& entry,
                      Journal::Transaction& changes) {
  std::string bytes;
  Encoder encoder(bytes);
  encoder.Number(entry.serial);
  encoder.Number(entry.fingerprint);
  if (entry.response) encoder.Text(*entry.response);
  changes.Put(kRequestKeys + id, bytes);
}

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
    const auto [found, added] =
        entries_.try_emplace(id, Entry{++last_serial_, fingerprint, true});
    Entry& entry = found->second;
    if (added) {
      Journal::Transaction changes;
      Keep(id, entry, changes);
      journal_.Append(changes);
      return true;
    }
    if (entry.fingerprint != fingerprint) {
      outcome =
          Error(Reason::kRequestIdReused,
                "request id %s was used for a different request", Quote(id));
    } else if (entry.response) {
      outcome = *entry.response;
    } else if (!entry.running) {
      outcome =
          Error(Reason::kOutcomeUnknown,
                "request %s was cut off, and may or may not have taken effect",
                Quote(id));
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
    entry.running = false;
    Journal::Transaction changes;
    if (outcome.ok()) {
      entry.response = *outcome;
      Keep(id, entry, changes);
      NoteFinished(id, changes);
    } else if (ReasonOf(outcome.status()) == Reason::kOutcomeUnknown) {
      // It must not run twice.
      NoteFinished(id, changes);
    } else {
      entries_.erase(id);
      changes.Erase(kRequestKeys + id);
    }
    journal_.Append(changes);
  }
  for (Replay& replay : retries) replay(outcome);
}

void RequestLog::NoteFinished(const std::string& id,
                              Journal::Transaction& changes) {
  constexpr uint64_t kMaxResponseBytes = 32 * kMiB;
  const auto bytes = [](const Entry& entry) {
    return entry.response ? entry.response->size() : 0;
  };
  finished_.push_back(id);
  response_bytes_ += bytes(entries_.at(id));
  for (; finished_.size() > kRememberedRequests ||
         response_bytes_ > kMaxResponseBytes;
       finished_.pop_front()) {
    response_bytes_ -= bytes(entries_.extract(finished_.front()).mapped());
    changes.Erase(kRequestKeys + finished_.front());
  }
}

}  // namespace peercopy
