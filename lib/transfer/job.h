#ifndef PEERCOPY_LIB_TRANSFER_JOB_H_
#define PEERCOPY_LIB_TRANSFER_JOB_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "absl/functional/any_invocable.h"
#include "lib/base/executor.h"
#include "lib/memory/staging_pool.h"
#include "lib/transfer/plan.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

// One running transfer: a pipeline of chunks, each making one or two hops. All
// calls are made by the device loop that owns it.
class Job {
 public:
  Job(Transfer transfer, const ChunkLimits& limits, Progress& progress,
      StagingPool& pool, Executor& cpu);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Notes what has landed and queues at most one more chunk on each hop. Gives
  // whether anything happened. An error is fatal to the device.
  absl::StatusOr<bool> Advance();

  // Whether it has nothing in flight and nothing more to start.
  bool finished() const { return retired() == first_.started && !WantsMore(); }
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
    uint64_t ticket = 0;
    std::atomic<bool> on_cpu = false;
  };
  // Chunks pass through a stage in order.
  struct Stage {
    Hop hop = Hop::kNone;
    Lane* lane = nullptr;
    uint64_t started = 0;
    uint64_t landed = 0;
  };

  bool staged() const { return second_.hop != Hop::kNone; }
  uint64_t retired() const { return (staged() ? second_ : first_).landed; }
  bool WantsMore() const { return !plan_.done() && !progress_.cancelled; }
  InFlight& At(uint64_t index) { return in_flight_[index % kWindow]; }

  const Lanes& LocalLanes() const;
  Stage MakeStage(Hop hop) const;
  bool HasRoom(const Stage& stage) const;
  absl::Status Collect(Stage& stage);
  absl::Status Start(Stage& stage, Address destination, Address source);
  absl::Status Queue(Stream& stream, Address destination, Address source,
                     uint64_t size) const;
  void RunOnCpu(const Chunk& chunk, Address destination, Address source) const;

  Transfer transfer_;
  Plan plan_;
  Progress& progress_;
  StagingPool& pool_;
  Executor& cpu_;
  Stage first_;
  Stage second_;
  std::array<InFlight, kWindow> in_flight_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_JOB_H_
