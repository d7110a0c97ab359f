#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/draft.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class MigrateVerb final : public VerbReturning<CopyResult> {
 public:
  MigrateVerb(MigrateSpec spec, Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        spec_(std::move(spec)),
        target_(spec_.buffer, true) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    return target_.AdmitWhole(scope, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(const BufferRecord* owner, target_.FindOwner(scope));
    RETURN_IF_ERROR(RefuseIfLent(*owner, "migrated"));
    if (owner->mirrored && spec_.location) {
      return Error(
          Reason::kInvalidRequest,
          "%s is mirrored, so evict or restore it instead of giving a location",
          owner->label());
    }
    ASSIGN_OR_RETURN(const KernelRecord* kernel,
                     spec_.kernel.empty()
                         ? scope.catalog.kernel(owner->kernel)
                         : scope.catalog.FindKernel(spec_.kernel));
    RETURN_IF_ERROR(CheckMayUse(scope, *kernel));
    kernel_ = kernel->id;
    size_ = owner->size;
    from_ = scope.catalog.RegionOf(*owner, 0, owner->location);
    to_ = {from_.storage, 0, spec_.location.value_or(owner->location),
           kernel->lanes};
    changes_device_ = from_.lanes->device != to_.lanes->device;
    // Memory belongs to no context, and every device reaches the host's.
    moves_ = work.needs_preparing =
        to_.location != from_.location ||
        (to_.location == Location::kDevice && changes_device_);
    if (!moves_) return absl::OkStatus();
    RETURN_IF_ERROR(RefuseIfFixed(scope, *owner, "migrated"));
    ASSIGN_OR_RETURN(
        choice_, scope.fabric.router().Choose(from_, to_, spec_.route, size_));
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    RETURN_IF_ERROR(Reallocate(account, size_, to_, work));
    RETURN_IF_ERROR(
        account.fabric().router().Grant(choice_, from_, to_, spec_.route));
    work.steps.push_back({from_, to_, size_, choice_.route});
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* owner, target_.FindOwner(scope));
    if (scope.catalog.kernel(kernel_) == nullptr) {
      return Error(Reason::kKernelNotFound,
                   "the kernel was destroyed meanwhile");
    }
    BufferRecord record = *owner;
    record.kernel = kernel_;
    record.location = to_.location;
    record.storage = std::move(to_.storage);
    if (changes_device_ && record.location == Location::kHost) {
      record.twin.clear();
      record.in_sync = false;
    }
    scope.catalog.Commit(std::move(record));
    result() = {choice_.route, std::move(choice_.reason), moves_ ? size_ : 0,
                Seconds(scope.fabric.clock().Now() - accepted_),
                scope.catalog.Describe(**target_.Find(scope))};
    if (moves_) scope.meter.AddCopy(choice_, size_, result().seconds);
    return absl::OkStatus();
  }

 private:
  const MigrateSpec spec_;
  Target target_;
  Instant accepted_;
  Id kernel_ = 0;
  uint64_t size_ = 0;
  bool changes_device_ = false;
  bool moves_ = false;
  Region from_;
  Region to_;
  RouteChoice choice_{Route::kLocal, "its memory stays where it is"};
};

}  // namespace

VerbPtr Migrate(MigrateSpec spec, Done<CopyResult> done) {
  return std::make_unique<MigrateVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
