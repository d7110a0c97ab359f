#ifndef PEERCOPY_SERVER_LOCAL_RING_SERVER_H_
#define PEERCOPY_SERVER_LOCAL_RING_SERVER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/base/mutex.h"
#include "lib/base/shared_memory.h"
#include "lib/base/unique_fd.h"
#include "lib/ops/engine.h"
#include "lib/transfer/inlet.h"
#include "lib/wire/ring_format.h"
#include "server/local/coalescer.h"
#include "server/local/ring_outcomes.h"

namespace peercopy {

// The daemon's end of one client's ring. It copies each request out once and
// never waits for the client, so whatever that client does harms only itself.
class RingServer final : public Inlet,
                         public std::enable_shared_from_this<RingServer> {
 public:
  // A client's memory, and how many entries each of its queues has had.
  struct Ring {
    SharedMemory memory;
    Budget::Charge charge;
    uint64_t requests = 0;
    uint64_t outcomes = 0;
  };

  // `hang_up` is called, on the loop, if the client breaks the protocol.
  static absl::StatusOr<std::shared_ptr<RingServer>> Create(
      Engine& engine, const Caller& caller, Ring ring, Task hang_up);

  // Returns once all that was taken has been submitted, and leaves the rest to
  // another worker.
  void TakeNoMore();
  // After this returns, nothing more is taken from the ring.
  void Close() { closed_ = true; }

  bool Poll() override;
  void SetAsleep(bool asleep) override { ring_.daemon_asleep = asleep; }
  int doorbell() const override { return doorbell_.get(); }
  bool closed() const override { return closed_; }

 private:
  RingServer(Engine& engine, const Caller& caller, Ring ring, Task hang_up,
             UniqueFd doorbell);

  bool MustWait(const wire::RingRequest& request) const;
  // False if the request is malformed.
  bool Accept(const wire::RingRequest& request);
  bool SubmitHeld(bool all);
  void Submit(uint16_t slot, VerbPtr verb);
  // Null if there is nothing to do.
  absl::StatusOr<VerbPtr> MakeVerb(const wire::RingRequest& request,
                                   CopySpec spec);
  absl::StatusOr<VerbPtr> MakeBatch(uint16_t slot, CopySpec spec);
  CopySpec ReadCopy(const wire::RingRequest& request) const;
  template <typename Result>
  Done<Result> Completing(uint16_t slot);

  Engine& engine_;
  const Caller caller_;
  Task hang_up_;
  const Budget::Charge charge_;
  const SharedMemory memory_;
  wire::RingMemory& ring_;
  const UniqueFd doorbell_;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> closed_ = false;
  RingOutcomes outcomes_;
  // The rest is used only by the loop.
  Coalescer coalescer_;
  uint64_t taken_;
  uint64_t submitted_ = 0;
  std::array<OperationPtr, wire::kRingSlots> operations_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_RING_SERVER_H_
