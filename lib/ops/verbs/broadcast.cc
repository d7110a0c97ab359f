#include <deque>
#include <set>
#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/destination.h"
#include "lib/ops/verbs/raiser.h"

namespace peercopy::verbs {
namespace {

absl::Status CheckTargets(const std::vector<BroadcastTarget>& targets) {
  if (targets.empty() || targets.size() > kMaxBroadcastTargets) {
    return Error(Reason::kInvalidRequest,
                 "a broadcast takes 1 to %d targets, not %d",
                 kMaxBroadcastTargets, targets.size());
  }
  std::set<std::string_view> names;
  for (const BroadcastTarget& target : targets) {
    if (!target.new_buffer || target.new_buffer->name.empty() ||
        names.insert(target.new_buffer->name).second) {
      continue;
    }
    return Error(Reason::kInvalidRequest, "two targets are named %s",
                 Quote(target.new_buffer->name));
  }
  return absl::OkStatus();
}

class BroadcastVerb final : public VerbReturning<std::vector<CopyResult>> {
 public:
  BroadcastVerb(BroadcastSpec spec, Done<std::vector<CopyResult>> done)
      : VerbReturning(std::move(done)),
        valid_(CheckTargets(spec.targets)),
        source_(std::move(spec.source), false),
        range_(spec.range),
        raiser_(std::move(spec.raise_counter)) {
    if (!valid_.ok()) return;
    for (BroadcastTarget& target : spec.targets) {
      destinations_.emplace_back(std::move(target), spec.route);
    }
  }

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    RETURN_IF_ERROR(valid_);
    RETURN_IF_ERROR(raiser_.Admit(scope, accesses));
    RETURN_IF_ERROR(source_.Admit(scope, range_, accesses));
    for (Destination& destination : destinations_) {
      RETURN_IF_ERROR(destination.Admit(scope, range_.size, accesses));
    }
    return absl::OkStatus();
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(from_, source_.Check(scope, range_, work));
    for (size_t index = 0; index < destinations_.size(); ++index) {
      RETURN_IF_ERROR(destinations_[index].Check(scope, from_, work));
      RETURN_IF_ERROR(CheckApart(index));
    }
    if (!work.needs_preparing) AddSteps(work);
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    for (Destination& destination : destinations_) {
      RETURN_IF_ERROR(destination.Prepare(account, from_.region, work));
    }
    AddSteps(work);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    uint64_t made = 0;
    for (const Destination& destination : destinations_) {
      RETURN_IF_ERROR(destination.CanCommit(scope, made));
      made += destination.is_new();
    }
    const uint64_t counter_value = raiser_.Commit(scope);
    for (Destination& destination : destinations_) {
      ASSIGN_OR_RETURN(result().emplace_back(),
                       destination.Commit(scope, accepted_));
      result().back().counter_value = counter_value;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckApart(size_t index) const {
    const auto overlaps = [&](const Region& other) {
      return OverlapShift(other, destinations_[index].region(),
                          from_.range.size())
          .has_value();
    };
    if (overlaps(from_.region)) {
      return Error(Reason::kOverlap, "target %d overlaps the source", index);
    }
    for (size_t earlier = 0; earlier < index; ++earlier) {
      if (overlaps(destinations_[earlier].region())) {
        return Error(Reason::kOverlap, "targets %d and %d overlap", earlier,
                     index);
      }
    }
    return absl::OkStatus();
  }

  // The staged ones share a step, which downloads each chunk once.
  void AddSteps(Work& work) const {
    std::optional<size_t> staged;
    for (const Destination& destination : destinations_) {
      if (destination.route() == Route::kStaged) {
        if (staged) {
          work.steps[*staged].also_to.push_back(destination.region());
          continue;
        }
        staged = work.steps.size();
      }
      work.steps.push_back({from_.region, destination.region(),
                            from_.range.size(), destination.route()});
    }
  }

  const absl::Status valid_;
  Target source_;
  const Range range_;
  const Raiser raiser_;
  std::deque<Destination> destinations_;
  Target::Checked from_;
  Instant accepted_;
};

}  // namespace

VerbPtr Broadcast(BroadcastSpec spec, Done<std::vector<CopyResult>> done) {
  return std::make_unique<BroadcastVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
