#ifndef PEERCOPY_LIB_TRANSFER_FABRIC_H_
#define PEERCOPY_LIB_TRANSFER_FABRIC_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/executor.h"
#include "lib/base/units.h"
#include "lib/device/device.h"
#include "lib/memory/allocator.h"
#include "lib/transfer/device_loop.h"
#include "lib/transfer/health.h"
#include "lib/transfer/link_tester.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

// Time and threads. A simulation supplies its own, and steps everything itself.
struct Runtime {
  static Runtime Threaded();

  std::unique_ptr<Clock> clock;
  // For driver calls that can take long: allocating, pinning, making contexts.
  std::unique_ptr<Executor> slow;
  // For copying and hashing host memory.
  std::unique_ptr<Executor> cpu;
  // Without, the owner calls Fabric::Poll().
  bool loop_threads = true;
};

struct FabricOptions {
  // All host memory in blocks, the staging pools included.
  uint64_t host_budget = 0;
  // For each device.
  uint64_t staging_bytes = 48 * kMiB;
  // Smaller slots lose speed on PCIe 5; larger ones hold up small copies.
  uint64_t slot_bytes = 8 * kMiB;
  bool peer_access = true;
  // Pairs of device ordinals that are never tested or used, in either
  // direction.
  std::vector<std::pair<int, int>> disabled_links;
};

struct RouteChoice {
  Route route = Route::kHost;
  std::string reason;
};

// The devices with their memory, links and loops: all that moves bytes, with no
// notion of buffers or names. Devices are indices into the platform. Thread
// safe, and must outlive every block and context that it hands out.
class Fabric {
 public:
  // Pins the staging pools and tests every link.
  static absl::StatusOr<std::unique_ptr<Fabric>> Create(
      Platform platform, const FabricOptions& options, Runtime runtime);
  ~Fabric();

  const Platform& platform() const { return platform_; }
  int device_count() const { return platform_.devices.size(); }
  const DeviceInfo& info(int device) const {
    return platform_.devices[device]->traits().info;
  }
  TopologyInfo Topology() const;
  Budget& host_budget() { return host_budget_; }
  Reaper& reaper() { return reaper_; }
  uint64_t staging_bytes() const { return staging_bytes_; }
  Health& health() { return health_; }
  Clock& clock() { return *runtime_.clock; }
  Executor& slow_executor() { return *runtime_.slow; }

  // These three are slow.
  Allocator& allocator(int device) { return *allocators_[device]; }
  absl::StatusOr<std::shared_ptr<Lanes>> OpenLanes(int device, bool dedicated);
  void FinishFreeing() { reaper_.Drain(); }

  // The route between two regions, or why the demand cannot be met.
  absl::StatusOr<RouteChoice> ChooseRoute(const Region& source,
                                          const Region& destination,
                                          RouteDemand demand) const;
  // A peer copy needs its source's device to have access to the destination.
  bool HasPeerAccess(const Region& source, const Region& destination) const;
  // Grants that access, which is slow. If it is refused, the route to take
  // instead of the peer one; otherwise the peer route.
  absl::StatusOr<RouteChoice> GrantPeerAccess(const Region& source,
                                              const Region& destination,
                                              RouteDemand demand) const;

  void Submit(Transfer transfer, Progress& progress, DeviceLoop::Done done);
  // The first device's loop polls the inlets. Wake it after closing one.
  absl::Status AddInlet(std::shared_ptr<Inlet> inlet) {
    return loops_.front()->AddInlet(std::move(inlet));
  }
  void WakeForInlets() { loops_.front()->Wake(); }
  bool Poll(int device) { return loops_[device]->Poll(); }

 private:
  Fabric(Platform platform, const FabricOptions& options, Runtime runtime);

  absl::Status AddLoop(int device, const FabricOptions& options);
  void TestLinks(const FabricOptions& options);
  const Link& link(int source, int destination) const {
    return links_[source * device_count() + destination];
  }
  absl::StatusOr<RouteChoice> Stage(const Region& source,
                                    const Region& destination,
                                    RouteDemand demand,
                                    std::string_view cause) const;

  const Platform platform_;
  const Runtime runtime_;
  const uint64_t slot_bytes_;
  uint64_t staging_bytes_ = 0;
  Health health_;
  Budget host_budget_;
  Reaper reaper_;
  std::vector<std::unique_ptr<Allocator>> allocators_;
  std::unique_ptr<LinkTester> link_tester_;
  std::vector<Link> links_;
  std::vector<std::unique_ptr<DeviceLoop>> loops_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_FABRIC_H_
