#include "lib/ops/verbs/destination.h"

#include <algorithm>
#include <utility>

#include "lib/base/status.h"

namespace peercopy::verbs {

Destination::Destination(BroadcastTarget target, RouteDemand demand,
                         bool assign)
    : offset_(target.offset), demand_(demand), assigns_(assign) {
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
  if (assigns_) {
    if (existing_ && offset_ == 0) {
      return existing_->AdmitWhole(scope, accesses);
    }
    return Error(
        Reason::kInvalidRequest,
        "an assignment needs an existing destination and no offset in it");
  }
  if (draft_) draft_->Admit(scope, accesses);
  return existing_ ? existing_->Admit(scope, {offset_, size}, accesses)
                   : absl::OkStatus();
}

absl::Status Destination::Check(const Scope& scope, const Target::Checked& from,
                                Work& work) {
  size_ = from.range.size();
  const bool whole = size_ == from.record->size;
  if (draft_) {
    RETURN_IF_ERROR(draft_->Check(scope, size_, from.record));
    if (whole) draft_->Inherit(from.record->meaning);
  } else if (assigns_) {
    meaning_ = whole ? from.record->meaning : Meaning();
    RETURN_IF_ERROR(CheckAssigned(scope, work));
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

absl::Status Destination::CheckAssigned(const Scope& scope, Work& work) {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, existing_->Find(scope));
  ASSIGN_OR_RETURN(
      Target::Checked kept,
      existing_->Check(scope, {0, std::min(size_, buffer->size)}, work));
  if (buffer->base == 0) {
    return sizing_.emplace().Check(scope, *buffer, size_, size_, work);
  }
  region_ = std::move(kept.region);
  if (buffer->size == size_) return absl::OkStatus();
  return Error(Reason::kOutOfRange,
               "%s is a view of %d bytes, and cannot be assigned %d",
               buffer->label(), buffer->size, size_);
}

absl::Status Destination::Prepare(Account& account, const Region& from,
                                  Work& work) {
  if (draft_) RETURN_IF_ERROR(draft_->Allocate(account, size_, work));
  if (sizing_) RETURN_IF_ERROR(sizing_->Prepare(account, work));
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
  } else if (sizing_) {
    ASSIGN_OR_RETURN(BufferRecord record, sizing_->Finish(scope));
    record.meaning = meaning_;
    result.new_buffer = scope.catalog.Describe(record);
    scope.catalog.Commit(std::move(record));
  }
  return result;
}

}  // namespace peercopy::verbs
