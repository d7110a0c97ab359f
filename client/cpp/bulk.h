// Moves any amount of data over several gRPC streams at once.

#ifndef PEERCOPY_CLIENT_CPP_BULK_H_
#define PEERCOPY_CLIENT_CPP_BULK_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "client/cpp/byte_io.h"
#include "client/cpp/connection.h"
#include "lib/base/byte_range.h"

namespace peercopy {

struct UploadTarget {
  uint64_t buffer = 0;
  uint64_t offset = 0;
  // For a source without a size: called, in order, with where each piece will
  // end, before it is sent.
  std::function<absl::Status(uint64_t end)> make_room;
};

// Gives the number of bytes.
absl::StatusOr<uint64_t> Upload(Connection& connection,
                                const ByteSource& source,
                                const UploadTarget& target,
                                const CallOptions& options);

// Reads the buffer that `lease` holds. The sink's offsets start at 0.
absl::Status Download(Connection& connection, uint64_t lease, ByteRange range,
                      const ByteSink& sink, const CallOptions& options);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_BULK_H_
