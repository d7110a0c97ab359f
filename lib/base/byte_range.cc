#include "lib/base/byte_range.h"

#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy {

absl::StatusOr<ByteRange> CheckRange(const Range& range, uint64_t limit) {
  if (range.offset > limit) {
    return Error(Reason::kOutOfRange, "offset %d is past the end, at %d bytes",
                 range.offset, limit);
  }
  const uint64_t size = range.size.value_or(limit - range.offset);
  if (!Fits(range.offset, size, limit)) {
    return Error(Reason::kOutOfRange,
                 "%d bytes at offset %d run past the end, at %d bytes", size,
                 range.offset, limit);
  }
  return ByteRange{range.offset, range.offset + size};
}

absl::StatusOr<ByteRange> CheckWithin(const Range& range, uint64_t size,
                                      std::string_view name, uint64_t id) {
  absl::StatusOr<ByteRange> checked = CheckRange(range, size);
  if (checked.ok()) return checked;
  return Annotate(checked.status(), BufferLabel(name, id));
}

}  // namespace peercopy
