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
    if (!neighbour.ok()) {
      return Error(Reason::kDeviceNotFound,
                   "there is no device %s; give its number, its UUID or a "
                   "kernel such as %s",
                   Quote(device_), scope.fabric.info(0).kernel);
    }
    record_.device_uuid = (*neighbour)->device_uuid;
    // The neighbour may be dedicated; the kernel that the UUID names is not.
    record_.lanes = (*scope.catalog.FindKernel(record_.device_uuid))->lanes;
    work.needs_preparing = record_.dedicated;
    return CheckRoom(scope.catalog);
  }

  absl::Status Prepare(Fabric& fabric, Work& /*work*/) override {
    ASSIGN_OR_RETURN(record_.lanes,
                     fabric.OpenLanes(record_.lanes->device, true));
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    RETURN_IF_ERROR(CheckRoom(scope.catalog));
    record_.id = scope.catalog.NewId();
    record_.tenant = scope.caller.tenant;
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

  absl::Status CheckRoom(const Catalog& catalog) const {
    if (catalog.FindKernel(record_.name).ok()) {
      return Error(Reason::kNameTaken, "there is already a kernel named %s",
                   Quote(record_.name));
    }
    if (catalog.kernel_count() >= kMaxKernels) {
      return Error(Reason::kLimitReached,
                   "there are %d kernels, which is the limit", kMaxKernels);
    }
    if (record_.dedicated &&
        catalog.DedicatedKernelCount(record_.lanes->device) >=
            kMaxDedicatedKernels) {
      return Error(Reason::kLimitReached,
                   "the device has %d dedicated kernels, which is the limit",
                   kMaxDedicatedKernels);
    }
    return absl::OkStatus();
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
