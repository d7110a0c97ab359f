#ifndef PEERCOPY_LIB_TRANSFER_SEGMENT_TABLE_H_
#define PEERCOPY_LIB_TRANSFER_SEGMENT_TABLE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/device/segment.h"
#include "lib/memory/block.h"
#include "peercopy/batch.h"

namespace peercopy {

// A buffer that a batch reads or writes.
struct BatchEnd {
  const Storage* storage = nullptr;
  uint64_t size = 0;
};

struct BatchLeg {
  const BatchPart* part = nullptr;
  // Indices of ends.
  size_t source = 0;
  size_t destination = 0;
};

// A batch's segments, part after part, as offsets in their buffers.
class SegmentTable {
 public:
  // Reads each number of the parts' arrays once, because a client may still be
  // changing them. Refuses a segment that is out of range or writes what
  // another touches. The parts have passed CheckShape().
  static absl::StatusOr<std::shared_ptr<const SegmentTable>> Make(
      absl::Span<const BatchLeg> legs, absl::Span<const BatchEnd> ends,
      Budget& host_budget);

  absl::Span<const Segment> segments(size_t leg) const {
    return {&segments_[starts_[leg]], starts_[leg + 1] - starts_[leg]};
  }
  uint64_t bytes(size_t leg) const { return bytes_[leg]; }

 private:
  // Such as "segment 5 of part 0".
  std::string Label(uint64_t index) const;

  Budget::Charge charge_{nullptr, {}};
  std::unique_ptr<Segment[]> segments_;
  std::vector<uint64_t> starts_ = {0};
  std::vector<uint64_t> bytes_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_SEGMENT_TABLE_H_
