// Requests that make many copies at once. peercopy/v1/resources.proto describes
// their fields.

#ifndef PEERCOPY_LIB_BASE_PEERCOPY_BATCH_H_
#define PEERCOPY_LIB_BASE_PEERCOPY_BATCH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "peercopy/types.h"

namespace peercopy {

using Numbers = absl::Span<const uint64_t>;

// Where one end's segments are. Segment i starts at offset + indices[i] *
// stride, or without indices at offset + i * stride.
struct Places {
  uint64_t offset = 0;
  uint64_t stride = 1;
  std::optional<Numbers> indices;
  // How far from `offset` they may reach. Absent means to the buffer's end.
  std::optional<uint64_t> extent;
};

// Segments from one buffer to another. It refers to its arrays, which the
// client library reads before its call returns.
struct BatchPart {
  static BatchPart Segments(BufferRef source, BufferRef destination,
                            Numbers source_offsets, Numbers destination_offsets,
                            Numbers sizes) {
    return {std::move(source),
            std::move(destination),
            {.indices = source_offsets},
            {.indices = destination_offsets},
            0,
            sizes};
  }
  // An end without indices has its blocks one after the other.
  static BatchPart Blocks(BufferRef source, BufferRef destination,
                          std::optional<Numbers> source_blocks,
                          std::optional<Numbers> destination_blocks,
                          uint64_t block_size) {
    return {std::move(source),
            std::move(destination),
            {0, block_size, source_blocks},
            {0, block_size, destination_blocks},
            block_size};
  }
  static BatchPart Pitched(BufferRef source, BufferRef destination,
                           uint64_t source_pitch, uint64_t destination_pitch,
                           uint64_t width, uint64_t rows) {
    return {std::move(source),
            std::move(destination),
            {0, source_pitch},
            {0, destination_pitch},
            width,
            {},
            rows};
  }

  uint64_t count() const {
    return from.indices ? from.indices->size()
           : to.indices ? to.indices->size()
           : sizes      ? sizes->size()
                        : rows;
  }

  BufferRef source;
  BufferRef destination;
  Places from;
  Places to;
  // Of every segment, unless there are `sizes`.
  uint64_t size = 0;
  std::optional<Numbers> sizes;
  // How many segments there are, unless an array says.
  uint64_t rows = 0;
};

struct BatchSpec {
  std::vector<BatchPart> parts;
  RouteDemand route = RouteDemand::kAuto;
  std::string raise_counter;
};

// Give `buffer` to write in place, or `new_buffer` to create or replace.
struct BroadcastTarget {
  BufferRef buffer;
  uint64_t offset = 0;
  std::optional<NewBuffer> new_buffer;
};

struct BroadcastSpec {
  BufferRef source;
  Range range;
  std::vector<BroadcastTarget> targets;
  RouteDemand route = RouteDemand::kAuto;
  std::string raise_counter;
};

inline constexpr uint64_t kMaxBatchSegments = 1 << 20;
inline constexpr uint64_t kMaxBatchParts = 4096;
inline constexpr uint64_t kMaxBroadcastTargets = 64;

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_PEERCOPY_BATCH_H_
