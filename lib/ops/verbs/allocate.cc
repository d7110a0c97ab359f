#include <utility>

#include "lib/base/layout.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/draft.h"

namespace peercopy::verbs {
namespace {

class AllocateVerb final : public VerbReturning<BufferInfo> {
 public:
  AllocateVerb(NewBuffer buffer, uint64_t size, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        draft_(std::move(buffer), /*replaces=*/false),
        size_(size) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    draft_.Admit(scope, accesses);
    return absl::OkStatus();
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    const NewBuffer& spec = draft_.spec();
    // A mirror gets no side before that is needed, unless one is named.
    work.needs_preparing = !spec.mirrored || spec.location;
    if (size_ != 0 || !spec.layout) return draft_.Check(scope, size_, nullptr);
    ASSIGN_OR_RETURN(const uint64_t span, SpanOf(*spec.layout));
    return draft_.Check(scope, span, nullptr);
  }
  absl::Status Prepare(Account& account, Work& work) override {
    return draft_.Allocate(account, 0, work);
  }
  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(result(), draft_.Commit(scope));
    return absl::OkStatus();
  }

 private:
  Draft draft_;
  const uint64_t size_;
};

}  // namespace

VerbPtr Allocate(NewBuffer buffer, uint64_t size, Done<BufferInfo> done) {
  return std::make_unique<AllocateVerb>(std::move(buffer), size,
                                        std::move(done));
}

}  // namespace peercopy::verbs
