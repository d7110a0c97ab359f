#ifndef PEERCOPY_TESTS_SIM_RIG_H_
#define PEERCOPY_TESTS_SIM_RIG_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/ops/engine.h"
#include "lib/ops/verbs.h"
#include "tests/sim/matchers.h"
#include "tests/sim/memory_keeper.h"
#include "tests/sim/simulation.h"

namespace peercopy::test {

std::string RandomBytes(uint64_t size, uint64_t seed = 1);

enum class Backend { kHost, kFakeCuda, kCuda };

struct RigOptions {
  Backend backend = Backend::kHost;
  std::optional<SimOptions> sim;
  // Runs everything on the test's thread, in an order drawn from the seed.
  bool stepped = false;
  FabricOptions fabric{
      .host_budget = 16 * kGiB, .staging_bytes = 8 * kMiB, .slot_bytes = kMiB};
  // Tenants besides the operator.
  std::map<std::string, Quota> tenants;
};

// A submitted verb, as a test sees it.
template <typename Result>
struct Pending {
  struct Outcome {
    absl::StatusOr<Result> result;
    std::atomic<bool> ready = false;
  };
  bool done() const { return outcome->ready; }

  std::shared_ptr<Outcome> outcome = std::make_shared<Outcome>();
  OperationPtr operation;
};

class SteppedClock;
class SteppedExecutor;

// An engine with blocking calls. When destroyed, it fails the test if the
// simulation saw a violation or a leak.
class Rig {
 public:
  // NotFound if the back end needs a GPU and there is no driver.
  static absl::StatusOr<std::unique_ptr<Rig>> Create(const RigOptions& options);
  // A stepped simulation on the host back end.
  static std::unique_ptr<Rig> Stepped(SimOptions sim = {},
                                      RigOptions options = {});
  ~Rig();

  // Ends the engines and the fabric as a dying worker would, and lets new ones
  // take over.
  absl::Status ReplaceWorker();
  MemoryKeeper& keeper() { return keeper_; }

  // Later calls are this tenant's.
  void ActAs(const std::string& tenant) { engine_ = engines_.at(tenant).get(); }
  Engine& engine() { return *engine_; }
  Simulation& sim() { return *sim_; }
  int device_count() const { return engine_->fabric().device_count(); }
  // The built-in kernel of a device, counting round.
  std::string kernel(int device) const {
    return engine_->fabric().info(device % device_count()).kernel;
  }
  // All memory that is charged, once what was dropped has been released.
  uint64_t UsedBytes();

  // Lets the engine make a little progress.
  void Step(int count = 1);
  void AdvanceClock(Duration duration);

  // Submits `make(arguments..., done)`.
  template <typename Result, typename Make, typename... Arguments>
  Pending<Result> Start(Make make, Arguments&&... arguments) {
    Pending<Result> pending;
    Done<Result> done = [outcome =
                             pending.outcome](absl::StatusOr<Result> result) {
      outcome->result = std::move(result);
      outcome->ready = true;
    };
    pending.operation = engine_->Submit(
        caller, make(std::forward<Arguments>(arguments)..., std::move(done)));
    return pending;
  }
  template <typename Result>
  absl::StatusOr<Result> Await(const Pending<Result>& pending) {
    while (!pending.done()) Step();
    return pending.outcome->result;
  }
  template <typename Result, typename Make, typename... Arguments>
  absl::StatusOr<Result> Run(Make make, Arguments&&... arguments) {
    return Await(Start<Result>(make, std::forward<Arguments>(arguments)...));
  }

  Pending<uint64_t> StartWrite(BufferRef buffer, uint64_t offset,
                               std::string bytes);
  Pending<std::string> StartRead(BufferRef buffer, Range range = {},
                                 Id lease = 0);
  Pending<CopyResult> StartCopy(CopySpec spec) {
    return Start<CopyResult>(verbs::Copy, std::move(spec));
  }

  Pending<CopyResult> StartBatch(BatchSpec spec,
                                 std::shared_ptr<const void> arrays = nullptr) {
    return Start<CopyResult>(verbs::CopyBatch, std::move(spec),
                             std::move(arrays), verbs::Origin::kOneRequest);
  }
  absl::StatusOr<CopyResult> Batch(BatchSpec spec) {
    return Await(StartBatch(std::move(spec)));
  }
  absl::StatusOr<std::vector<CopyResult>> Broadcast(BroadcastSpec spec) {
    return Run<std::vector<CopyResult>>(verbs::Broadcast, std::move(spec));
  }

  absl::StatusOr<BufferInfo> Allocate(NewBuffer buffer, uint64_t size) {
    return Run<BufferInfo>(verbs::Allocate, std::move(buffer), size);
  }
  absl::StatusOr<BufferInfo> Free(BufferRef buffer) {
    return Run<BufferInfo>(verbs::Free, std::move(buffer));
  }
  absl::StatusOr<CopyResult> Copy(CopySpec spec) {
    return Await(StartCopy(std::move(spec)));
  }

  // These two end the test's process if they fail.
  BufferInfo Put(NewBuffer buffer, std::string_view bytes);
  std::string Get(BufferRef buffer, Range range = {}) {
    return Await(StartRead(std::move(buffer), range)).value();
  }

  // On whose behalf verbs are submitted.
  Caller caller;

 private:
  explicit Rig(RigOptions options) : options_(std::move(options)) {}

  absl::Status StartWorker();
  void EndWorker();

  const RigOptions options_;
  MemoryKeeper keeper_;
  std::unique_ptr<Simulation> sim_;
  std::unique_ptr<Fabric> fabric_;
  std::map<std::string, std::unique_ptr<Engine>> engines_;
  Engine* engine_ = nullptr;
  // Set if stepped, and owned by the engine.
  SteppedClock* clock_ = nullptr;
  std::vector<SteppedExecutor*> executors_;
  std::mt19937_64 random_;
};

}  // namespace peercopy::test

#endif  // PEERCOPY_TESTS_SIM_RIG_H_
