#ifndef PEERCOPY_CLIENT_FORMATS_FRAMING_H_
#define PEERCOPY_CLIENT_FORMATS_FRAMING_H_

// What the formats share: little-endian numbers, and data after a header.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "lib/base/status.h"

namespace peercopy::formats {

static_assert(std::endian::native == std::endian::little);

// These take 1 to 8 bytes.
inline uint64_t FromLittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

inline std::string ToLittleEndian(uint64_t value, size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

inline absl::Status CheckHeaderFits(uint64_t header_end, uint64_t file_size) {
  if (header_end <= file_size) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "it is truncated: it has %d bytes and its header alone needs %d",
               file_size, header_end);
}

inline absl::Status CheckDataSize(uint64_t described, uint64_t present) {
  if (described == present) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "it %s: its header describes %d bytes of data and it has %d",
               present < described ? "is truncated" : "has trailing bytes",
               described, present);
}

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_FRAMING_H_
