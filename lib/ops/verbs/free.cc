#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class FreeVerb final : public VerbReturning<BufferInfo> {
 public:
  FreeVerb(BufferRef buffer, Done<BufferInfo> done)
      : VerbReturning(std::move(done)), target_(std::move(buffer), true) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    return target_.Admit(scope, {}, accesses);
  }
  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    result() = scope.catalog.Describe(*buffer);
    scope.catalog.Commit(Erase{buffer->id});
    return absl::OkStatus();
  }

 private:
  Target target_;
};

}  // namespace

VerbPtr Free(BufferRef buffer, Done<BufferInfo> done) {
  return std::make_unique<FreeVerb>(std::move(buffer), std::move(done));
}

}  // namespace peercopy::verbs
