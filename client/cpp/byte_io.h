// The client's end of a bulk transfer: memory, a file or a pipe.

#ifndef PEERCOPY_CLIENT_CPP_BYTE_IO_H_
#define PEERCOPY_CLIENT_CPP_BYTE_IO_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/types/span.h"
#include "peercopy/client.h"

namespace peercopy {

struct ByteSource {
  static ByteSource FromMemory(absl::Span<const char> data);
  static absl::StatusOr<ByteSource> FromDescriptor(int fd);

  // With a size, any part may be read, by several threads at once. Without, it
  // is read in order.
  std::optional<uint64_t> size;
  // Fills `into` and gives its size, or less at the end of a source without
  // one.
  std::function<absl::StatusOr<uint64_t>(uint64_t offset, absl::Span<char> into,
                                         const CallOptions& options)>
      read;
  // All of it, if it is in memory and so can be sent from where it is.
  const char* data = nullptr;
  // After the last read: fails if what was read is not one state of the source.
  std::function<absl::Status()> finish = absl::OkStatus;
  // Instead of `read`, over gRPC alone: gives whole messages, which go
  // checksummed.
  std::function<absl::StatusOr<absl::Cord>(uint64_t offset, uint64_t size)>
      fetch;
};

struct ByteSink {
  static ByteSink IntoMemory(absl::Span<char> into);
  // Writes at the descriptor's position, in order.
  static ByteSink IntoStream(int fd);
  // Writes at the offsets given.
  static ByteSink IntoFile(int fd);

  // Without, several threads may write any parts at once.
  bool in_order = false;
  std::function<absl::Status(uint64_t offset, std::string_view bytes,
                             const CallOptions& options)>
      write;
  // Instead of that, over gRPC alone: takes whole messages, once their
  // checksums have been checked.
  std::function<absl::Status(uint64_t offset, const absl::Cord& data)> take;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_BYTE_IO_H_
