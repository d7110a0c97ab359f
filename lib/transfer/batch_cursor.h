#ifndef PEERCOPY_LIB_TRANSFER_BATCH_CURSOR_H_
#define PEERCOPY_LIB_TRANSFER_BATCH_CURSOR_H_

#include <cstdint>

#include "absl/types/span.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

// Walks a batch's segments, joining adjacent ones and turning offsets into
// addresses.
class BatchCursor {
 public:
  // From this size on, a copy engine is no slower than a gather.
  static constexpr uint64_t kLargeBytes = kMiB;
  // One warp may have to copy a whole piece.
  static constexpr uint64_t kPieceBytes = 32 * kKiB;

  explicit BatchCursor(absl::Span<const Strand> strands)
      : strand_(strands.data()), last_(strands.data() + strands.size()) {}

  // Puts one large piece or many small ones into `table`, up to `most_bytes` in
  // all. Each lies within one block at both ends.
  struct Taken {
    uint64_t count = 0;
    uint64_t bytes = 0;
  };
  Taken Take(absl::Span<Segment> table, uint64_t most_bytes);

 private:
  // Takes small segments that need no joining or cutting, as most do not.
  void TakePlain(absl::Span<Segment> table, uint64_t most_bytes, Taken& taken);
  // False at the end.
  bool NextRun();

  const Strand* strand_;
  const Strand* const last_;
  size_t next_ = 0;
  // What is left of the joined segments at hand.
  Segment run_{};
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_BATCH_CURSOR_H_
