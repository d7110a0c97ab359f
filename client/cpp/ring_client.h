#ifndef PEERCOPY_CLIENT_CPP_RING_CLIENT_H_
#define PEERCOPY_CLIENT_CPP_RING_CLIENT_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/line.h"
#include "client/cpp/stream_marks.h"
#include "lib/base/mutex.h"
#include "lib/base/shared_memory.h"
#include "lib/base/unique_fd.h"
#include "lib/wire/ring_format.h"
#include "peercopy/options.h"
#include "peercopy/types.h"

namespace peercopy {

// An operation that was given to a ring.
class Ticket {
 public:
  bool done() const { return done_.load(std::memory_order_acquire); }
  // Once done.
  absl::StatusOr<CopyResult>& outcome() { return outcome_; }

 private:
  friend class RingClient;
  static constexpr int kNotSent = -1;

  std::atomic<bool> done_ = false;
  absl::StatusOr<CopyResult> outcome_ = CopyResult();
  int slot_ = kNotSent;
  bool waits_ = false;
  bool cancelled_ = false;
  std::shared_ptr<void> keep_alive_;
};
using TicketPtr = std::shared_ptr<Ticket>;

// The client's end of a ring. Operations reach the daemon in the order given.
// Whichever thread is waiting collects the outcomes of all. Thread safe.
class RingClient {
 public:
  // It is suspended at first.
  explicit RingClient(SharedMemory memory);

  int memory_fd() const { return memory_.fd(); }

  // How many entries each queue has had.
  struct Counts {
    uint64_t requests = 0;
    uint64_t outcomes = 0;
  };
  // Once the worker has gone: holds all new operations back.
  Counts Suspend() ABSL_LOCKS_EXCLUDED(mutex_);
  // Once the next has answered: sends it what is known not to have run, and
  // fails what may have.
  void Resume(UniqueFd doorbell) ABSL_LOCKS_EXCLUDED(mutex_);
  // If none answers: fails all but the releases.
  void GiveUp(const absl::Status& why) ABSL_LOCKS_EXCLUDED(mutex_);

  // Never blocks. The operation is held, with all after it, until `marks` have
  // been passed and a slot is free. Waits overtake those that are held.
  TicketPtr Submit(wire::RingKind kind, const CopySpec& spec,
                   StreamMarks marks = {},
                   std::shared_ptr<void> keep_alive = nullptr)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits while so many are held that memory would grow without bound.
  absl::Status AwaitRoom(const CallOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // An error means that the wait ended, not the operation.
  absl::Status Await(const Ticket& ticket, const CallOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Cancel(Ticket& ticket) ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits for the outcome, and cancels the operation if the call ends first.
  // `keep_alive` is kept for as long as the operation runs.
  absl::StatusOr<CopyResult> Finish(Ticket& ticket, const CallOptions& options,
                                    const std::shared_ptr<void>& keep_alive =
                                        nullptr) ABSL_LOCKS_EXCLUDED(mutex_);

  // Collects the outcomes that have come, without waiting.
  void Collect() ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether any operation but a wait is unfinished.
  bool busy() const { return unfinished_ > 0; }
  // Waits must leave slots for the operations that would end them.
  bool takes_waits() const { return waits_ < wire::kRingSlots / 2; }
  absl::Status AwaitIdle(const CallOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Sends held operations and collects for those that keep something alive,
  // until Close(). It needs a thread of its own.
  void Tend() ABSL_LOCKS_EXCLUDED(mutex_);
  // Ends every operation, present and future, with `why`.
  void Close(const absl::Status& why) ABSL_LOCKS_EXCLUDED(mutex_);
  bool closed() const { return closed_; }

 private:
  struct Held {
    TicketPtr ticket;
    wire::RingKind kind;
    CopySpec spec;
    StreamMarks marks;
  };
  struct Slot {
    TicketPtr ticket;
    wire::RingRequest request;
    // In the queue of requests.
    uint64_t position;
  };
  // What finished tickets kept alive. It is dropped after the lock is released.
  using Dropped = std::vector<std::shared_ptr<void>>;

  void Send(TicketPtr ticket, wire::RingKind kind, const CopySpec& spec)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Push(const wire::RingRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Ends those that the next worker is not to get, which with `why` is nearly
  // all. Gives the slots of the others, in order.
  std::vector<uint16_t> SortOutTheLost(const absl::Status& why,
                                       Dropped& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendHeld(Dropped& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasOutcome() const;
  void TakeOutcomes(Dropped& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Complete(Ticket& ticket, absl::StatusOr<CopyResult> outcome,
                Dropped& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AwaitCondition(absl::FunctionRef<bool()> condition,
                              const CallOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const SharedMemory memory_;
  wire::RingMemory& ring_;
  // These change only under the lock.
  std::atomic<uint64_t> collected_ = 0;
  std::atomic<uint64_t> unfinished_ = 0;
  std::atomic<uint64_t> waits_ = 0;
  std::atomic<uint64_t> held_count_ = 0;
  std::atomic<bool> closed_ = false;

  Mutex mutex_;
  CondVar needs_tending_;
  absl::Status why_closed_ ABSL_GUARDED_BY(mutex_);
  // Not valid while it is suspended.
  UniqueFd doorbell_ ABSL_GUARDED_BY(mutex_);
  uint64_t pushed_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t keeping_alive_ ABSL_GUARDED_BY(mutex_) = 0;
  bool tender_asleep_ ABSL_GUARDED_BY(mutex_) = false;
  std::array<Slot, wire::kRingSlots> slots_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint16_t> free_slots_ ABSL_GUARDED_BY(mutex_);
  std::list<Held> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_RING_CLIENT_H_
