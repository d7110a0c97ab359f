#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class ReadVerb final : public VerbReturning<uint64_t> {
 public:
  ReadVerb(ReadSpec spec, Done<uint64_t> done)
      : VerbReturning(std::move(done)),
        spec_(std::move(spec)),
        target_(spec_.buffer, false, spec_.lease) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    return target_.Admit(scope, spec_.range, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(Target::Checked from,
                     target_.Check(scope, spec_.range, work));
    result() = from.range.size();
    if (const BlockPtr block =
            spec_.find_block ? spec_.find_block(result()) : nullptr) {
      Region into{{block}, 0, Location::kHost, from.region.lanes};
      work.steps.push_back({std::move(from.region), std::move(into), result()});
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(Consumer consumer, spec_.make_consumer(result()));
    work.steps.push_back(
        {std::move(from.region), std::move(consumer), result()});
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    scope.meter.AddCopy({Route::kHost}, result(),
                        Seconds(scope.fabric.clock().Now() - accepted_));
    return absl::OkStatus();
  }

 private:
  ReadSpec spec_;
  Target target_;
  Instant accepted_;
};

}  // namespace

VerbPtr Read(ReadSpec spec, Done<uint64_t> done) {
  return std::make_unique<ReadVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
