#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/draft.h"

namespace peercopy::verbs {
namespace {

class LendVerb final : public VerbReturning<BufferInfo> {
 public:
  LendVerb(std::string device, ForeignMemory memory, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        device_(std::move(device)),
        memory_(std::move(memory)) {}

  absl::Status Check(const Scope& scope, Work& work) override {
    if (!scope.account.quota().loans) {
      return Error(Reason::kCannotShare,
                   "the operator allows this tenant no loans");
    }
    work.needs_preparing = true;
    // The handle is opened in the device's shared context, so that is its
    // kernel.
    ASSIGN_OR_RETURN(const KernelRecord* kernel,
                     scope.catalog.FindKernel(device_));
    draft_.emplace(NewBuffer{.lease_id = scope.caller.lease,
                             .kernel = kernel->device_uuid},
                   false);
    return draft_->Check(scope, memory_.size, nullptr);
  }
  absl::Status Prepare(Account& account, Work& /*work*/) override {
    return draft_->Borrow(account, memory_);
  }
  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(result(), draft_->Commit(scope));
    return absl::OkStatus();
  }

 private:
  const std::string device_;
  const ForeignMemory memory_;
  std::optional<Draft> draft_;
};

}  // namespace

VerbPtr Lend(std::string device, ForeignMemory memory, Done<BufferInfo> done) {
  return std::make_unique<LendVerb>(std::move(device), std::move(memory),
                                    std::move(done));
}

}  // namespace peercopy::verbs
