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

// Where `range` of a view is in its base, as far as the view has `size` bytes.
ByteRange InBase(const BufferRecord& view, ByteRange range, uint64_t size) {
  return ByteRange::Covering(
      {view.offset + std::min(range.begin, view.size),
       std::min(range.end, size) -
           std::min({range.begin, range.end, size, view.size})});
}

}  // namespace

void AwaitName(const Scope& scope, const BufferRef& ref, Accesses& accesses) {
  if (!PendingHeirs(scope, ref).empty()) {
    accesses.push_back({KeyOfName(ref.name), ByteRange::All(), false});
  }
}

absl::Status Target::Claim(const Scope& scope, ByteRange range, bool whole,
                           Accesses& accesses) {
  if (lease_ != 0 && !ref_.empty()) {
    return Error(Reason::kInvalidRequest,
                 "give either a buffer or a lease that holds one");
  }
  if (std::vector<Id> heirs = PendingHeirs(scope, ref_); !heirs.empty()) {
    return ClaimHeirs(scope, std::move(heirs), writes_ || whole, accesses);
  }
  ASSIGN_OR_RETURN(const BufferRecord* buffer,
                   lease_ != 0 ? scope.catalog.HeldBy(lease_)
                               : scope.catalog.FindBuffer(ref_));
  id_ = buffer->id;
  if (buffer->base != 0) {
    // A pending change of shape may lengthen the view.
    range =
        InBase(*buffer, range,
               scope.ordering.HasWriters(id_) ? ByteRange::kMax : buffer->size);
    accesses.push_back({id_, ByteRange::All(), writes_ && whole});
    buffer = &scope.catalog.OwnerOf(*buffer);
  }
  // Even an empty range must wait for a resize, which decides if it is valid.
  if (range.empty() && range.end != ByteRange::kMax) ++range.end;
  if (whole) range = ByteRange::All();
  // Reading one side of a mirror may write it first, and an earlier writer may
  // make one.
  const bool writes =
      writes_ ||
      (whole && (buffer->mirrored || scope.ordering.HasWriters(buffer->id)));
  accesses.push_back({buffer->id, range, writes});
  if (buffer->loan) {
    // Loans can overlap each other, so they are ordered by address too.
    constexpr Id kAllLoans = ~Id{0};
    const Address base = buffer->storage.front()->address();
    accesses.push_back({kAllLoans,
                        {base + std::min(range.begin, buffer->size),
                         base + std::min(range.end, buffer->size)},
                        writes_});
  }
  return absl::OkStatus();
}

absl::Status Target::ClaimHeirs(const Scope& scope, std::vector<Id> heirs,
                                bool writes, Accesses& accesses) const {
  constexpr size_t kMostHeirs = 64;
  if (heirs.size() > kMostHeirs) {
    return Error(
        Reason::kLimitReached,
        "over %d pending operations may move the name %s, which is the limit",
        kMostHeirs, Quote(ref_.name));
  }
  if (const BufferRecord* current = scope.catalog.BufferNamed(ref_.name)) {
    heirs.insert(heirs.end(), {current->id, current->base});
  }
  for (const Id heir : heirs) {
    if (heir != 0) accesses.push_back({heir, ByteRange::All(), writes});
  }
  AwaitName(scope, ref_, accesses);
  return absl::OkStatus();
}

absl::StatusOr<const BufferRecord*> Target::FindOwner(
    const Scope& scope) const {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, Find(scope));
  return &scope.catalog.OwnerOf(*buffer);
}

absl::StatusOr<const BufferRecord*> Target::Ready(const Scope& scope,
                                                  std::optional<Location> side,
                                                  bool leads,
                                                  Work& work) const {
  ASSIGN_OR_RETURN(const BufferRecord* owner, FindOwner(scope));
  const bool other = side && *side != owner->location;
  if (other && !owner->mirrored) {
    return Error(Reason::kInvalidRequest,
                 "%s is in %s memory, and is not mirrored", owner->label(),
                 LocationName(owner->location));
  }
  if (other && scope.catalog.MappingsOf(owner->id).all > 0) {
    return Error(Reason::kBufferMapped,
                 "the %s side of %s is mapped, and takes every read and write",
                 LocationName(owner->location), owner->label());
  }
  if (!owner->blank() && (!other || (owner->in_sync && !leads))) return owner;
  return work.AskFor(
      SyncFirst(owner->id, side.value_or(owner->location), leads));
}

