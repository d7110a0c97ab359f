#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "lib/base/batch_shape.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/raiser.h"
#include "lib/ops/verbs/remote.h"
#include "lib/ops/verbs/target.h"
#include "lib/transfer/segment_table.h"

namespace peercopy::verbs {
namespace {

// All that one end of a part may touch, as far as is known without its arrays.
ByteRange Reach(const BatchPart& part, const Places& places) {
  if (places.extent || places.indices || part.sizes) {
    return ByteRange::Covering({places.offset, places.extent});
  }
  uint64_t last = 0;
  if (part.count() > 1 &&
      __builtin_mul_overflow(part.count() - 1, places.stride, &last)) {
    last = ByteRange::kMax;
  }
  return ByteRange::Covering(
      {places.offset, ByteRange::Covering({last, part.size}).end});
}

class BatchVerb final : public VerbReturning<CopyResult> {
 public:
  BatchVerb(BatchSpec spec, std::shared_ptr<const void> arrays, Origin origin,
            Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        spec_(std::move(spec)),
        arrays_(std::move(arrays)),
        origin_(origin),
        raiser_(spec_.raise_counter) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    ASSIGN_OR_RETURN(segments_, CheckShape(spec_.parts));
    // With its two buffers' records here and in the ordering.
    constexpr uint64_t kBytesPerPart = sizeof(BatchPart) + kKiB;
    charge_ =
        scope.account.host_budget().Reserve(spec_.parts.size() * kBytesPerPart);
    if (!charge_) {
      return Error(
          Reason::kOutOfHostMemory,
          "the daemon's host memory budget has no room for %d more parts",
          spec_.parts.size());
    }
    RETURN_IF_ERROR(raiser_.Admit(scope, accesses));
    // A buffer is claimed once for reading and once for writing.
    absl::flat_hash_map<
        std::tuple<Id, std::string_view, std::optional<Location>, bool>, size_t>
        known;
    const auto enlist = [&](const BufferRef& ref, bool writes,
                            ByteRange reach) {
      const auto [found, added] = known.try_emplace(
          {ref.id, ref.name, ref.side, writes}, members_.size());
      if (added) members_.push_back({Target(ref, writes), reach});
      ByteRange& claim = members_[found->second].claim;
      claim = {std::min(claim.begin, reach.begin),
               std::max(claim.end, reach.end)};
      return found->second;
    };
    for (const BatchPart& part : spec_.parts) {
      legs_.push_back({&part,
                       enlist(part.source, false, Reach(part, part.from)),
                       enlist(part.destination, true, Reach(part, part.to))});
    }
    for (Member& member : members_) {
      RETURN_IF_ERROR(member.target.Admit(
          scope, {member.claim.begin, member.claim.size()}, accesses));
    }
    return absl::OkStatus();
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ends_.clear();
    for (Member& member : members_) {
      ASSIGN_OR_RETURN(const BufferRecord* buffer, member.target.Find(scope));
      const BufferRecord& owner = scope.catalog.OwnerOf(*buffer);
      // Cut to fit, so that it is the segment at fault that gets named.
      const uint64_t begin = std::min(member.claim.begin, buffer->size);
      const Range range{begin,
                        std::min(member.claim.end, buffer->size) - begin};
      ASSIGN_OR_RETURN(Target::Checked checked,
                       member.target.Check(scope, range, work));
      member.region = std::move(checked.region);
      if (scope.watches.Watches(owner.id)) member.watched = owner.id;
      if (buffer->base != 0) {
        member.view = {buffer->offset, buffer->offset + buffer->size};
      }
      ends_.push_back({&member.region.storage, owner.size});
    }
    for (const BatchLeg& leg : legs_) {
      BatchPart& part = spec_.parts[leg.part - spec_.parts.data()];
      RETURN_IF_ERROR(MoveIntoBase(members_[leg.source], part.from));
      RETURN_IF_ERROR(MoveIntoBase(members_[leg.destination], part.to));
    }
    // More would hold up the thread for over half a millisecond.
    constexpr uint64_t kQuickSegments = 1 << 15;
    work.needs_preparing = true;
    work.prepares_quickly = segments_ <= kQuickSegments;
    const Router& router = scope.fabric.router();
    for (const BatchLeg& leg : legs_) {
      ASSIGN_OR_RETURN(
          RouteChoice choice,
          router.Choose(From(leg), To(leg), spec_.route, std::nullopt));
      work.prepares_quickly &= !router.NeedsGrant(choice, From(leg), To(leg));
      choices_.push_back(std::move(choice));
    }
    return origin_ == Origin::kSeparateCopies ? CheckNobodyCanTell()
                                              : absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    ASSIGN_OR_RETURN(const std::shared_ptr<const SegmentTable> table,
                     SegmentTable::Make(legs_, ends_, account.host_budget()));
    // Parts that go the same way share a step, and so their launches.
    std::map<std::tuple<Lanes*, Location, Lanes*, Location, Route>, size_t>
        steps;
    for (size_t index = 0; index < legs_.size(); ++index) {
      const Region& from = From(legs_[index]);
      const Region& to = To(legs_[index]);
      RETURN_IF_ERROR(account.fabric().router().Grant(choices_[index], from, to,
                                                      spec_.route));
      const Route route = choices_[index].route;
      const auto [found, added] = steps.try_emplace(
          {from.lanes.get(), from.location, to.lanes.get(), to.location, route},
          work.steps.size());
      if (added) {
        work.steps.push_back({.source = from,
                              .destination = to,
                              .route = route,
                              .segments_owner = table});
      }
      Transfer& step = work.steps[found->second];
      step.strands.push_back(
          {from.storage, to.storage, table->segments(index)});
      step.size += table->bytes(index);
      result().bytes += leg_bytes_.emplace_back(table->bytes(index));
    }
    NarrowWrites(*table, work.overwrites);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    for (size_t index = 0; index < leg_bytes_.size(); ++index) {
      scope.meter.AddBytes(choices_[index], leg_bytes_[index]);
    }
    const auto slowest =
        std::ranges::max_element(choices_, {}, [](const RouteChoice& choice) {
          return std::pair(choice.route == Route::kStaged, choice.route);
        });
    RouteChoice choice = slowest != choices_.end()
                             ? std::move(*slowest)
                             : RouteChoice{Route::kLocal, "the batch is empty"};
    result().route = choice.route;
    result().reason = std::move(choice.reason);
    result().seconds = Seconds(scope.fabric.clock().Now() - accepted_);
    scope.meter.AddCopies(choice,
                          origin_ == Origin::kSeparateCopies ? segments_ : 1,
                          result().seconds);
    result().counter_value = raiser_.Commit(scope);
    return absl::OkStatus();
  }

