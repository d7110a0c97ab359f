#include "lib/wire/transport.h"

#include <malloc.h>
#include <xxhash.h>

#include <algorithm>
#include <string>

#include "lib/base/status.h"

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
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(
      XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(state.get());
  for (const std::string_view chunk : data.Chunks()) {
    XXH3_64bits_update(state.get(), chunk.data(), chunk.size());
  }
  return XXH3_64bits_digest(state.get());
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
