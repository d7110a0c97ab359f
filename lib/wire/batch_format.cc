#include "lib/wire/batch_format.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::wire {
namespace {

constexpr uint64_t kWord = sizeof(uint64_t);

struct End {
  uint64_t id;
  uint64_t offset;
  uint64_t stride;
  uint64_t extent;
  uint8_t name_size;
  uint8_t has_extent;
  uint8_t has_indices;
  // A Location, or 0.
  uint8_t side;
};

// After it come the two names and the three arrays, each padded to whole words.
struct Header {
  End from;
  End to;
  uint64_t count;
  uint64_t size;
  uint8_t has_sizes;
};

End Describe(const BufferRef& buffer, const Places& places) {
  return {buffer.id,
          places.offset,
          places.stride,
          places.extent.value_or(0),
          static_cast<uint8_t>(buffer.name.size()),
          places.extent.has_value(),
          places.indices.has_value(),
          buffer.side ? static_cast<uint8_t>(*buffer.side) : uint8_t{0}};
}

// Calls `put` with each piece's bytes and their number.
void ForEachPiece(absl::Span<const BatchPart> parts, auto put) {
  for (const BatchPart& part : parts) {
    const Header header{Describe(part.source, part.from),
                        Describe(part.destination, part.to), part.count(),
                        part.size, part.sizes.has_value()};
    put(&header, sizeof header);
    put(part.source.name.data(), header.from.name_size);
    put(part.destination.name.data(), header.to.name_size);
    for (const std::optional<Numbers>& array :
         {part.from.indices, part.to.indices, part.sizes}) {
      if (array) put(array->data(), array->size() * kWord);
    }
  }
}

absl::Status Malformed() {
  return Error(Reason::kInvalidRequest, "the batch's description is malformed");
}

absl::StatusOr<const char*> Take(absl::Span<const char>& bytes, uint64_t size) {
  size = RoundUp(size, kWord);
  if (size > bytes.size()) return Malformed();
  return std::exchange(bytes, bytes.subspan(size)).data();
}

absl::Status TakeEnd(absl::Span<const char>& bytes, const End& end,
                     BufferRef& buffer, Places& places) {
  ASSIGN_OR_RETURN(const char* name, Take(bytes, end.name_size));
  if (end.side > static_cast<uint8_t>(Location::kHost)) return Malformed();
  if (end.side != 0) buffer.side = static_cast<Location>(end.side);
  buffer.id = end.id;
  buffer.name.assign(name, end.name_size);
  places = {end.offset, end.stride};
  if (end.has_extent != 0) places.extent = end.extent;
  return absl::OkStatus();
}

}  // namespace

uint64_t EncodedSize(absl::Span<const BatchPart> parts) {
  uint64_t total = 0;
  ForEachPiece(parts, [&](const void* /*piece*/, uint64_t size) {
    total += RoundUp(size, kWord);
  });
  return total;
}

void EncodeParts(absl::Span<const BatchPart> parts, char* into) {
  ForEachPiece(parts, [&](const void* piece, uint64_t size) {
    std::copy_n(static_cast<const char*>(piece), size, into);
    into += RoundUp(size, kWord);
  });
}

absl::StatusOr<std::vector<BatchPart>> DecodeParts(
    absl::Span<const char> bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kWord != 0) {
    return Malformed();
  }
  std::vector<BatchPart> parts;
  while (!bytes.empty()) {
    Header header;
    ASSIGN_OR_RETURN(const char* shared, Take(bytes, sizeof header));
    std::memcpy(&header, shared, sizeof header);
    // Keeps the compiler from reading the shared header again instead.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (header.count > kMaxBatchSegments || parts.size() == kMaxBatchParts) {
      return Malformed();
    }
    BatchPart& part = parts.emplace_back(
        BatchPart{.size = header.size, .rows = header.count});
    RETURN_IF_ERROR(TakeEnd(bytes, header.from, part.source, part.from));
    RETURN_IF_ERROR(TakeEnd(bytes, header.to, part.destination, part.to));
    for (const auto& [present, array] :
         {std::pair(header.from.has_indices, &part.from.indices),
          std::pair(header.to.has_indices, &part.to.indices),
          std::pair(header.has_sizes, &part.sizes)}) {
      if (present == 0) continue;
      ASSIGN_OR_RETURN(const char* numbers, Take(bytes, header.count * kWord));
      array->emplace(reinterpret_cast<const uint64_t*>(numbers), header.count);
    }
  }
  return parts;
}

}  // namespace peercopy::wire
