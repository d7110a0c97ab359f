#ifndef PEERCOPY_SERVER_REMOTE_PIPELINE_H_
#define PEERCOPY_SERVER_REMOTE_PIPELINE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <type_traits>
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
#include "server/remote/peer.h"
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

  // What a failure would leave behind.
  enum class Stage {
    // Only drafts are written.
    kUnseen,
    kInPlace,
    // One call is making the whole result appear.
    kCommitting,
    kDelivered,
  };

  // It gives up when nothing has moved for as long as `patience`.
  Pipeline(const Home& home, Peer& peer, Duration patience, Progress& progress);
  // Closes its leases, and does not use `progress`.
  ~Pipeline() { Release(); }

  // Comes before any other call.
  absl::Status Reach();
  // From kCommitting on, a cancellation gives the call at hand time to end.
  absl::Status Enter(Stage stage);

  Engine& engine() const { return home_.engine; }

  // Runs the verb that `make` builds from the arguments and a callback.
  template <typename Result, typename Make, typename... Arguments>
  absl::StatusOr<Result> Here(Make make, Arguments&&... arguments) {
    absl::StatusOr<Result> result =
        Await(Start<Result>(make, std::forward<Arguments>(arguments)...));
    RETURN_IF_ERROR(BlameThisEnd(result.status()));
    return result;
  }

  // Makes a call to the peer, which runs it at most once.
  template <typename Call>
  auto OnceThere(Call call) {
    auto result = call(peer_client_->client(), NextOptions());
    if (result.ok()) NoteLife();
    return result;
  }
  // The same, and again if the peer's worker died with it.
  template <typename Call>
  auto There(Call call) {
    while (true) {
      auto result = OnceThere(call);
      if (ReasonOf(result.status()) != Reason::kOutcomeUnknown) return result;
    }
  }

  // A lease on the peer, for as long as the pipeline. `hold` may be empty.
  absl::StatusOr<const Lease*> LeaseThere(const BufferRef& hold);

  // Each moves `size` bytes, checksummed, from the buffer that a lease holds.
  // The lease `into` owns or holds the buffer `to`. Send() closes it if it
  // holds that and a write could still be on its way.
  absl::Status Send(Id from, uint64_t offset, const Lease& into,
                    const BufferOffset& to, uint64_t size);
  absl::Status Receive(const Lease& from, uint64_t offset,
                       const BufferOffset& to, uint64_t size);
  // One message's worth needs no lease.
  absl::Status ReceivePiece(const BufferRef& from, uint64_t offset,
                            const BufferOffset& to, uint64_t size);

  // Gives it back. If it is an error, it ends the shipment and is not the
  // peer's.
  absl::Status BlameThisEnd(absl::Status failure) ABSL_LOCKS_EXCLUDED(mutex_);
  // Closes the leases. False if the peer had given one up already.
  bool Release();
  // The same, and gives the failure as the shipment's caller should see it.
  absl::Status Fail(const absl::Status& status, const std::string& peer);

 private:
  template <typename Result>
  struct Started {
    OperationPtr operation;
    std::future<absl::StatusOr<Result>> result;
  };

  // The two halves of Here(), which blame nobody.
  template <typename Result, typename Make, typename... Arguments>
  absl::StatusOr<Started<Result>> Start(Make make, Arguments&&... arguments) {
    std::promise<absl::StatusOr<Result>> promise;
    auto future = promise.get_future();
    absl::StatusOr<VerbPtr> verb = make(
        std::forward<Arguments>(arguments)...,
        [promise = std::move(promise)](absl::StatusOr<Result> result) mutable {
          promise.set_value(std::move(result));
        });
    RETURN_IF_ERROR(verb.status());
    return Started<Result>{
        home_.engine.Submit({.is_courier = true}, *std::move(verb)),
        std::move(future)};
  }
  template <typename Result>
  absl::StatusOr<Result> Await(absl::StatusOr<Started<Result>> started) {
    RETURN_IF_ERROR(started.status());
    while (started->result.wait_for(std::chrono::milliseconds(50)) !=
           std::future_status::ready) {
      // This wait is not the peer's fault.
      NoteLife();
      if (progress_.cancelled && stage_ < Stage::kCommitting) {
        home_.engine.Cancel(*started->operation);
      }
    }
    return started->result.get();
  }
  // Repeats `attempt` while other messages fill the budget, and blames this end
  // for its failure.
  template <typename Attempt>
  std::invoke_result_t<Attempt> OnceThereIsRoom(Attempt attempt) {
    while (true) {
      auto result = attempt();
      if (ReasonOf(result.status()) != Reason::kLimitReached || ShouldStop()) {
        RETURN_IF_ERROR(BlameThisEnd(result.status()));
        return result;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  void NoteLife() { last_life_ = Clock().Now(); }
  bool ShouldStop() const;
  // With a new request id.
  CallOptions NextOptions() const;
  CallOptions OptionsForMoving(uint64_t size);
  using Read = absl::FunctionRef<absl::StatusOr<Moved>(
      const Mover&, const ByteSink&, const CallOptions&)>;
  absl::Status WriteWhatIsRead(const BufferOffset& to, uint64_t size,
                               Read read);
  // Waits for the oldest until at most `most` are left.
  void AwaitWrites(size_t most) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status own_failure() const ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status ExplainPeer(const absl::Status& status,
                           bool leases_lasted) const;

  const Home home_;
  Peer& peer_;
  const Duration patience_;
  Progress& progress_;
  CallOptions options_;
  std::optional<PatientClient> peer_client_;
  std::deque<Lease> leases_;
  Stage stage_ = Stage::kUnseen;
  Instant stage_began_;
  std::atomic<Instant> last_life_ = Clock().Now();
  std::atomic<bool> failed_here_ = false;
  mutable Mutex mutex_;
  std::deque<Started<uint64_t>> writes_ ABSL_GUARDED_BY(mutex_);
  absl::Status own_failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REMOTE_PIPELINE_H_
