#include "lib/ops/verbs/destination.h"

#include <utility>

#include "lib/base/status.h"

namespace peercopy::verbs {

Destination::Destination(BroadcastTarget target, RouteDemand demand)
    : offset_(target.offset), demand_(demand) {
  if (target.new_buffer) {
    draft_.emplace(*std::move(target.new_buffer), /*replaces=*/true);
  }
  if (!target.buffer.empty()) existing_.emplace(std::move(target.buffer), true);
}

absl::Status Destination::Admit(const Scope& scope,
                                std::optional<uint64_t> size,
                                Accesses& accesses) {
  if (draft_.has_value() == existing_.has_value() || (draft_ && offset_ != 0)) {
    return Error(
        Reason::kInvalidRequest,
        "a copy needs either a destination, with any offset, or a new buffer");
  }
  if (draft_) draft_->Admit(scope, accesses);
  return existing_ ? existing_->Admit(scope, {offset_, size}, accesses)
                   : absl::OkStatus();
}

absl::Status Destination::Check(const Scope& scope, const Target& source,
                                const Target::Checked& from, Work& work) {
  size_ = from.range.size();
  if (draft_) {
    RETURN_IF_ERROR(draft_->Check(scope, size_, *source.Find(scope)));
  } else {
    ASSIGN_OR_RETURN(Target::Checked checked,
                     existing_->Check(scope, {offset_, size_}, work));
    region_ = std::move(checked.region);
  }
  const Router& router = scope.fabric.router();
  ASSIGN_OR_RETURN(choice_,
                   router.Choose(from.region, region(), demand_, size_));
  work.needs_preparing |=
      draft_ || router.NeedsGrant(choice_, from.region, region());
  return absl::OkStatus();
}

absl::Status Destination::Prepare(Account& account, const Region& from,
                                  Work& work) {
  if (draft_) RETURN_IF_ERROR(draft_->Allocate(account, size_, work));
  return account.fabric().router().Grant(choice_, from, region(), demand_);
}

absl::Status Destination::CanCommit(const Scope& scope, uint64_t others) const {
  return draft_ ? draft_->CanCommit(scope, others) : absl::OkStatus();
}

absl::StatusOr<CopyResult> Destination::Commit(const Scope& scope,
                                               Instant accepted) {
  CopyResult result{choice_.route, std::move(choice_.reason), size_,
                    Seconds(scope.fabric.clock().Now() - accepted)};
  scope.meter.AddCopy(choice_, size_, result.seconds);
  if (draft_) {
    ASSIGN_OR_RETURN(result.new_buffer, draft_->Commit(scope));
  }
  return result;
}

}  // namespace peercopy::verbs
