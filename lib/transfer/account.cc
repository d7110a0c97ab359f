#include "lib/transfer/account.h"

#include <numeric>

#include "absl/algorithm/container.h"
#include "lib/base/status.h"
#include "lib/transfer/fabric.h"

namespace peercopy {
namespace {

// Four keep one large pinning from holding up other allocations.
constexpr size_t kSlowThreads = 4;

Quota WithDevices(Quota quota, int count) {
  if (quota.devices.empty()) {
    quota.devices.resize(count);
    std::iota(quota.devices.begin(), quota.devices.end(), 0);
  }
  return quota;
}

}  // namespace

absl::Status CheckCount(uint64_t count, uint64_t quota, uint64_t limit,
                        std::string_view what) {
  if (count < quota) return absl::OkStatus();
  return Error(quota < limit ? Reason::kQuotaExceeded : Reason::kLimitReached,
               "there are %d %s, and the %s is %d", count, what,
               quota < limit ? "tenant's quota" : "limit", quota);
}

Account::Account(Fabric& fabric, std::string name, Quota quota)
    : fabric_(fabric),
      name_(std::move(name)),
      quota_(WithDevices(std::move(quota), fabric.device_count())),
      host_budget_(quota_.host_bytes, &fabric.host_budget()),
      descriptors_(quota_.descriptors, &fabric.descriptors()),
      vault_(fabric.keeper(), name_),
      slow_(fabric.slow_executor(), kSlowThreads) {
  for (int device = 0; device < fabric.device_count(); ++device) {
    Budget& device_budget =
        device_budgets_.emplace_back(MayUse(device) ? quota_.device_bytes : 0,
                                     &fabric.allocator(device).device_budget());
    allocators_.emplace_back(
        *fabric.platform().devices[device],
        Allocator::Budgets{device_budget, host_budget_, descriptors_},
        fabric.reaper(), &vault_);
  }
}

bool Account::MayUse(int device) const {
  return absl::c_linear_search(quota_.devices, device);
}

}  // namespace peercopy
