#include "lib/transfer/fabric.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/memory/memory.h"
#include "lib/base/host_limits.h"
#include "lib/base/status.h"

namespace peercopy {

Runtime Runtime::Threaded() {
  // Eight threads copy as fast as the host link. Four keep one large pinning
  // from holding up other allocations.
  return {.clock = std::make_unique<Clock>(),
          .slow = std::make_unique<ThreadPool>(4),
          .cpu = std::make_unique<ThreadPool>(std::min(UsableCores(), 8))};
}

absl::StatusOr<std::unique_ptr<Fabric>> Fabric::Create(
    Platform platform, const FabricOptions& options, Runtime runtime) {
  for (const auto& [a, b] : options.disabled_links) {
    for (const int ordinal : {a, b}) {
      if (std::ranges::none_of(platform.devices, [ordinal](const auto& device) {
            return device->traits().ordinal == ordinal;
          })) {
        return Error(Reason::kDeviceNotFound,
                     "there is no device %d to switch a link off for", ordinal);
      }
    }
  }
  auto fabric = absl::WrapUnique(
      new Fabric(std::move(platform), options, std::move(runtime)));
  for (int device = 0; device < fabric->device_count(); ++device) {
    RETURN_IF_ERROR(Annotate(fabric->AddLoop(device, options),
                             "cannot make the staging pool"));
  }
  fabric->TestLinks(options);
  fabric->FinishFreeing();
  return fabric;
}

Fabric::Fabric(Platform platform, const FabricOptions& options, Runtime runtime)
    : platform_(std::move(platform)),
      runtime_(std::move(runtime)),
      slot_bytes_(options.slot_bytes),
      host_budget_(options.host_budget),
      reaper_(*runtime_.slow),
      link_tester_(std::make_unique<LinkTester>(*runtime_.clock)) {
  for (const auto& device : platform_.devices) {
    allocators_.push_back(
        std::make_unique<Allocator>(*device, host_budget_, reaper_));
  }
}

Fabric::~Fabric() {
  runtime_.slow->Stop();
  runtime_.cpu->Stop();
  // What these hold goes back to the allocators.
  loops_.clear();
  link_tester_.reset();
  reaper_.Drain();
}

absl::Status Fabric::AddLoop(int device, const FabricOptions& options) {
  if (options.staging_bytes / slot_bytes_ < 2) {
    return Error(Reason::kInvalidRequest, "%s is less than two slots of %s",
                 FormatSize(options.staging_bytes), FormatSize(slot_bytes_));
  }
  ASSIGN_OR_RETURN(
      BlockPtr pinned,
      allocator(device).AllocateWhole(
          Location::kHost, options.staging_bytes / slot_bytes_ * slot_bytes_));
  staging_bytes_ += pinned->size();
  const DeviceTraits& traits = platform_.devices[device]->traits();
  loops_.push_back(std::make_unique<DeviceLoop>(
      StagingPool(std::move(pinned), slot_bytes_),
      ChunkLimits{traits.local_chunk, traits.peer_chunk, slot_bytes_},
      *runtime_.cpu, health_));
  if (runtime_.loop_threads) loops_.back()->StartThread(traits.spin);
  return absl::OkStatus();
}

void Fabric::TestLinks(const FabricOptions& options) {
  for (int from = 0; from < device_count(); ++from) {
    for (int to = 0; to < device_count(); ++to) {
      Device& source = *platform_.devices[from];
      Device& destination = *platform_.devices[to];
      const int a = source.traits().ordinal;
      const int b = destination.traits().ordinal;
      if (from == to) {
        links_.emplace_back();
      } else if (!options.peer_access ||
                 absl::c_linear_search(options.disabled_links,
                                       std::pair(a, b)) ||
                 absl::c_linear_search(options.disabled_links,
                                       std::pair(b, a))) {
        links_.push_back(
            {LinkState::kDisabled, "the operator switched peer access off"});
      } else {
        links_.push_back(link_tester_->Test({source, allocator(from)},
                                            {destination, allocator(to)}));
      }
    }
  }
}

TopologyInfo Fabric::Topology() const {
  TopologyInfo topology;
  for (int from = 0; from < device_count(); ++from) {
    topology.devices.push_back(info(from));
    topology.devices.back().allocated_bytes = allocators_[from]->device_bytes();
    for (int to = 0; to < device_count(); ++to) {
      if (from == to) continue;
      topology.links.push_back({info(from).uuid, info(to).uuid,
                                link(from, to).state, link(from, to).reason});
    }
  }
  return topology;
}

absl::StatusOr<std::shared_ptr<Lanes>> Fabric::OpenLanes(int device,
                                                         bool dedicated) {
  auto lanes = std::make_unique<Lanes>(device, dedicated);
  ASSIGN_OR_RETURN(lanes->context,
                   platform_.devices[device]->OpenContext(dedicated));
  ASSIGN_OR_RETURN(
      lanes->scratch,
      allocator(device).AllocateWhole(Location::kDevice, Lanes::kScratchBytes));
  const DeviceTraits& traits = platform_.devices[device]->traits();
  for (const auto& [lane, chunk] :
       {std::pair(&lanes->local, traits.local_chunk),
        std::pair(&lanes->peer, traits.peer_chunk),
        std::pair(&lanes->download, slot_bytes_),
        std::pair(&lanes->upload, slot_bytes_)}) {
    ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream,
                     lanes->context->CreateStream());
    // One chunk running and one waiting leave no gap.
    *lane = std::make_unique<Lane>(std::move(stream), 2 * chunk, clock());
  }
  return reaper_.Adopt(std::move(lanes));
}