 private:
  struct Member {
    Target target;
    ByteRange claim;
    Region region;
    // Its id, if a read of it is under way.
    Id watched = 0;
    // Where a view is in its base.
    std::optional<ByteRange> view;
  };

  static absl::Status MoveIntoBase(const Member& member, Places& places) {
    if (!member.view) return absl::OkStatus();
    const absl::StatusOr<ByteRange> room =
        CheckRange({places.offset, places.extent}, member.view->size());
    RETURN_IF_ERROR(Annotate(room.status(), "a view"));
    places.offset += member.view->begin;
    places.extent = room->size();
    return absl::OkStatus();
  }

  const Region& From(const BatchLeg& leg) const {
    return members_[leg.source].region;
  }
  const Region& To(const BatchLeg& leg) const {
    return members_[leg.destination].region;
  }

  // A read that is under way should fail only for bytes that do change. Past
  // what a watch tells apart, each part counts from its first segment to its
  // last.
  void NarrowWrites(const SegmentTable& table, Accesses& writes) const {
    Accesses narrow;
    for (size_t index = 0; index < legs_.size(); ++index) {
      const Id buffer = members_[legs_[index].destination].watched;
      if (buffer == 0) continue;
      const size_t first = narrow.size();
      for (const Segment& segment : table.segments(index)) {
        const ByteRange range{segment.destination,
                              segment.destination + segment.size};
        if (segments_ <= WriteWatches::kMaxRanges || narrow.size() == first) {
          narrow.push_back({buffer, range, true});
        }
        ByteRange& last = narrow.back().range;
        last = {std::min(last.begin, range.begin),
                std::max(last.end, range.end)};
      }
    }
    absl::flat_hash_set<Id> narrowed;
    for (const Access& write : narrow) narrowed.insert(write.buffer);
    std::ranges::copy_if(
        writes, std::back_inserter(narrow),
        [&](const Access& write) { return !narrowed.contains(write.buffer); });
    writes = std::move(narrow);
  }

  absl::Status CheckNobodyCanTell() const {
    const bool one_route =
        std::ranges::all_of(choices_, [this](const RouteChoice& choice) {
          return choice.reason == choices_.front().reason;
        });
    // A gather waits for a time slice, in which this many are staged one by
    // one.
    constexpr uint64_t kCopiesPerSlice = 256;
    const bool slower = segments_ < kCopiesPerSlice &&
                        std::ranges::any_of(
                            members_,
                            [](const Member& member) {
                              return member.region.lanes->local->device_busy();
                            });
    return one_route && !slower ? absl::OkStatus()
                                : absl::FailedPreconditionError("");
  }

  BatchSpec spec_;
  const std::shared_ptr<const void> arrays_;
  const Origin origin_;
  const Raiser raiser_;
  Budget::Charge charge_{nullptr, {}};
  uint64_t segments_ = 0;
  std::vector<Member> members_;
  // One for each member.
  std::vector<BatchEnd> ends_;
  // One of each for each part.
  std::vector<BatchLeg> legs_;
  std::vector<RouteChoice> choices_;
  absl::InlinedVector<uint64_t, 2> leg_bytes_;
  Instant accepted_;
};

}  // namespace

VerbPtr CopyBatch(BatchSpec spec, std::shared_ptr<const void> arrays,
                  Origin origin, Done<CopyResult> done) {
  if (IsRemote(spec)) {
    return CopyRemotely(std::move(spec), std::move(arrays), std::move(done));
  }
  return std::make_unique<BatchVerb>(std::move(spec), std::move(arrays), origin,
                                     std::move(done));
}

}  // namespace peercopy::verbs
