#ifndef PEERCOPY_LIB_TRANSFER_FABRIC_H_
#define PEERCOPY_LIB_TRANSFER_FABRIC_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "lib/base/executor.h"
#include "lib/base/keeper.h"
#include "lib/base/units.h"
#include "lib/device/device.h"
#include "lib/memory/allocator.h"
#include "lib/transfer/account.h"
#include "lib/transfer/device_loop.h"
#include "lib/transfer/health.h"
#include "lib/transfer/link_tester.h"
#include "lib/transfer/router.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

// Time and threads. A simulation supplies its own, and steps everything itself.
struct Runtime {
  static Runtime Threaded();

  std::unique_ptr<Clock> clock;
  // For driver calls that can take long: allocating, pinning, making contexts.
  std::unique_ptr<Executor> slow;
  // For freeing, which need not wait behind them.
  std::unique_ptr<Executor> brief;
  // For copying and hashing host memory.
  std::unique_ptr<Executor> cpu;
  // Without, the owner calls Fabric::Poll().
  bool loop_threads = true;
};

struct FabricOptions {
  // Whether that many devices can have their staging pools.
  absl::Status Check(int devices) const;
  // All host memory in blocks, the staging pools included.
  uint64_t host_budget = 0;
  // How many descriptors those blocks may hold.
  uint64_t descriptors = 1 << 16;
  // For each device.
  uint64_t staging_bytes = 48 * kMiB;
  // Smaller slots lose speed on PCIe 5; larger ones hold up small copies.
  uint64_t slot_bytes = 8 * kMiB;
  // Whether devices are shared with other processes in time slices, as GPUs
  // are.
  bool time_sliced = false;
  // Device work that takes this long is a fatal error.
  Duration stall_limit = std::chrono::seconds(60);
  bool peer_access = true;
  // Pairs of device ordinals that are never tested or used, in either
  // direction.
  std::vector<std::pair<int, int>> disabled_links;
};

// The devices with their memory, links and loops: all that moves bytes, with no
// notion of buffers or names. Devices are indices into the platform. Thread
// safe, and must outlive every block and context that it hands out.
class Fabric {
 public:
  // Pins the staging pools and tests every link that no earlier worker has.
  static absl::StatusOr<std::unique_ptr<Fabric>> Create(
      Platform platform, const FabricOptions& options, Runtime runtime,
      Keeper& keeper);
  ~Fabric();

  const Platform& platform() const { return platform_; }
  int device_count() const { return platform_.devices.size(); }
  const DeviceInfo& info(int device) const {
    return platform_.devices[device]->traits().info;
  }
  TopologyInfo Topology() const;
  // Not thread safe.
  Account& OpenAccount(std::string name, Quota quota) {
    return accounts_.emplace_back(*this, std::move(name), std::move(quota));
  }
  const std::shared_ptr<Lanes>& shared_lanes(int device) const {
    return shared_lanes_[device];
  }

  Keeper& keeper() const { return keeper_; }
  Budget& host_budget() { return host_budget_; }
  Budget& descriptors() { return descriptors_; }
  Reaper& reaper() { return reaper_; }
  uint64_t staging_bytes() const { return staging_bytes_; }
  const StagingPool& staging(int device) const {
    return loops_[device]->staging();
  }
  Health& health() { return health_; }
  Clock& clock() { return *runtime_.clock; }
  Executor& slow_executor() { return *runtime_.slow; }
  Executor& cpu_executor() { return *runtime_.cpu; }
  Executor& brief_executor() { return *runtime_.brief; }

  // These three are slow. The allocator is for the daemon's own needs.
  Allocator& allocator(int device) { return *allocators_[device]; }
  absl::StatusOr<std::shared_ptr<Lanes>> OpenLanes(int device, bool dedicated);
  void FinishFreeing() { reaper_.Drain(); }

  const Router& router() const { return *router_; }

  void Submit(Transfer transfer, Progress& progress, DeviceLoop::Done done);
  // Runs a little device work, to see how long it waits and whether it fails.
  // Does nothing if that was done a moment ago.
  void Probe(const std::shared_ptr<Lanes>& lanes);

  // The first device's loop polls the inlets. Wake it after closing one.
  absl::Status AddInlet(std::shared_ptr<Inlet> inlet) {
    return loops_.front()->AddInlet(std::move(inlet));
  }
  void WakeForInlets() { loops_.front()->Wake(); }
  bool Poll(int device) { return loops_[device]->Poll(); }

 private:
  // What all the contexts of one device share.
  struct Station {
    explicit Station(const ChunkLimits& limits)
        : local(limits.local),
          peer(limits.peer),
          download(limits.slot),
          upload(limits.slot) {}

    Backlog local;
    Backlog peer;
    Backlog download;
    Backlog upload;
    // In tiles.
    Backlog compute{1};
    // Held by the probe that is running.
    std::atomic<bool> probing = false;
    Instant next_probe;
    Progress probe_progress;
  };

  Fabric(Platform platform, const FabricOptions& options, Runtime runtime,
         Keeper& keeper);
  absl::Status AddLoop(int device, const FabricOptions& options);
  absl::StatusOr<std::vector<Link>> TestLinks(const FabricOptions& options);

  const Platform platform_;
  const Runtime runtime_;
  const uint64_t slot_bytes_;
  const bool time_sliced_;
  const Duration stall_limit_;
  Keeper& keeper_;
  uint64_t staging_bytes_ = 0;
  Health health_;
  Budget host_budget_;
  Budget descriptors_;
  Reaper reaper_;
  std::deque<Budget> device_budgets_;
  std::vector<std::unique_ptr<Allocator>> allocators_;
  std::deque<Account> accounts_;
  std::unique_ptr<LinkTester> link_tester_;
  std::optional<Router> router_;
  std::deque<Station> stations_;
  std::vector<std::shared_ptr<Lanes>> shared_lanes_;
  std::vector<std::unique_ptr<DeviceLoop>> loops_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_FABRIC_H_