absl::StatusOr<RouteChoice> Fabric::ChooseRoute(const Region& source,
                                                const Region& destination,
                                                RouteDemand demand) const {
  if (source.location == Location::kHost ||
      destination.location == Location::kHost) {
    if (demand != RouteDemand::kAuto) {
      return Error(
          Reason::kRouteUnavailable,
          "a direct or staged route needs two device buffers, and the %s "
          "is in host memory",
          source.location == Location::kHost ? "source" : "destination");
    }
    return RouteChoice{Route::kHost, "an end is in host memory"};
  }
  if (demand == RouteDemand::kStaged) {
    return RouteChoice{Route::kStaged, "the caller asked for it"};
  }
  if (source.lanes->device == destination.lanes->device) {
    return RouteChoice{Route::kLocal, "both ends are on one device"};
  }
  const Link& between = link(source.lanes->device, destination.lanes->device);
  if (between.state != LinkState::kVerified) {
    return Stage(source, destination, demand, between.reason);
  }
  return RouteChoice{Route::kPeer, between.reason};
}

bool Fabric::HasPeerAccess(const Region& source,
                           const Region& destination) const {
  return std::ranges::all_of(destination.storage, [&](const BlockPtr& block) {
    return block->HasAccess(*platform_.devices[source.lanes->device]);
  });
}

absl::StatusOr<RouteChoice> Fabric::GrantPeerAccess(const Region& source,
                                                    const Region& destination,
                                                    RouteDemand demand) const {
  for (const BlockPtr& block : destination.storage) {
    const absl::Status granted =
        block->GrantAccess(*platform_.devices[source.lanes->device]);
    if (!granted.ok()) {
      return Stage(
          source, destination, demand,
          Annotate(granted, "the destination refused access").message());
    }
  }
  return ChooseRoute(source, destination, demand);
}

absl::StatusOr<RouteChoice> Fabric::Stage(const Region& source,
                                          const Region& destination,
                                          RouteDemand demand,
                                          std::string_view cause) const {
  std::string reason = absl::StrFormat(
      "no direct route from %s to %s: %s", info(source.lanes->device).kernel,
      info(destination.lanes->device).kernel, cause);
  if (demand == RouteDemand::kDirect) {
    return MakeError(Reason::kRouteUnavailable, reason);
  }
  return RouteChoice{Route::kStaged, std::move(reason)};
}

void Fabric::Submit(Transfer transfer, Progress& progress,
                    DeviceLoop::Done done) {
  // The first device that the bytes touch owns the transfer.
  const Region* owner = std::get_if<Region>(&transfer.source);
  const Region* destination = std::get_if<Region>(&transfer.destination);
  if (owner == nullptr || (owner->location == Location::kHost && destination)) {
    owner = destination;
  }
  DeviceLoop& loop = *loops_[owner->lanes->device];
  loop.Submit(std::move(transfer), progress, std::move(done));
}

}  // namespace peercopy