absl::StatusOr<Target::Checked> Target::Check(const Scope& scope,
                                              const Range& range,
                                              Work& work) const {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, Find(scope));
  const BufferRecord& owner = scope.catalog.OwnerOf(*buffer);
  if (lease_ != 0) {
    ASSIGN_OR_RETURN(const LeaseRecord* lease, scope.catalog.FindLease(lease_));
    const ByteRange covered = ByteRange::Covering(range);
    if (scope.watches.WasWritten(
            *lease, buffer->base != 0 ? InBase(*buffer, covered, buffer->size)
                                      : covered)) {
      return Error(Reason::kChangedDuringRead,
                   "%s was written at or after offset %d while it was being "
                   "read; read it again",
                   buffer->label(), range.offset);
    }
  }
  if (writes_ && scope.catalog.MappingsOf(owner.id).read_only > 0) {
    return Error(Reason::kBufferMapped,
                 "%s is mapped read-only, so its bytes cannot change; publish "
                 "a new buffer under its name instead",
                 owner.label());
  }
  ASSIGN_OR_RETURN(const ByteRange checked,
                   CheckWithin(range, buffer->size, buffer->name, buffer->id));
  RETURN_IF_ERROR(CheckFits(*buffer, owner));
  // A mapped side stands in for the other.
  const std::optional<Location> side =
      ref_.side && owner.mirrored && scope.catalog.MappingsOf(owner.id).all > 0
          ? std::nullopt
          : ref_.side;
  if (side || owner.mirrored) {
    // Two sides would take turns at leading for ever, and hide an overlap.
    const Location used = side.value_or(owner.location);
    if (work.sides.try_emplace(owner.id, used).first->second != used) {
      return Error(Reason::kInvalidRequest,
                   "one operation cannot use both sides of %s", owner.label());
    }
    RETURN_IF_ERROR(Ready(scope, side, writes_, work).status());
  }

  const uint64_t offset = buffer->offset + checked.begin;
  if (writes_) {
    work.overwrites.push_back(
        {owner.id, {offset, offset + checked.size()}, true});
  }
  return Checked{
      scope.catalog.RegionOf(owner, offset, side.value_or(owner.location)),
      checked, buffer};
}

absl::Status RefuseIfLent(const BufferRecord& buffer, std::string_view what) {
  if (!buffer.loan) return absl::OkStatus();
  return Error(Reason::kCannotShare,
               "%s is a client's own memory, which cannot be %s; copy it to a "
               "buffer first",
               buffer.label(), what);
}

absl::Status RefuseIfFixed(const Scope& scope, const BufferRecord& buffer,
                           std::string_view what) {
  RETURN_IF_ERROR(RefuseIfLent(buffer, what));
  if (scope.catalog.MappingsOf(buffer.id).all == 0) return absl::OkStatus();
  return Error(Reason::kBufferMapped, "%s is mapped, so it cannot be %s",
               buffer.label(), what);
}

void ZeroNewBlock(Region region, uint64_t offset, Work& work) {
  const uint64_t size = Capacity(region.storage) - offset;
  if (size == 0 || region.storage.back()->zeroed()) return;
  region.offset = offset;
  work.steps.push_back({FillValue{0}, std::move(region), size});
}

absl::Status Reallocate(Account& account, uint64_t size, Region& region,
                        Work& work) {
  ASSIGN_OR_RETURN(BlockPtr block,
                   account.allocator(region.lanes->device)
                       .Allocate(region.location, std::max<uint64_t>(size, 1)));
  region.storage = {std::move(block)};
  ZeroNewBlock(region, size, work);
  return absl::OkStatus();
}

void NoteChange(const Scope& scope, Id buffer, uint64_t offset) {
  // With a new id, so that it counts for a lease opened since admission too.
  scope.watches.NoteWrite(buffer, {offset, ByteRange::kMax},
                          scope.catalog.NewId());
}

}  // namespace peercopy::verbs
