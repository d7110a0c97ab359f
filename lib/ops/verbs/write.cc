#include <utility>
#include <variant>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

// Puts bytes that come from no buffer into a range.
class WriteVerb final : public VerbReturning<uint64_t> {
 public:
  using Source = decltype(Transfer::source);

  WriteVerb(BufferRef buffer, Range range, Source source, Done<uint64_t> done)
      : VerbReturning(std::move(done)),
        target_(std::move(buffer), true),
        range_(range),
        fills_(std::holds_alternative<FillValue>(source)),
        source_(std::move(source)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    return target_.Admit(scope, range_, accesses);
  }
  absl::Status Check(const Scope& scope, Work& work) override {
    if (scope.caller.lease != 0) RETURN_IF_ERROR(CheckLease(scope));
    ASSIGN_OR_RETURN(Target::Checked to, target_.Check(scope, range_, work));
    result() = to.range.size();
    work.steps.push_back(
        {std::move(source_), std::move(to.region), to.range.size()});
    return absl::OkStatus();
  }
  absl::Status Commit(const Scope& scope) override {
    if (fills_) return absl::OkStatus();
    scope.meter.AddCopy({Route::kHost}, result(),
                        Seconds(scope.fabric.clock().Now() - accepted_));
    return absl::OkStatus();
  }

 private:
  // A message that was held up on its way must not land in a draft that has
  // been published since.
  absl::Status CheckLease(const Scope& scope) const {
    ASSIGN_OR_RETURN(const LeaseRecord* lease,
                     scope.catalog.FindLease(scope.caller.lease));
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    if (buffer->lease == lease->id || buffer->id == lease->held) {
      return absl::OkStatus();
    }
    return Error(Reason::kInvalidRequest, "lease %d neither owns nor holds %s",
                 lease->id, buffer->label());
  }

  Target target_;
  const Range range_;
  const bool fills_;
  Source source_;
  Instant accepted_;
};

}  // namespace

VerbPtr Write(BufferRef buffer, uint64_t offset, uint64_t size, Producer data,
              Done<uint64_t> done) {
  return std::make_unique<WriteVerb>(std::move(buffer), Range{offset, size},
                                     std::move(data), std::move(done));
}

VerbPtr Fill(BufferRef buffer, Range range, uint8_t value,
             Done<uint64_t> done) {
  return std::make_unique<WriteVerb>(std::move(buffer), range, FillValue{value},
                                     std::move(done));
}

}  // namespace peercopy::verbs
