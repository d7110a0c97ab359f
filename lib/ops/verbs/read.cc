#include <optional>
#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class ReadVerb final : public VerbReturning<uint64_t> {
 public:
  ReadVerb(ReadSpec spec, Done<uint64_t> done)
      : VerbReturning(std::move(done)), spec_(std::move(spec)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    if (spec_.lease != 0) {
      if (!spec_.buffer.empty()) {
        return Error(Reason::kInvalidRequest,
                     "a read takes either a buffer or a lease that holds one");
      }
      ASSIGN_OR_RETURN(const BufferRecord* held,
                       scope.catalog.HeldBy(spec_.lease));
      spec_.buffer = BufferRef(held->id);
    }
    return target_.emplace(std::move(spec_.buffer), false)
        .Admit(scope, spec_.range, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    RETURN_IF_ERROR(CheckUnchanged(scope));
    ASSIGN_OR_RETURN(Target::Checked from,
                     target_->Check(scope, spec_.range, work));
    result() = from.range.size();
    ASSIGN_OR_RETURN(Consumer consumer, spec_.make_consumer(result()));
    work.steps.push_back(
        {std::move(from.region), std::move(consumer), result()});
    return absl::OkStatus();
  }

 private:
  absl::Status CheckUnchanged(const Scope& scope) const {
    if (spec_.lease == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const LeaseRecord* lease,
                     scope.catalog.FindLease(spec_.lease));
    if (!scope.watches.WasWritten(*lease, ByteRange::Covering(spec_.range))) {
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_->Find(scope));
    return Error(
        Reason::kChangedDuringRead,
        "%s was written at or after offset %d while it was being read; "
        "read it again",
        BufferLabel(buffer->name, buffer->id), spec_.range.offset);
  }

  ReadSpec spec_;
  std::optional<Target> target_;
};

}  // namespace

VerbPtr Read(ReadSpec spec, Done<uint64_t> done) {
  return std::make_unique<ReadVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
