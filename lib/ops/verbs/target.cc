#include "lib/ops/verbs/target.h"

#include <algorithm>

#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::verbs {

namespace {

std::vector<Id> PendingHeirs(const Scope& scope, const BufferRef& ref) {
  return ref.id != 0 || ref.name.empty()
             ? std::vector<Id>()
             : scope.ordering.Heirs(KeyOfName(ref.name));
}

}  // namespace

void AwaitName(const Scope& scope, const BufferRef& ref, Accesses& accesses) {
  if (!PendingHeirs(scope, ref).empty()) {
    accesses.push_back({KeyOfName(ref.name), ByteRange::All(), false});
  }
}

absl::Status Target::Admit(const Scope& scope, const Range& range,
                           Accesses& accesses) {
  if (lease_ != 0 && !ref_.empty()) {
    return Error(Reason::kInvalidRequest,
                 "give either a buffer or a lease that holds one");
  }
  ByteRange claimed = ByteRange::Covering(range);
  // Even an empty range must wait for a resize, which decides if it is valid.
  if (claimed.empty() && claimed.end != ByteRange::kMax) ++claimed.end;
  if (std::vector<Id> heirs = PendingHeirs(scope, ref_); !heirs.empty()) {
    constexpr size_t kMostHeirs = 64;
    if (heirs.size() > kMostHeirs) {
      return Error(
          Reason::kLimitReached,
          "over %d pending operations may move the name %s, which is the limit",
          kMostHeirs, Quote(ref_.name));
    }
    if (const BufferRecord* current = scope.catalog.BufferNamed(ref_.name)) {
      heirs.push_back(current->id);
    }
    for (const Id heir : heirs) {
      if (heir != 0) accesses.push_back({heir, claimed, writes_});
    }
    AwaitName(scope, ref_, accesses);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const BufferRecord* buffer,
                   lease_ != 0 ? scope.catalog.HeldBy(lease_)
                               : scope.catalog.FindBuffer(ref_));
  id_ = buffer->id;
  accesses.push_back({id_, claimed, writes_});
  if (buffer->loan) {
    // Loans can overlap each other, so they are ordered by address too.
    constexpr Id kAllLoans = ~Id{0};
    const Address base = buffer->storage.front()->address();
    accesses.push_back({kAllLoans,
                        {base + std::min(claimed.begin, buffer->size),
                         base + std::min(claimed.end, buffer->size)},
                        writes_});
  }
  return absl::OkStatus();
}

absl::StatusOr<Target::Checked> Target::Check(const Scope& scope,
                                              const Range& range,
                                              Work& work) const {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, Find(scope));
  if (lease_ != 0) {
    ASSIGN_OR_RETURN(const LeaseRecord* lease, scope.catalog.FindLease(lease_));
    if (scope.watches.WasWritten(*lease, ByteRange::Covering(range))) {
      return Error(Reason::kChangedDuringRead,
                   "%s was written at or after offset %d while it was being "
                   "read; read it again",
                   BufferLabel(buffer->name, buffer->id), range.offset);
    }
  }
  if (writes_ && scope.catalog.MappingsOf(buffer->id).read_only > 0) {
    return Error(Reason::kBufferMapped,
                 "%s is mapped read-only, so its bytes cannot change; publish "
                 "a new buffer under its name instead",
                 BufferLabel(buffer->name, buffer->id));
  }
  ASSIGN_OR_RETURN(const ByteRange checked,
                   CheckWithin(range, buffer->size, buffer->name, buffer->id));
  if (writes_) work.overwrites.push_back({buffer->id, checked, true});
  return Checked{scope.catalog.RegionOf(*buffer, checked.begin), checked};
}

absl::Status RefuseIfLent(const BufferRecord& buffer, std::string_view what) {
  if (!buffer.loan) return absl::OkStatus();
  return Error(Reason::kCannotShare,
               "%s is a client's own memory, which cannot be %s; copy it to a "
               "buffer first",
               BufferLabel(buffer.name, buffer.id), what);
}

void ZeroNewBlock(Region region, uint64_t offset, Work& work) {
  const uint64_t size = Capacity(region.storage) - offset;
  if (size == 0 || region.storage.back()->zeroed()) return;
  region.offset = offset;
  work.steps.push_back({FillValue{0}, std::move(region), size});
}

}  // namespace peercopy::verbs
