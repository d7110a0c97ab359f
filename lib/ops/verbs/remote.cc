#include "lib/ops/verbs/remote.h"

#include "lib/base/batch_shape.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/courier.h"
#include "lib/ops/verbs/draft.h"
#include "lib/ops/verbs/raiser.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

// Holds the local ends in their place in the order while the courier works.
class RemoteVerb final : public VerbReturning<CopyResult> {
 public:
  template <typename Spec>
  RemoteVerb(Spec spec, std::shared_ptr<const void> arrays,
             Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        arrays_(std::move(arrays)),
        route_(spec.route),
        raiser_(std::exchange(spec.raise_counter, {})),
        shipment_{.what = std::move(spec)} {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    shipment_.operation = scope.operation;
    if (route_ != RouteDemand::kAuto) {
      return Error(
          Reason::kRouteUnavailable,
          "a copy between daemons takes the route remote, and no other");
    }
    RETURN_IF_ERROR(
        std::visit([&](auto& spec) { return AdmitEnds(scope, spec, accesses); },
                   shipment_.what));
    if (scope.courier == nullptr) {
      return Error(Reason::kPeerNotFound, "this daemon has no peers");
    }
    RETURN_IF_ERROR(scope.courier->CheckPeer(shipment_.peer));
    return raiser_.Admit(scope, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    // The nested operations check the ranges.
    for (const End& end : ends_) {
      RETURN_IF_ERROR(end.target.Check(scope, {0, 0}, work).status());
    }
    for (const End& end : ends_ | std::views::reverse) {
      ASSIGN_OR_RETURN(const BufferRecord* buffer, end.target.Find(scope));
      *end.ref = BufferRef(buffer->id);
      end.ref->side = end.target.side();
      shipment_.local = scope.catalog.Describe(*buffer);
      shipment_.set = buffer->meaning.set;
    }
    CopySpec* copy = std::get_if<CopySpec>(&shipment_.what);
    if (draft_) {
      RETURN_IF_ERROR(draft_->Check(scope, 0, nullptr));
      draft_->DescribePlace(scope, *copy->new_buffer);
    }
    // So that a cancellation says that the peer's buffer is partly written.
    if (copy == nullptr || !copy->new_buffer) work.overwrites.emplace_back();
    work.errand = [this, courier = scope.courier](Progress& progress,
                                                  Work::ErrandDone done) {
      courier->Dispatch(shipment_, progress,
                        [this, done = std::move(done)](
                            absl::StatusOr<Delivery> delivery) mutable {
                          const absl::Status status = delivery.status();
                          if (status.ok()) delivery_ = *std::move(delivery);
                          done(status);
                        });
    };
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    result() = std::move(delivery_.result);
    if (draft_) {
      ASSIGN_OR_RETURN(result().new_buffer,
                       draft_->TakeOver(scope, result().new_buffer->id));
    }
    result().seconds = Seconds(scope.fabric.clock().Now() - accepted_);
    scope.meter.AddCopy({Route::kRemote}, result().bytes, result().seconds);
    result().counter_value = raiser_.Commit(scope);
    return absl::OkStatus();
  }

 private:
  struct End {
    // Within `shipment_`.
    BufferRef* ref;
    Target target;
  };

  absl::Status AdmitEnds(const Scope& scope, CopySpec& spec,
                         Accesses& accesses) {
    if (spec.assign || !spec.through.empty() || spec.source_lease_id != 0) {
      return Error(
          Reason::kInvalidRequest,
          "a copy between daemons takes no assign, through or source lease");
    }
    if (spec.new_buffer &&
        (spec.destination_offset != 0 || !spec.destination.empty())) {
      return Error(Reason::kInvalidRequest,
                   "a copy needs either a destination, with any offset, or a "
                   "new buffer");
    }
    RETURN_IF_ERROR(NoteEnds(spec.source.name, spec.new_buffer
                                                   ? spec.new_buffer->name
                                                   : spec.destination.name));
    if (shipment_.outbound) {
      return AddEnd(scope, spec.source, {spec.source_offset, spec.size},
                    accesses);
    }
    if (!spec.new_buffer) {
      return AddEnd(scope, spec.destination,
                    {spec.destination_offset, spec.size}, accesses);
    }
    NewBuffer unshaped = *spec.new_buffer;
    unshaped.layout.reset();
    draft_.emplace(std::move(unshaped), /*replaces=*/true)
        .Admit(scope, accesses);
    return absl::OkStatus();
  }

  absl::Status AdmitEnds(const Scope& scope, BatchSpec& spec,
                         Accesses& accesses) {
    RETURN_IF_ERROR(CheckShape(spec.parts).status());
    for (BatchPart& part : spec.parts) {
      RETURN_IF_ERROR(NoteEnds(part.source.name, part.destination.name));
      RETURN_IF_ERROR(
          AddEnd(scope, shipment_.outbound ? part.source : part.destination, {},
                 accesses));
    }
    return absl::OkStatus();
  }

  // Takes the peer off the name that has it.
  absl::Status NoteEnds(std::string& source, std::string& destination) {
    const bool outbound = IsRemote(destination);
    if (outbound == IsRemote(source)) {
      return Error(Reason::kInvalidRequest,
                   "one end of each copy must be on this daemon, and the other "
                   "on the peer");
    }
    std::string& name = outbound ? destination : source;
    ASSIGN_OR_RETURN(RemoteName remote, ParseRemoteName(name));
    if (!shipment_.peer.empty() &&
        (shipment_.peer != remote.peer || shipment_.outbound != outbound)) {
      return Error(Reason::kInvalidRequest,
                   "a batch goes to one peer, or comes from one");
    }
    shipment_.peer = std::move(remote.peer);
    shipment_.outbound = outbound;
    name = std::move(remote.name);
    return absl::OkStatus();
  }

  absl::Status AddEnd(const Scope& scope, BufferRef& ref, const Range& range,
                      Accesses& accesses) {
    ends_.push_back({&ref, Target(ref, /*writes=*/!shipment_.outbound)});
    return ends_.back().target.Admit(scope, range, accesses);
  }

  const std::shared_ptr<const void> arrays_;
  const RouteDemand route_;
  const Raiser raiser_;
  Shipment shipment_;
  std::vector<End> ends_;
  std::optional<Draft> draft_;
  Delivery delivery_;
  Instant accepted_;
};

}  // namespace

VerbPtr CopyRemotely(CopySpec spec, Done<CopyResult> done) {
  return std::make_unique<RemoteVerb>(std::move(spec), nullptr,
                                      std::move(done));
}

VerbPtr CopyRemotely(BatchSpec spec, std::shared_ptr<const void> arrays,
                     Done<CopyResult> done) {
  return std::make_unique<RemoteVerb>(std::move(spec), std::move(arrays),
                                      std::move(done));
}

}  // namespace peercopy::verbs
