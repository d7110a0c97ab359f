// Moves any amount of data on several threads: through shared windows where it
// can, and otherwise over gRPC streams.

#ifndef PEERCOPY_CLIENT_CPP_BULK_H_
#define PEERCOPY_CLIENT_CPP_BULK_H_

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/byte_io.h"
#include "client/cpp/connection.h"
#include "lib/base/byte_range.h"
#include "lib/wire/transport.h"

namespace peercopy {

// Up to this much goes as one operation, which may name its buffer.
inline constexpr uint64_t kOnePiece = wire::kPieceBytes;

struct UploadTarget {
  BufferRef buffer;
  uint64_t offset = 0;
  // For a source without a size: called, in order, with where each piece will
  // end, before it is sent.
  std::function<absl::Status(uint64_t end, const CallOptions& options)>
      make_room;
  // If set, a piece may be written twice. The lease owns or holds the buffer,
  // and lets go of it before anyone relies on the bytes, which shuts out a
  // first try that is still on its way.
  uint64_t lease = 0;
};

struct DownloadOrigin {
  // A buffer for one piece, or else a lease that holds it.
  BufferRef buffer;
  uint64_t lease = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};

absl::StatusOr<Moved> Upload(const Client& client, Connection& connection,
                             const ByteSource& source,
                             const UploadTarget& target,
                             const CallOptions& options);

// The sink's offsets start at 0.
absl::StatusOr<Moved> Download(const Client& client, Connection& connection,
                               const DownloadOrigin& origin,
                               const ByteSink& sink,
                               const CallOptions& options);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_BULK_H_
