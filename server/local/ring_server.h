#ifndef PEERCOPY_SERVER_LOCAL_RING_SERVER_H_
#define PEERCOPY_SERVER_LOCAL_RING_SERVER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "lib/base/mutex.h"
#include "lib/base/shared_memory.h"
#include "lib/base/unique_fd.h"
#include "lib/ops/engine.h"
#include "lib/transfer/inlet.h"
#include "lib/wire/ring_format.h"

namespace peercopy {

// The daemon's end of one client's ring. It copies each request out once and
// never waits for the client, so whatever that client does harms only itself.
class RingServer final : public Inlet,
                         public std::enable_shared_from_this<RingServer> {
 public:
  // `hang_up` is called, on the loop, if the client breaks the protocol.
  static absl::StatusOr<std::shared_ptr<RingServer>> Create(
      Engine& engine, const Caller& caller, Task hang_up);

  int memory_fd() const { return memory_.fd(); }
  // After this returns, nothing more is taken from the ring.
  void Close() { closed_ = true; }

  bool Poll() override;
  void SetAsleep(bool asleep) override { ring_.daemon_asleep = asleep; }
  int doorbell() const override { return doorbell_.get(); }
  bool closed() const override { return closed_; }

 private:
  struct Slot {
    std::atomic<bool> busy = false;
    // Used only by the loop.
    OperationPtr operation;
  };

  RingServer(Engine& engine, const Caller& caller, Task hang_up,
             Budget::Charge charge, SharedMemory memory, UniqueFd doorbell);

  // False if the request is malformed.
  bool Accept(const wire::RingRequest& request);
  VerbPtr MakeVerb(const wire::RingRequest& request);
  CopySpec ReadCopy(const wire::RingRequest& request) const;

  Done<CopyResult> CompletingCopy(uint16_t slot);
  Done<uint64_t> CompletingWithValue(uint16_t slot);
  void Complete(wire::RingOutcome outcome, const absl::Status& status,
                std::string_view text = {}) ABSL_LOCKS_EXCLUDED(mutex_);

  Engine& engine_;
  const Caller caller_;
  Task hang_up_;
  const Budget::Charge charge_;
  const SharedMemory memory_;
  wire::RingMemory& ring_;
  const UniqueFd doorbell_;
  std::atomic<bool> closed_ = false;
  uint64_t taken_ = 0;
  std::array<Slot, wire::kRingSlots> slots_;

  Mutex mutex_;
  uint64_t completed_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_RING_SERVER_H_
