// What both ends of a gRPC connection agree on.

#ifndef PEERCOPY_LIB_WIRE_TRANSPORT_H_
#define PEERCOPY_LIB_WIRE_TRANSPORT_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/types/span.h"
#include "grpcpp/client_context.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/status.h"
#include "lib/base/units.h"

namespace peercopy::wire {

inline constexpr uint64_t kMaxWriteBytes = 8 * kMiB;
// Leaves room for the rest of a reply within a stock client's 4 MiB.
inline constexpr uint64_t kMaxReadBytes = 4 * kMiB - 4 * kKiB;
// The data in each message of the streams that peercopy sends.
inline constexpr uint64_t kPieceBytes = 2 * kMiB;

// Large frames and a fixed window: probing for one starts small and costs
// pings.
inline constexpr std::pair<const char*, int> kChannelArguments[] = {
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 * kMiB},
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    // One message arrives while another is used. More would only be faulted in
    // afresh, and be out of the cache by its turn.
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 * kPieceBytes},
    {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
};

// The reason travels in this trailer.
inline constexpr char kReasonKey[] = "peercopy-reason";
// With this header the operator acts as a tenant.
inline constexpr char kTenantKey[] = "peercopy-tenant";
grpc::Status ToGrpc(const absl::Status& status,
                    grpc::ServerContextBase& context);
absl::Status FromGrpc(const grpc::Status& status,
                      const grpc::ClientContext& context);

// Bytes to fill in and then send without another copy.
class Payload {
 public:
  explicit Payload(uint64_t size)
      : bytes_(std::make_unique_for_overwrite<char[]>(size)), size_(size) {}

  absl::Span<char> bytes() { return {bytes_.get(), size_}; }

  // The first `size` bytes. `keep` is destroyed along with them.
  template <typename Keep = std::nullptr_t>
  absl::Cord ToCord(uint64_t size, Keep keep = {}) && {
    const std::string_view view(bytes_.get(), size);
    return absl::MakeCordFromExternal(
        view, [bytes = std::move(bytes_), keep = std::move(keep)] {
          static_cast<void>(keep);
        });
  }

 private:
  std::unique_ptr<char[]> bytes_;
  uint64_t size_;
};

// Copies the bytes of `cord` from `offset` on, as many as `into` takes.
void CopyFromCord(const absl::Cord& cord, uint64_t offset,
                  absl::Span<char> into);

// The XXH3 hash that a message carries, and its check at the other end.
uint64_t HashOf(const absl::Cord& data);
absl::Status CheckHash(const absl::Cord& data, uint64_t hash);

// Has malloc reuse the memory of messages, which it would otherwise map and
// fault in afresh for each. For a program's main().
void TuneMallocForMessages();

}  // namespace peercopy::wire

#endif  // PEERCOPY_LIB_WIRE_TRANSPORT_H_
