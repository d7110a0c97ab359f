#include "server/activity.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/base/names.h"
#include "lib/memory/budget.h"
#include "lib/memory/staging_pool.h"
#include "lib/ops/engine.h"
#include "lib/ops/meter.h"

namespace peercopy {
namespace {

using v1::Activity;

// With the most tenants and the longest names, a reply still fits 4 MiB.
constexpr size_t kListedTransfers = 16;

void Describe(const Budget& budget, Activity::Usage* usage) {
  usage->set_used(budget.used());
  if (budget.limit() != kUnlimited) usage->set_limit(budget.limit());
}

// The operator is shown what the whole daemon uses. A tenant's use is its own,
// of as much as it could ever have.
void DescribeShare(Budget& own, bool whole, Activity::Usage* usage) {
  usage->set_used((whole ? own.whole() : own).used());
  usage->set_limit(std::min(own.limit(), own.whole().limit()));
}

void DescribeCopies(const Meter& meter, Activity::Tenant& tenant) {
  for (const auto& [route, counted] : meter.routes()) {
    Activity::Traffic& traffic = *tenant.add_routes();
    traffic.set_route(RouteName(route));
    traffic.set_bytes(counted.bytes);
    traffic.set_copies(counted.copies);
    traffic.set_seconds(counted.seconds);
    uint64_t within = 0;
    for (size_t bound = 0; bound < Meter::kSecondsBounds.size(); ++bound) {
      within += counted.within[bound];
      traffic.add_copies_within(within);
    }
  }
  for (const auto& [reason, copies] : meter.fallbacks()) {
    Activity::Fallback& fallback = *tenant.add_fallbacks();
    fallback.set_reason(FallbackName(reason));
    fallback.set_copies(copies);
  }
  for (const auto& [reason, count] : meter.errors()) {
    Activity::Errors& errors = *tenant.add_errors();
    errors.set_reason(ReasonName(reason));
    errors.set_count(count);
  }
}

void DescribeTenant(const Engine& engine, const std::vector<int>& devices,
                    Activity::Tenant& tenant) {
  Account& account = engine.account();
  tenant.set_name(account.name());
  for (const int device : devices) {
    Describe(account.allocator(device).device_budget(),
             tenant.add_device_memory());
  }
  Describe(account.host_budget(), tenant.mutable_host_memory());
  engine.Inspect([&](const Catalog& catalog) {
    tenant.set_buffers(catalog.buffer_count());
    tenant.set_leases(catalog.lease_count());
    tenant.set_mappings(catalog.mapping_count());
  });
  tenant.set_pending_operations(engine.pending_operations());
  for (const RunningTransfer& running :
       engine.ListTransfers(kListedTransfers)) {
    Activity::Transfer& transfer = *tenant.add_transfers();
    transfer.set_id(running.id);
    transfer.set_source(running.source);
    transfer.set_destination(running.destination);
    transfer.set_bytes_done(running.bytes_done);
    transfer.set_bytes_total(running.bytes_total);
  }
}

void DescribeDevices(Account& account, bool whole, Activity& activity) {
  const Fabric& fabric = account.fabric();
  for (const int index : account.devices()) {
    Activity::Device& device = *activity.add_devices();
    device.set_name(fabric.info(index).kernel);
    device.set_uuid(fabric.info(index).uuid);
    DescribeShare(account.allocator(index).device_budget(), whole,
                  device.mutable_memory());
    if (!whole) continue;
    const StagingPool& pool = fabric.staging(index);
    device.mutable_staging_slots()->set_used(pool.taken());
    device.mutable_staging_slots()->set_limit(pool.slot_count());
    device.set_staging_exhaustions(pool.exhaustions());
  }
}

void DescribeLinks(const Account& account, const std::vector<Meter>& meters,
                   Activity& activity) {
  const Fabric& fabric = account.fabric();
  for (const int from : account.devices()) {
    for (const int to : account.devices()) {
      if (from == to) continue;
      Activity::Link& link = *activity.add_links();
      link.set_source(fabric.info(from).kernel);
      link.set_destination(fabric.info(to).kernel);
      link.set_state(LinkStateName(fabric.router().link(from, to).state));
      for (const Meter& meter : meters) {
        link.set_bytes(link.bytes() + meter.BytesBetween(from, to));
      }
    }
  }
}

}  // namespace

v1::Activity GatherActivity(const Tenants& tenants, Engine& viewer) {
  Account& account = viewer.account();
  const bool whole = account.name() == kOperator;
  Activity activity;
  activity.set_worker_pid(getpid());
  activity.set_worker_restarts(tenants.options().worker_restarts);
  for (const double bound : Meter::kSecondsBounds) {
    activity.add_seconds_bounds(bound);
  }
  DescribeDevices(account, whole, activity);
  DescribeShare(account.host_budget(), whole, activity.mutable_host_memory());
  if (whole) {
    Describe(viewer.fabric().descriptors(), activity.mutable_descriptors());
  }
  std::vector<Meter> meters;
  for (const Engine* engine :
       whole ? tenants.engines() : std::vector<Engine*>{&viewer}) {
    Activity::Tenant& tenant = *activity.add_tenants();
    DescribeTenant(*engine, account.devices(), tenant);
    DescribeCopies(meters.emplace_back(engine->ReadMeter()), tenant);
  }
  DescribeLinks(account, meters, activity);
  return activity;
}

}  // namespace peercopy
