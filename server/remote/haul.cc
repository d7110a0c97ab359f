#include "server/remote/haul.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/mover.h"
#include "lib/base/byte_range.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/transport.h"
#include "server/lease_closer.h"
#include "server/remote/packing.h"

namespace peercopy {
namespace {

using Stage = Pipeline::Stage;

// A buffer that a lease keeps, or owns, for as long as this lasts.
struct LocalHold {
  std::unique_ptr<LeaseCloser> closer;
  Id lease;
  BufferInfo buffer;
};
struct RemoteDraft {
  const Lease* lease;
  BufferInfo buffer;
};

// Without `hold` it is only a lease.
absl::StatusOr<LocalHold> HoldHere(Pipeline& pipeline, const BufferRef& hold) {
  ASSIGN_OR_RETURN(const verbs::OpenedLease lease,
                   pipeline.Here<verbs::OpenedLease>(verbs::OpenLease, hold));
  return LocalHold{std::make_unique<LeaseCloser>(pipeline.engine(), lease.id),
                   lease.id, lease.held.value_or(BufferInfo())};
}

absl::StatusOr<LocalHold> DraftHere(Pipeline& pipeline, NewBuffer place,
                                    uint64_t size) {
  ASSIGN_OR_RETURN(LocalHold draft, HoldHere(pipeline, {}));
  place.lease_id = draft.lease;
  ASSIGN_OR_RETURN(draft.buffer,
                   pipeline.Here<BufferInfo>(verbs::Allocate, place, size));
  return draft;
}

absl::StatusOr<RemoteDraft> DraftThere(Pipeline& pipeline, NewBuffer place,
                                       uint64_t size) {
  ASSIGN_OR_RETURN(const Lease* lease, pipeline.LeaseThere({}));
  place.lease_id = lease->id();
  ASSIGN_OR_RETURN(
      BufferInfo buffer,
      pipeline.There([&](const Client& peer, const CallOptions& options) {
        return peer.Allocate(place, size, options);
      }));
  return RemoteDraft{lease, std::move(buffer)};
}

absl::StatusOr<BufferInfo> LookUpThere(Pipeline& pipeline,
                                       const BufferRef& ref) {
  return pipeline.There([&](const Client& peer, const CallOptions& options) {
    return peer.GetBuffer(ref, options);
  });
}

// The buffer that `ref` was found to mean, on the side that it names.
BufferRef Fixed(const BufferRef& ref, const BufferInfo& found) {
  return ref.side ? BufferRef(found).On(*ref.side) : found;
}

// How many bytes the copy takes from `source`.
absl::StatusOr<uint64_t> SizeOf(const CopySpec& spec,
                                const BufferInfo& source) {
  ASSIGN_OR_RETURN(
      const ByteRange range,
      CheckWithin(source, {spec.source_offset,
                           spec.size_is_limit ? std::nullopt : spec.size}));
  if (range.size() <= spec.size.value_or(range.size())) return range.size();
  return Error(Reason::kOutOfRange,
               "the source's %d bytes do not fit the destination's %d",
               range.size(), *spec.size);
}

// The new buffer, without its name. It lies as the `old` one of that name does,
// or else as the source, and a whole source hands down its layout.
NewBuffer Heir(const CopySpec& spec, BufferInfo source, uint64_t size,
               const absl::StatusOr<BufferInfo>& old) {
  NewBuffer heir = *spec.new_buffer;
  if (!heir.layout && size == source.size) heir.layout = source.layout;
  // That is the other daemon's.
  source.kernel.clear();
  return PlaceLike(std::move(heir), old.value_or(std::move(source)));
}

bool HandsDownSet(const CopySpec& spec, const BufferInfo& source,
                  uint64_t size) {
  return source.tensor_count && size == source.size && !spec.new_buffer->layout;
}

absl::Status PushInPlace(const CopySpec& spec, const LocalHold& source,
                         uint64_t size, Pipeline& pipeline) {
  ASSIGN_OR_RETURN(const Lease* lease, pipeline.LeaseThere(spec.destination));
  const BufferInfo& target = *lease->held();
  RETURN_IF_ERROR(
      CheckWithin(target, {spec.destination_offset, size}).status());
  RETURN_IF_ERROR(pipeline.Enter(Stage::kInPlace));
  return pipeline.Send(
      source.lease, spec.source_offset, *lease,
      {Fixed(spec.destination, target), spec.destination_offset}, size);
}

absl::StatusOr<BufferInfo> PushNew(const CopySpec& spec,
                                   const LocalHold& source, uint64_t size,
                                   Pipeline& pipeline) {
  const std::string& name = spec.new_buffer->name;
  Meaning meaning;
  if (HandsDownSet(spec, source.buffer, size)) {
    ASSIGN_OR_RETURN(meaning,
                     pipeline.Here<Meaning>(verbs::GetTensors, source.buffer));
  }
  const absl::StatusOr<BufferInfo> old = LookUpThere(pipeline, name);
  if (!old.ok() && ReasonOf(old.status()) != Reason::kBufferNotFound) {
    return old.status();
  }
  ASSIGN_OR_RETURN(
      const RemoteDraft draft,
      DraftThere(pipeline, Heir(spec, source.buffer, size, old), size));
  RETURN_IF_ERROR(pipeline.Send(source.lease, spec.source_offset, *draft.lease,
                                {draft.buffer}, size));
  if (meaning.set != nullptr) {
    RETURN_IF_ERROR(
        pipeline
            .There([&](const Client& peer, const CallOptions& options) {
              return peer.SetTensors(draft.buffer, *meaning.set, options);
            })
            .status());
  }
  RETURN_IF_ERROR(pipeline.Enter(Stage::kCommitting));
  return pipeline.OnceThere(
      [&](const Client& peer, const CallOptions& options) {
        return Mover(peer).PublishDraft(draft.buffer, name, options);
      });
}

absl::StatusOr<CopyResult> Push(const std::string& peer, const CopySpec& spec,
                                Pipeline& pipeline) {
  ASSIGN_OR_RETURN(const LocalHold source, HoldHere(pipeline, spec.source));
  const absl::StatusOr<uint64_t> size = SizeOf(spec, source.buffer);
  RETURN_IF_ERROR(pipeline.BlameThisEnd(size.status()));
  CopyResult result{.bytes = *size};
  if (!spec.new_buffer) {
    RETURN_IF_ERROR(PushInPlace(spec, source, *size, pipeline));
    return result;
  }
  ASSIGN_OR_RETURN(result.new_buffer, PushNew(spec, source, *size, pipeline));
  // The peer's id would mean another buffer here.
  result.new_buffer->id = 0;
  result.new_buffer->name = absl::StrCat(peer, ":", result.new_buffer->name);
  return result;
}

// `source` is null for a single piece.
absl::StatusOr<CopyResult> PullInPlace(const CopySpec& spec,
                                       const Lease* source, uint64_t size,
                                       Pipeline& pipeline) {
  ASSIGN_OR_RETURN(const LocalHold target,
                   HoldHere(pipeline, spec.destination));
  RETURN_IF_ERROR(pipeline.BlameThisEnd(
      CheckWithin(target.buffer, {spec.destination_offset, size}).status()));
  RETURN_IF_ERROR(pipeline.Enter(Stage::kInPlace));
  const BufferOffset to{Fixed(spec.destination, target.buffer),
                        spec.destination_offset};
  RETURN_IF_ERROR(
      source != nullptr
          ? pipeline.Receive(*source, spec.source_offset, to, size)
          : pipeline.ReceivePiece(spec.source, spec.source_offset, to, size));
  return CopyResult{.bytes = size};
}

absl::StatusOr<CopyResult> Pull(const CopySpec& spec, Pipeline& pipeline) {
  if (!spec.new_buffer && !spec.size_is_limit && spec.size &&
      *spec.size <= wire::kPieceBytes) {
    return PullInPlace(spec, nullptr, *spec.size, pipeline);
  }
  ASSIGN_OR_RETURN(const Lease* held, pipeline.LeaseThere(spec.source));
  const BufferInfo& source = *held->held();
  ASSIGN_OR_RETURN(const uint64_t size, SizeOf(spec, source));
  if (!spec.new_buffer) return PullInPlace(spec, held, size, pipeline);

  const std::string& name = spec.new_buffer->name;
  const absl::StatusOr<BufferInfo> old =
      pipeline.engine().Inspect([&](const Catalog& catalog) {
        return catalog.Describe(BufferRef(name));
      });
  ASSIGN_OR_RETURN(const LocalHold draft,
                   DraftHere(pipeline, Heir(spec, source, size, old), size));
  // First, so that the read fails if the set changes.
  if (HandsDownSet(spec, source, size)) {
    ASSIGN_OR_RETURN(
        TensorSet set,
        pipeline.There([&](const Client& peer, const CallOptions& options) {
          return peer.GetTensors(source, options);
        }));
    RETURN_IF_ERROR(
        pipeline
            .Here<BufferInfo>(verbs::SetTensors, draft.buffer, std::move(set))
            .status());
  }
  RETURN_IF_ERROR(
      pipeline.Receive(*held, spec.source_offset, {draft.buffer}, size));
  RETURN_IF_ERROR(pipeline.Enter(Stage::kCommitting));
  ASSIGN_OR_RETURN(BufferInfo published,
                   pipeline.Here<BufferInfo>(verbs::Publish, draft.buffer, name,
                                             std::nullopt));
  return CopyResult{.bytes = size, .new_buffer = std::move(published)};
}

// Each daemon runs one half, with all the checks of a batch, and only packed
// bytes cross.
absl::StatusOr<CopyResult> HaulBatch(const BatchSpec& batch, bool outbound,
                                     Pipeline& pipeline) {
  const Packing packing(batch);
  const uint64_t size = packing.size();
  const BatchPart& first = batch.parts.front();
  ASSIGN_OR_RETURN(
      const BufferInfo near,
      pipeline.Here<BufferInfo>(verbs::Describe,
                                outbound ? first.source : first.destination));
  ASSIGN_OR_RETURN(
      const BufferInfo far,
      LookUpThere(pipeline, outbound ? first.destination : first.source));
  RETURN_IF_ERROR(pipeline.BlameThisEnd(packing.CheckFirstPart(near)));
  RETURN_IF_ERROR(packing.CheckFirstPart(far));
  ASSIGN_OR_RETURN(
      const RemoteDraft there,
      DraftThere(pipeline, {.kernel = far.kernel, .location = far.location},
                 size));
  ASSIGN_OR_RETURN(
      const LocalHold here,
      DraftHere(pipeline, {.kernel = near.kernel, .location = near.location},
                size));
  const auto run_here = [&] {
    return pipeline
        .Here<CopyResult>(verbs::CopyBatch, packing.Half(here.buffer, outbound),
                          nullptr, verbs::Origin::kOneRequest)
        .status();
  };
  const auto far_half = [&](const Client& peer, const CallOptions& options) {
    return peer.CopyBatch(packing.Half(there.buffer, !outbound), options);
  };
  if (outbound) {
    RETURN_IF_ERROR(run_here());
    ASSIGN_OR_RETURN(const LocalHold held, HoldHere(pipeline, here.buffer));
    RETURN_IF_ERROR(
        pipeline.Send(held.lease, 0, *there.lease, {there.buffer}, size));
    RETURN_IF_ERROR(pipeline.Enter(Stage::kCommitting));
    RETURN_IF_ERROR(pipeline.OnceThere(far_half).status());
    return CopyResult{.bytes = size};
  }
  RETURN_IF_ERROR(pipeline.There(far_half).status());
  if (size <= wire::kPieceBytes) {
    RETURN_IF_ERROR(
        pipeline.ReceivePiece(there.buffer, 0, {here.buffer}, size));
  } else {
    ASSIGN_OR_RETURN(const Lease* held, pipeline.LeaseThere(there.buffer));
    RETURN_IF_ERROR(pipeline.Receive(*held, 0, {here.buffer}, size));
  }
  RETURN_IF_ERROR(pipeline.Enter(Stage::kCommitting));
  RETURN_IF_ERROR(run_here());
  return CopyResult{.bytes = size};
}

absl::StatusOr<uint64_t> RaiseCounter(const Shipment& shipment,
                                      Pipeline& pipeline) {
  if (shipment.counter.empty()) return 0;
  RETURN_IF_ERROR(pipeline.Enter(Stage::kDelivered));
  if (!shipment.counter_is_peers) {
    return pipeline.Here<uint64_t>(verbs::RaiseCounter, shipment.counter);
  }
  return pipeline.OnceThere(
      [&](const Client& peer, const CallOptions& options) {
        return peer.RaiseCounter(shipment.counter, options);
      });
}

}  // namespace

absl::StatusOr<CopyResult> Haul(const Shipment& shipment, Pipeline& pipeline) {
  RETURN_IF_ERROR(pipeline.Reach());
  const CopySpec* copy = std::get_if<CopySpec>(&shipment.what);
  ASSIGN_OR_RETURN(CopyResult result,
                   copy == nullptr
                       ? HaulBatch(std::get<BatchSpec>(shipment.what),
                                   shipment.outbound, pipeline)
                   : shipment.outbound ? Push(shipment.peer, *copy, pipeline)
                                       : Pull(*copy, pipeline));
  ASSIGN_OR_RETURN(result.counter_value, RaiseCounter(shipment, pipeline));
  return result;
}

}  // namespace peercopy
