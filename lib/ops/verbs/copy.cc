#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/destination.h"
#include "lib/ops/verbs/raiser.h"

namespace peercopy::verbs {
namespace {

class CopyVerb final : public VerbReturning<CopyResult> {
 public:
  CopyVerb(CopySpec spec, Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        source_(std::move(spec.source), false, spec.source_lease_id),
        range_{spec.source_offset, spec.size},
        size_is_limit_(spec.size_is_limit && spec.size),
        destination_({std::move(spec.destination), spec.destination_offset,
                      std::move(spec.new_buffer)},
                     spec.route),
        raiser_(std::move(spec.raise_counter)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    RETURN_IF_ERROR(raiser_.Admit(scope, accesses));
    RETURN_IF_ERROR(source_.Admit(scope, SourceRange(), accesses));
    return destination_.Admit(scope, range_.size, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(Target::Checked from,
                     source_.Check(scope, SourceRange(), work));
    if (size_is_limit_ && from.range.size() > *range_.size) {
      return Error(Reason::kOutOfRange,
                   "the source's %d bytes do not fit the destination's %d",
                   from.range.size(), *range_.size);
    }
    RETURN_IF_ERROR(destination_.Check(scope, source_, from, work));
    work.steps.push_back({std::move(from.region), destination_.region(),
                          from.range.size(), destination_.route()});
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    // A copy, because preparing adds steps.
    const Region from = std::get<Region>(work.steps.front().source);
    RETURN_IF_ERROR(destination_.Prepare(account, from, work));
    work.steps.front().destination = destination_.region();
    work.steps.front().route = destination_.route();
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(result(), destination_.Commit(scope, accepted_));
    result().counter_value = raiser_.Commit(scope);
    return absl::OkStatus();
  }

 private:
  Range SourceRange() const {
    return size_is_limit_ ? Range{range_.offset} : range_;
  }

  Target source_;
  const Range range_;
  const bool size_is_limit_;
  Destination destination_;
  const Raiser raiser_;
  Instant accepted_;
};

}  // namespace

VerbPtr Copy(CopySpec spec, Done<CopyResult> done) {
  return std::make_unique<CopyVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
