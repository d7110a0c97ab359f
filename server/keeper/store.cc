#include "server/keeper/store.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "absl/strings/strip.h"
#include "lib/base/status.h"

namespace peercopy::keeping {
namespace {

auto Under(const KeptMap& entries, std::string_view prefix) {
  return std::ranges::subrange(entries.lower_bound(prefix), entries.end()) |
         std::views::take_while([prefix](const auto& entry) {
           return entry.first.starts_with(prefix);
         });
}

void RemoveFile(std::string_view key) {
  if (absl::ConsumePrefix(&key, kFileKeys)) unlink(std::string(key).c_str());
}

bool HasSpareDescriptor(int any) { return UniqueFd(dup(any)).valid(); }

}  // namespace

// A socket's path sorts before its lock's, and so goes first.
Store::~Store() {
  for (const auto& [key, kept] : entries_) RemoveFile(key);
}

absl::Status Store::Answer(int link, Message request) {
  switch (request.kind) {
    case Kind::kPut:
      // Without room for the next descriptor, Linux would drop that in silence.
      if (request.value.fd.valid() && !HasSpareDescriptor(link)) {
        return Send(link, Kind::kDone, {},
                    "the daemon is out of file descriptors; raise its limit on "
                    "open files");
      }
      entries_[request.key] = std::move(request.value);
      break;
    case Kind::kErase:
      if (entries_.contains(request.key)) RemoveFile(request.key);
      entries_.erase(request.key);
      break;
    case Kind::kList:
      for (const auto& [key, kept] : Under(entries_, request.key)) {
        RETURN_IF_ERROR(Send(link, Kind::kPut, key, kept.text, kept.fd.get()));
      }
      break;
    case Kind::kReady:
      break;
    default:
      return Send(link, Kind::kDone, {},
                  "peercopyd is too old for this worker");
  }
  return Send(link, Kind::kDone);
}

std::string_view Store::Text(std::string_view key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::string_view() : found->second.text;
}

size_t Store::Count(std::string_view prefix) const {
  return std::ranges::distance(Under(entries_, prefix));
}

}  // namespace peercopy::keeping
