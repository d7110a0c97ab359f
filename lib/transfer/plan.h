#ifndef PEERCOPY_LIB_TRANSFER_PLAN_H_
#define PEERCOPY_LIB_TRANSFER_PLAN_H_

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "lib/transfer/batch_cursor.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

// Who moves a chunk.
enum class Hop { kNone, kCpu, kLocal, kPeer, kDownload, kUpload, kCompute };

struct ChunkLimits {
  uint64_t local = 0;
  uint64_t peer = 0;
  // A staging slot, and the most that crosses the host link at once.
  uint64_t slot = 0;
};

struct Chunk {
  // From the start of the transfer.
  uint64_t offset = 0;
  uint64_t size = 0;
  // 0 where that end is not a Region. A product's source is the tile's number.
  Address source = 0;
  Address destination = 0;
  // If not 0, the chunk is this many segments in a table instead.
  uint64_t segments = 0;
};

// Cuts a transfer into chunks that each lie within one block at both ends. It
// is a pure function of its arguments.
class Plan {
 public:
  // `transfer` must outlive the plan.
  Plan(const Transfer& transfer, const ChunkLimits& limits);

  // With a second hop, each chunk passes through a staging slot.
  Hop first_hop() const { return first_hop_; }
  Hop second_hop() const { return second_hop_; }
  // Whether the CPU must take one chunk at a time.
  bool serial() const { return serial_; }
  // Whether a local chunk overlaps itself, and so goes by the scratch block.
  bool bounces() const { return bounces_; }

  bool done() const { return planned_ == size_; }
  // The device time of the chunks so far, where the largest would take 1.
  double turns() const {
    return static_cast<double>(planned_) * (1 + also_to_.size()) / turn_bytes_;
  }

  bool is_batch() const { return batch_.has_value(); }
  // These are for a transfer that is contiguous, and for one that is a batch.
  Chunk Next();
  Chunk Next(absl::Span<Segment> table);

 private:
  void ChooseHops(const Transfer& transfer);
  uint64_t ChunkBytes() const;
  void AllowForOverlap();

  const Region* const source_;
  const Region* const destination_;
  const Region* const through_;
  const absl::Span<const Region> also_to_;
  const uint64_t size_;
  std::optional<BatchCursor> batch_;
  Hop first_hop_ = Hop::kNone;
  Hop second_hop_ = Hop::kNone;
  uint64_t turn_bytes_ = 0;
  uint64_t chunk_bytes_ = 0;
  bool backwards_ = false;
  bool serial_ = false;
  bool bounces_ = false;
  uint64_t planned_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_PLAN_H_
