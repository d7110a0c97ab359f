#ifndef PEERCOPY_SERVER_REMOTE_PIPELINE_H_
#define PEERCOPY_SERVER_REMOTE_PIPELINE_H_

#include <atomic>
#include <cstdint>
#include <future>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/mover.h"
#include "lib/base/clock.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"
#include "lib/ops/engine.h"
#include "peercopy/client.h"
#include "server/rpc/payloads.h"

namespace peercopy {

// The two ends of one shipment. Its calls block, and outlast a dropped
// connection.
class Pipeline {
 public:
  struct Home {
    Engine& engine;
    Budget& requests;
    Replies& replies;
  };

  // It gives up when nothing has moved for as long as `patience`.
  Pipeline(const Home& home, Client peer, Duration patience,
           Progress& progress);

  Engine& engine() const { return home_.engine; }

  // Runs the verb that `make` builds from the arguments and a callback.
  template <typename Result, typename Make, typename... Arguments>
  absl::StatusOr<Result> Here(Make make, Arguments&&... arguments) {
    std::promise<absl::StatusOr<Result>> promise;
    auto future = promise.get_future();
    absl::StatusOr<VerbPtr> verb = make(
        std::forward<Arguments>(arguments)...,
        [promise = std::move(promise)](absl::StatusOr<Result> result) mutable {
          promise.set_value(std::move(result));
        });
    const absl::Status made = verb.status();
    if (made.ok()) home_.engine.Submit({}, *std::move(verb));
    absl::StatusOr<Result> result = made.ok() ? future.get() : made;
    result.ok() ? NoteLife() : BlameThisEnd(result.status());
    return result;
  }

  // Makes a call to the peer, which must be safe to repeat.
  template <typename Call>
  auto There(Call call) {
    while (true) {
      auto result = call(peer_, options_);
      if (!ShouldRepeat(result.status())) return result;
    }
  }

  // Each moves `size` bytes, checksummed, from the buffer that a lease holds.
  absl::Status Send(Id from, uint64_t offset, const BufferOffset& to,
                    uint64_t size);
  absl::Status Receive(const Lease& from, uint64_t offset,
                       const BufferOffset& to, uint64_t size);

  // If that is an error, it ends the shipment and is not the peer's.
  void BlameThisEnd(const absl::Status& failure) ABSL_LOCKS_EXCLUDED(mutex_);
  bool failed_here() const { return failed_here_; }
  // A failure as the shipment's caller should see it. `copy` is null for a
  // batch.
  absl::Status Explain(const absl::Status& status, const std::string& peer,
                       const CopySpec* copy) const;

 private:
  using MoveStripe = absl::FunctionRef<absl::StatusOr<Moved>(
      ByteRange stripe, const CallOptions& options)>;
  absl::Status InStripes(uint64_t size, MoveStripe move);
  void NoteLife() { last_life_ = Clock().Now(); }
  bool ShouldStop() const;
  bool ShouldRepeat(const absl::Status& status);

  const Home home_;
  const Client peer_;
  const Duration patience_;
  Progress& progress_;
  CallOptions options_;
  std::atomic<Instant> last_life_ = Clock().Now();
  std::atomic<bool> failed_here_ = false;
  mutable Mutex mutex_;
  absl::Status own_failure_ ABSL_GUARDED_BY(mutex_);
  bool reached_ = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REMOTE_PIPELINE_H_
