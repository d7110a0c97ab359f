#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"

namespace peercopy::verbs {
namespace {

class CreateKernelVerb final : public VerbReturning<KernelInfo> {
 public:
  CreateKernelVerb(std::string name, std::string device, bool dedicated,
                   Done<KernelInfo> done)
      : VerbReturning(std::move(done)),
        device_(std::move(device)),
        record_{.name = std::move(name), .dedicated = dedicated} {}

  absl::Status Check(const Scope& scope, Work& work) override {
    RETURN_IF_ERROR(CheckName(record_.name));
    const absl::StatusOr<const KernelRecord*> neighbour = FindNeighbour(scope);
    if (!neighbour.ok() || !scope.account.MayUse((*neighbour)->lanes->device)) {
      return Error(Reason::kDeviceNotFound,
                   "there is no device %s; give its number, its UUID or a "
                   "kernel such as %s",
                   Quote(device_), (*scope.catalog.FindKernel(""))->name);
    }
    record_.device_uuid = (*neighbour)->device_uuid;
    record_.lanes = scope.fabric.shared_lanes((*neighbour)->lanes->device);
    work.needs_preparing = record_.dedicated;
    return CheckRoom(scope);
  }

  absl::Status Prepare(Account& account, Work& /*work*/) override {
    ASSIGN_OR_RETURN(record_.lanes,
                     account.fabric().OpenLanes(record_.lanes->device, true));
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    RETURN_IF_ERROR(CheckRoom(scope));
    record_.id = scope.catalog.NewId();
    scope.catalog.Commit(record_);
    result() = scope.catalog.Describe(record_);
    return absl::OkStatus();
  }

 private:
  // A kernel on the device that was asked for.
  absl::StatusOr<const KernelRecord*> FindNeighbour(const Scope& scope) const {
    for (const auto& device : scope.fabric.platform().devices) {
      if (device_ == std::to_string(device->traits().ordinal)) {
        return scope.catalog.FindKernel(device->traits().info.uuid);
      }
    }
    return scope.catalog.FindKernel(device_);
  }

  absl::Status CheckRoom(const Scope& scope) const {
    const Catalog& catalog = scope.catalog;
    if (catalog.FindKernel(record_.name).ok()) {
      return Error(Reason::kNameTaken, "there is already a kernel named %s",
                   Quote(record_.name));
    }
    if (catalog.kernel_count() >= kMaxKernels) {
      return Error(Reason::kLimitReached,
                   "there are %d kernels, which is the limit", kMaxKernels);
    }
    if (!record_.dedicated) return absl::OkStatus();
    return CheckCount(catalog.DedicatedKernelCount(record_.lanes->device),
                      scope.account.quota().contexts, kMaxDedicatedKernels,
                      "dedicated kernels on the device");
  }

  const std::string device_;
  KernelRecord record_;
};

}  // namespace

VerbPtr CreateKernel(std::string name, std::string device, bool dedicated,
                     Done<KernelInfo> done) {
  return std::make_unique<CreateKernelVerb>(std::move(name), std::move(device),
                                            dedicated, std::move(done));
}

}  // namespace peercopy::verbs
