#include "lib/ops/verbs/remote.h"

#include "absl/strings/str_cat.h"
#include "lib/base/batch_shape.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/courier.h"
#include "lib/ops/verbs/raiser.h"

namespace peercopy::verbs {
namespace {

std::string LabelOf(const BufferRef& ref) {
  return ref.id != 0 ? absl::StrCat("@", ref.id) : ref.name;
}

// Stands for the copy, to be cancelled, watched and counted, while the courier
// works.
class RemoteVerb final : public VerbReturning<CopyResult> {
 public:
  template <typename Spec>
  RemoteVerb(Spec spec, std::shared_ptr<const void> arrays,
             Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        arrays_(std::move(arrays)),
        route_(spec.route) {
    shipment_.counter = std::exchange(spec.raise_counter, {});
    shipment_.what = std::move(spec);
  }

  absl::Status Admit(const Scope& scope, Accesses& /*accesses*/) override {
    accepted_ = scope.fabric.clock().Now();
    if (route_ != RouteDemand::kAuto) {
      return Error(
          Reason::kRouteUnavailable,
          "a copy between daemons takes the route remote, and no other");
    }
    RETURN_IF_ERROR(std::visit([&](auto& spec) { return AdmitEnds(spec); },
                               shipment_.what));
    if (scope.courier == nullptr) {
      return Error(Reason::kPeerNotFound, "this daemon has no peers");
    }
    RETURN_IF_ERROR(scope.courier->CheckPeer(shipment_.peer));
    return AdmitCounter(scope);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    // So that a cancellation says that the destination is partly written.
    const CopySpec* copy = std::get_if<CopySpec>(&shipment_.what);
    if (copy != nullptr && !copy->new_buffer) work.overwrites.emplace_back();
    work.shipment = &shipment_;
    work.errand = [this, courier = scope.courier](Progress& progress,
                                                  Work::ErrandDone done) {
      courier->Dispatch(shipment_, progress,
                        [this, done = std::move(done)](
                            absl::StatusOr<CopyResult> delivered) mutable {
                          const absl::Status status = delivered.status();
                          if (status.ok()) result() = *std::move(delivered);
                          done(status);
                        });
    };
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    result().seconds = Seconds(scope.fabric.clock().Now() - accepted_);
    scope.meter.AddCopy({Route::kRemote}, result().bytes, result().seconds);
    return absl::OkStatus();
  }

 private:
  absl::Status AdmitCounter(const Scope& scope) {
    if (!IsRemote(shipment_.counter)) {
      Accesses unclaimed;
      return Raiser(shipment_.counter).Admit(scope, unclaimed);
    }
    ASSIGN_OR_RETURN(RemoteName remote, ParseRemoteName(shipment_.counter));
    if (remote.peer != shipment_.peer) {
      return Error(Reason::kInvalidRequest,
                   "the counter must be this daemon's, or that of peer %s",
                   Quote(shipment_.peer));
    }
    shipment_.counter = std::move(remote.name);
    shipment_.counter_is_peers = true;
    return absl::OkStatus();
  }

  absl::Status AdmitEnds(CopySpec& spec) {
    shipment_.source_label = LabelOf(spec.source);
    shipment_.destination_label =
        spec.new_buffer ? spec.new_buffer->name : LabelOf(spec.destination);
    if (spec.assign || !spec.through.empty() || spec.source_lease_id != 0 ||
        (spec.new_buffer && spec.new_buffer->lease_id != 0)) {
      return Error(Reason::kInvalidRequest,
                   "a copy between daemons takes no assign, through or lease");
    }
    if (!spec.new_buffer) {
      return NoteEnds(spec.source.name, spec.destination.name);
    }
    if (spec.destination_offset != 0 || !spec.destination.empty()) {
      return Error(Reason::kInvalidRequest,
                   "a copy needs either a destination, with any offset, or a "
                   "new buffer");
    }
    RETURN_IF_ERROR(NoteEnds(spec.source.name, spec.new_buffer->name));
    return CheckName(spec.new_buffer->name);
  }

  absl::Status AdmitEnds(BatchSpec& spec) {
    RETURN_IF_ERROR(CheckShape(spec.parts).status());
    shipment_.source_label = LabelOf(spec.parts.front().source);
    shipment_.destination_label = LabelOf(spec.parts.front().destination);
    for (BatchPart& part : spec.parts) {
      RETURN_IF_ERROR(NoteEnds(part.source.name, part.destination.name));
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

  const std::shared_ptr<const void> arrays_;
  const RouteDemand route_;
  Shipment shipment_;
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
