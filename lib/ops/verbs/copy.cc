#include <optional>
#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/draft.h"
#include "lib/ops/verbs/raiser.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class CopyVerb final : public VerbReturning<CopyResult> {
 public:
  CopyVerb(CopySpec spec, Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        source_(std::move(spec.source), false, spec.source_lease_id),
        raiser_(std::move(spec.raise_counter)),
        from_{spec.source_offset, spec.size},
        to_{spec.destination_offset, spec.size},
        demand_(spec.route) {
    if (spec.new_buffer) {
      draft_.emplace(*std::move(spec.new_buffer), /*replaces=*/true);
    }
    if (!spec.destination.empty()) {
      destination_.emplace(std::move(spec.destination), true);
    }
  }

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    if (draft_.has_value() == destination_.has_value() ||
        (draft_ && to_.offset != 0)) {
      return Error(Reason::kInvalidRequest,
                   "a copy needs either a destination, with any offset, or a "
                   "new buffer");
    }
    RETURN_IF_ERROR(raiser_.Admit(scope, accesses));
    RETURN_IF_ERROR(source_.Admit(scope, from_, accesses));
    return destination_ ? destination_->Admit(scope, to_, accesses)
                        : absl::OkStatus();
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(Target::Checked from, source_.Check(scope, from_, work));
    result().bytes = from.range.size();
    Region to;
    if (draft_) {
      RETURN_IF_ERROR(
          draft_->Check(scope, result().bytes, *source_.Find(scope)));
      to = draft_->region();
    } else {
      ASSIGN_OR_RETURN(
          Target::Checked checked,
          destination_->Check(scope, {to_.offset, result().bytes}, work));
      to = std::move(checked.region);
    }
    ASSIGN_OR_RETURN(choice_,
                     scope.fabric.ChooseRoute(from.region, to, demand_));
    work.needs_preparing =
        draft_ || (choice_.route == Route::kPeer &&
                   !scope.fabric.HasPeerAccess(from.region, to));
    work.steps.push_back(
        {std::move(from.region), std::move(to), result().bytes, choice_.route});
    return absl::OkStatus();
  }

  absl::Status Prepare(Fabric& fabric, Work& work) override {
    if (draft_) {
      RETURN_IF_ERROR(draft_->Allocate(fabric, result().bytes, work));
      work.steps.front().destination = draft_->region();
    }
    Transfer& copy = work.steps.front();
    if (copy.route == Route::kPeer) {
      ASSIGN_OR_RETURN(
          choice_,
          fabric.GrantPeerAccess(std::get<Region>(copy.source),
                                 std::get<Region>(copy.destination), demand_));
      copy.route = choice_.route;
    }
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    if (draft_) {
      ASSIGN_OR_RETURN(result().new_buffer, draft_->Commit(scope));
    }
    result().counter_value = raiser_.Commit(scope);
    result().route = choice_.route;
    result().reason = std::move(choice_.reason);
    result().seconds = Seconds(scope.fabric.clock().Now() - accepted_);
    return absl::OkStatus();
  }

 private:
  Target source_;
  const Raiser raiser_;
  std::optional<Target> destination_;
  std::optional<Draft> draft_;
  const Range from_;
  const Range to_;
  const RouteDemand demand_;
  RouteChoice choice_;
  Instant accepted_;
};

}  // namespace

VerbPtr Copy(CopySpec spec, Done<CopyResult> done) {
  return std::make_unique<CopyVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
