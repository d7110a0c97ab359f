#ifndef PEERCOPY_LIB_TRANSFER_JOB_H_
#define PEERCOPY_LIB_TRANSFER_JOB_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/executor.h"
#include "lib/memory/staging_pool.h"
#include "lib/transfer/plan.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

// What a device loop lends to its jobs.
struct Workshop {
  ChunkLimits limits;
  // For bytes on their way, and for the segments of a gather.
  StagingPool slots;
  StagingPool tables;
  Executor& cpu;
};

// One running transfer: a pipeline of chunks, each making one or two hops. All
// calls are made by the device loop that owns it.
class Job {
 public:
  Job(Transfer transfer, Progress& progress, Workshop& workshop);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // One notes what has landed; the other queues at most one more chunk on each
  // hop. Each gives whether anything happened. An error is fatal to the device.
  absl::StatusOr<bool> Collect();
  absl::StatusOr<bool> Issue();

  // The device time that it has asked for so far, where a full chunk is 1.
  double turns() const { return plan_.turns(); }

  // Whether it has nothing in flight and nothing more to start.
  bool finished() const { return retired_ == first().started && !WantsMore(); }
  // Once finished: whether every byte was moved.
  bool complete() const { return plan_.done(); }

  // Whether a CPU thread may still call into the transfer's ends.
  bool cpu_busy() const;
  // After a fatal error: drops all but the memory, which may still be in use.
  void Abandon();

 private:
  // Two chunks queued on each hop keep both busy.
  static constexpr uint64_t kStagedWindow = 4;
  static constexpr uint64_t kWindow = 8;

  struct InFlight {
    Chunk chunk;
    Address slot = 0;
    Address table = 0;
    std::atomic<bool> on_cpu = false;
  };

  // Chunks pass through a stage in order.
  struct Stage {
    Hop hop = Hop::kNone;
    // Where its bytes end up, unless that is a Consumer.
    const Region* destination = nullptr;
    Lane* lane = nullptr;
    uint64_t started = 0;
    uint64_t landed = 0;
    std::array<uint64_t, kWindow> tickets;
  };

  // What one stage moves: `only`, or the segments in `table`, or in a staged
  // batch both, the one across the link and the others within the device.
  struct Move {
    Segment only;
    absl::Span<const Segment> table;
  };

  const Stage& first() const { return stages_.front(); }
  bool staged() const { return stages_.size() > 1; }
  bool takes_slots() const { return staged() && transfer_.through == nullptr; }
  bool small() const { return transfer_.size <= Backlog::kSmallBytes; }
  bool WantsMore() const { return !plan_.done() && !progress_.cancelled; }
  InFlight& At(uint64_t index) { return in_flight_[index % kWindow]; }

  const Lanes& LocalLanes() const;
  Stage MakeStage(Hop hop, const Region* destination) const;
  bool HasRoom(const Stage& stage) const;
  bool CanStartChunk() const;
  absl::Status StartChunk();
  // Out of the slot, for a stage after the first.
  Move Unloading(const Stage& stage);
  absl::StatusOr<bool> Collect(Stage& stage);
  void Retire();
  absl::Status Start(Stage& stage, const Move& move);
  absl::Status Queue(Stream& stream, const Stage& stage,
                     const Move& move) const;
  void RunOnCpu(uint64_t offset, const Move& move) const;

  Transfer transfer_;
  Plan plan_;
  Progress& progress_;
  Workshop& workshop_;
  // The first hop, and then a second one for each destination.
  absl::InlinedVector<Stage, 2> stages_;
  uint64_t retired_ = 0;
  std::array<InFlight, kWindow> in_flight_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_JOB_H_
