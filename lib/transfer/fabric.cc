#include "lib/transfer/fabric.h"

#include <algorithm>
#include <thread>

#include "absl/algorithm/container.h"
#include "absl/memory/memory.h"
#include "lib/base/host_limits.h"
#include "lib/base/status.h"

namespace peercopy {

Runtime Runtime::Threaded() {
  // Eight threads copy as fast as the host link. Slow calls get threads as the
  // tenants need them.
  return {.clock = std::make_unique<Clock>(),
          .slow = std::make_unique<ThreadPool>(64),
          .brief = std::make_unique<ThreadPool>(2),
          .cpu = std::make_unique<ThreadPool>(std::min(UsableCores(), 8))};
}

absl::Status FabricOptions::Check(int devices) const {
  if (staging_bytes / slot_bytes < 2) {
    return Error(Reason::kInvalidRequest,
                 "staging memory of %s is less than two slots of %s",
                 FormatSize(staging_bytes), FormatSize(slot_bytes));
  }
  // Four slots more are for a device's tables and scratch block.
  const uint64_t each = host_budget / devices;
  if (staging_bytes <= each && 4 * slot_bytes <= each - staging_bytes) {
    return absl::OkStatus();
  }
  return Error(Reason::kOutOfHostMemory,
               "host memory of %s is too little for %d staging pools of %s",
               FormatSize(host_budget), devices, FormatSize(staging_bytes));
}

absl::StatusOr<std::unique_ptr<Fabric>> Fabric::Create(
    Platform platform, const FabricOptions& options, Runtime runtime,
    Keeper& keeper) {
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
  RETURN_IF_ERROR(options.Check(platform.devices.size()));
  auto fabric = absl::WrapUnique(
      new Fabric(std::move(platform), options, std::move(runtime), keeper));
  for (int device = 0; device < fabric->device_count(); ++device) {
    RETURN_IF_ERROR(Annotate(fabric->AddLoop(device, options),
                             "cannot make the staging pool"));
  }
  ASSIGN_OR_RETURN(std::vector<Link> links, fabric->TestLinks(options));
  fabric->router_.emplace(fabric->platform_, std::move(links));
  for (int device = 0; device < fabric->device_count(); ++device) {
    ASSIGN_OR_RETURN(fabric->shared_lanes_.emplace_back(),
                     fabric->OpenLanes(device, /*dedicated=*/false));
  }
  fabric->FinishFreeing();
  return fabric;
}

Fabric::Fabric(Platform platform, const FabricOptions& options, Runtime runtime,
               Keeper& keeper)
    : platform_(std::move(platform)),
      runtime_(std::move(runtime)),
      slot_bytes_(options.slot_bytes),
      time_sliced_(options.time_sliced),
      stall_limit_(options.stall_limit),
      keeper_(keeper),
      host_budget_(options.host_budget),
      descriptors_(options.descriptors),
      reaper_(*runtime_.brief),
      link_tester_(std::make_unique<LinkTester>(*runtime_.clock, keeper)) {
  for (const auto& device : platform_.devices) {
    Budget& budget =
        device_budgets_.emplace_back(device->traits().info.memory_bytes);
    allocators_.push_back(std::make_unique<Allocator>(
        *device, Allocator::Budgets{budget, host_budget_, descriptors_},
        reaper_, nullptr));
  }
}

Fabric::~Fabric() {
  for (size_t device = 0; device < stations_.size(); ++device) {
    while (stations_[device].probing) {
      runtime_.loop_threads ? std::this_thread::yield() : void(Poll(device));
    }
  }
  runtime_.slow->Stop();
  runtime_.brief->Stop();
  runtime_.cpu->Stop();
  // What these hold goes back to the allocators.
  loops_.clear();
  shared_lanes_.clear();
  link_tester_.reset();
  reaper_.Drain();
}

absl::Status Fabric::AddLoop(int device, const FabricOptions& options) {
  ASSIGN_OR_RETURN(
      BlockPtr pinned,
      allocator(device).AllocateWhole(
          Location::kHost, options.staging_bytes / slot_bytes_ * slot_bytes_));
  // 128 KiB by default: 5,000 segments, whose launch costs next to nothing
  // each.
  const uint64_t table_bytes = std::max(slot_bytes_ / 64, kKiB);
  constexpr uint64_t kTables = 16;
  ASSIGN_OR_RETURN(
      BlockPtr tables,
      allocator(device).AllocateWhole(Location::kHost, kTables * table_bytes));
  staging_bytes_ += pinned->size() + tables->size();
  const DeviceTraits& traits = platform_.devices[device]->traits();
  const ChunkLimits limits{traits.local_chunk, traits.peer_chunk, slot_bytes_};
  stations_.emplace_back(limits);
  loops_.push_back(
      std::make_unique<DeviceLoop>(Workshop{limits,
                                            {std::move(pinned), slot_bytes_},
                                            {std::move(tables), table_bytes},
                                            *runtime_.cpu},
                                   health_));
  if (runtime_.loop_threads) loops_.back()->StartThread(traits.spin);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Link>> Fabric::TestLinks(
    const FabricOptions& options) {
  std::vector<Link> links;
  for (int from = 0; from < device_count(); ++from) {
    for (int to = 0; to < device_count(); ++to) {
      Device& source = *platform_.devices[from];
      Device& destination = *platform_.devices[to];
      const int a = source.traits().ordinal;
      const int b = destination.traits().ordinal;
      if (from == to) {
        links.emplace_back();
      } else if (!options.peer_access ||
                 absl::c_linear_search(options.disabled_links,
                                       std::pair(a, b)) ||
                 absl::c_linear_search(options.disabled_links,
                                       std::pair(b, a))) {
        links.push_back(
            {LinkState::kDisabled, "the operator switched peer access off"});
      } else {
        ASSIGN_OR_RETURN(links.emplace_back(),
                         link_tester_->TestOnce({source, allocator(from)},
                                                {destination, allocator(to)}));
      }
    }
  }
  return links;
}

TopologyInfo Fabric::Topology() const {
  TopologyInfo topology;
  for (int from = 0; from < device_count(); ++from) {
    topology.devices.push_back(info(from));
    topology.devices.back().allocated_bytes = device_budgets_[from].used();
    for (int to = 0; to < device_count(); ++to) {
      if (from == to) continue;
      const Link& link = router_->link(from, to);
      topology.links.push_back(
          {info(from).uuid, info(to).uuid, link.state, link.reason});
    }
  }
  return topology;
}

absl::StatusOr<std::shared_ptr<Lanes>> Fabric::OpenLanes(int device,
                                                         bool dedicated) {
  auto lanes = std::make_unique<Lanes>(device, dedicated);
  ASSIGN_OR_RETURN(lanes->context,
                   platform_.devices[device]->OpenContext(dedicated));
  ASSIGN_OR_RETURN(lanes->scratch, allocator(device).AllocateWhole(
                                       Location::kDevice,
                                       Lanes::kBounceBytes + 2 * slot_bytes_));
  lanes->bounce = lanes->scratch->address();
  lanes->packed = lanes->bounce + Lanes::kBounceBytes;
  lanes->arrived = lanes->packed + slot_bytes_;
  Station& station = stations_[device];
  for (const auto& [lane, backlog] :
       {std::pair(&lanes->local, &station.local),
        std::pair(&lanes->peer, &station.peer),
        std::pair(&lanes->download, &station.download),
        std::pair(&lanes->upload, &station.upload),
        std::pair(&lanes->compute, &station.compute)}) {
    ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream,
                     lanes->context->CreateStream());
    *lane = std::make_unique<Lane>(
        std::move(stream), *backlog,
        time_sliced_ ? &router_->contention(device) : nullptr, clock(),
        stall_limit_);
  }
  return reaper_.Adopt(std::move(lanes));
}

void Fabric::Probe(const std::shared_ptr<Lanes>& lanes) {
  // Each probe costs the computing process a switch of context and back.
  constexpr Duration kInterval = std::chrono::milliseconds(50);
  Station& station = stations_[lanes->device];
  if (station.probing.exchange(true)) return;
  const Instant now = clock().Now();
  if (now < station.next_probe) {
    station.probing = false;
    return;
  }
  station.next_probe = now + kInterval;
  loops_[lanes->device]->Submit(
      {FillValue{}, Region{{lanes->scratch}, 0, Location::kDevice, lanes}, 1},
      station.probe_progress,
      [&station](const absl::Status&) { station.probing = false; });
}

void Fabric::Submit(Transfer transfer, Progress& progress,
                    DeviceLoop::Done done) {
  // The first device that the bytes touch owns the transfer.
  const Region* owner = std::get_if<Region>(&transfer.source);
  const Region* destination = std::get_if<Region>(&transfer.destination);
  if (owner == nullptr || (owner->location == Location::kHost && destination)) {
    owner = destination;
  }
  // Copies that go round a busy device would never see it become idle.
  if (destination != nullptr && destination->lanes->local->device_busy()) {
    Probe(destination->lanes);
  }
  DeviceLoop& loop = *loops_[owner->lanes->device];
  loop.Submit(std::move(transfer), progress, std::move(done));
}

}  // namespace peercopy
