#include "lib/wire/transport.h"

#include <malloc.h>

#include <algorithm>
#include <string>

#include "lib/base/status.h"
#include "lib/hash/hasher.h"

namespace peercopy::wire {

grpc::Status ToGrpc(const absl::Status& status,
                    grpc::ServerContextBase& context) {
  if (status.ok()) return grpc::Status::OK;
  if (const Reason reason = ReasonOf(status); reason != Reason::kNone) {
    context.AddTrailingMetadata(kReasonKey, std::string(ReasonName(reason)));
  }
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message())};
}

absl::Status FromGrpc(const grpc::Status& status,
                      const grpc::ClientContext& context) {
  if (status.ok()) return absl::OkStatus();
  std::string_view reason;
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto found = trailers.find(kReasonKey); found != trailers.end()) {
    reason = {found->second.data(), found->second.size()};
  }
  return StatusFromParts(status.error_code(), reason, status.error_message());
}

void CopyFromCord(const absl::Cord& cord, uint64_t offset,
                  absl::Span<char> into) {
  const absl::Cord part = cord.Subcord(offset, into.size());
  char* next = into.data();
  for (const std::string_view chunk : part.Chunks()) {
    next = std::ranges::copy(chunk, next).out;
  }
}

uint64_t HashOf(const absl::Cord& data) {
  Hasher hasher;
  for (const std::string_view chunk : data.Chunks()) hasher.Add(chunk);
  return hasher.Digest();
}

absl::Status CheckHash(const absl::Cord& data, uint64_t hash) {
  if (HashOf(data) == hash) return absl::OkStatus();
  return Error(
      Reason::kChecksumMismatch,
      "a message of %d bytes was damaged on its way, and was not written",
      data.size());
}

void TuneMallocForMessages() {
  mallopt(M_MMAP_THRESHOLD, 2 * kMaxWriteBytes);
  mallopt(M_TRIM_THRESHOLD, 4 * kMaxWriteBytes);
}

}  // namespace peercopy::wire
