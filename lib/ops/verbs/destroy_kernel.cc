#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"

namespace peercopy::verbs {
namespace {

class DestroyKernelVerb final : public VerbReturning<KernelInfo> {
 public:
  DestroyKernelVerb(std::string name, bool force, Done<KernelInfo> done)
      : VerbReturning(std::move(done)), name_(std::move(name)), force_(force) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    RETURN_IF_ERROR(CheckName(name_));
    ASSIGN_OR_RETURN(const KernelRecord* kernel,
                     scope.catalog.FindKernel(name_));
    if (kernel->built_in) {
      return Error(Reason::kKernelInUse,
                   "%s is its device's own kernel, which stays", Quote(name_));
    }
    id_ = kernel->id;
    RETURN_IF_ERROR(CheckEmpty(scope.catalog, *kernel));
    for (const Id buffer : scope.catalog.BuffersOf(*kernel)) {
      accesses.push_back({buffer, ByteRange::All(), true});
    }
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    const KernelRecord* kernel = scope.catalog.kernel(id_);
    if (kernel == nullptr) {
      return Error(Reason::kKernelNotFound, "kernel %s was destroyed meanwhile",
                   Quote(name_));
    }
    RETURN_IF_ERROR(CheckEmpty(scope.catalog, *kernel));
    result() = scope.catalog.Describe(*kernel);
    scope.catalog.Commit(Erase{id_});
    return absl::OkStatus();
  }

 private:
  absl::Status CheckEmpty(const Catalog& catalog,
                          const KernelRecord& kernel) const {
    if (force_) return absl::OkStatus();
    const std::vector<BufferInfo> buffers = catalog.ListBuffers(0, 1, &kernel);
    if (buffers.empty()) return absl::OkStatus();
    return Error(Reason::kKernelInUse,
                 "kernel %s still has %d buffer(s); remove them first, or with "
                 "it (--force)",
                 Quote(name_), catalog.BuffersOf(kernel).size());
  }

  const std::string name_;
  const bool force_;
  Id id_ = 0;
};

}  // namespace

VerbPtr DestroyKernel(std::string name, bool force, Done<KernelInfo> done) {
  return std::make_unique<DestroyKernelVerb>(std::move(name), force,
                                             std::move(done));
}

}  // namespace peercopy::verbs
