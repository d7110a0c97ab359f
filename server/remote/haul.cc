#include "server/remote/haul.h"

#include <algorithm>
#include <deque>

#include "absl/strings/str_cat.h"
#include "client/cpp/mover.h"
#include "lib/base/byte_range.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "server/lease_closer.h"

namespace peercopy {
namespace {

// A buffer that a lease keeps, or owns, for as long as this lasts.
struct LocalHold {
  std::unique_ptr<LeaseCloser> closer;
  Id lease;
  BufferInfo buffer;
};
struct RemoteDraft {
  Lease lease;
  BufferInfo buffer;
};

// Without `hold` it is only a lease.
absl::StatusOr<LocalHold> HoldHere(Pipeline& pipeline, const BufferRef& hold) {
  ASSIGN_OR_RETURN(const verbs::OpenedLease lease,
                   pipeline.Here<verbs::OpenedLease>(verbs::OpenLease, hold));
  return LocalHold{std::make_unique<LeaseCloser>(pipeline.engine(), lease.id),
                   lease.id, lease.held.value_or(BufferInfo())};
}

absl::StatusOr<LocalHold> DraftHere(Pipeline& pipeline, const NewBuffer& spec,
                                    uint64_t size) {
  ASSIGN_OR_RETURN(LocalHold draft, HoldHere(pipeline, {}));
  NewBuffer place =
      PlaceLike(spec, pipeline.engine().Inspect([&](const Catalog& catalog) {
        return catalog.Describe(BufferRef(spec.name));
      }));
  place.lease_id = draft.lease;
  ASSIGN_OR_RETURN(draft.buffer,
                   pipeline.Here<BufferInfo>(verbs::Allocate, place, size));
  return draft;
}

absl::StatusOr<RemoteDraft> DraftThere(Pipeline& pipeline,
                                       const NewBuffer& spec, uint64_t size) {
  return pipeline.There([&](const Client& peer, const CallOptions& options)
                            -> absl::StatusOr<RemoteDraft> {
    ASSIGN_OR_RETURN(NewBuffer place, Mover(peer).PlaceFor(spec, options));
    ASSIGN_OR_RETURN(Lease lease, peer.OpenLease({}, options));
    place.lease_id = lease.id();
    ASSIGN_OR_RETURN(BufferInfo buffer, peer.Allocate(place, size, options));
    return RemoteDraft{std::move(lease), std::move(buffer)};
  });
}

absl::StatusOr<BufferInfo> LookUpThere(Pipeline& pipeline,
                                       const BufferRef& ref) {
  return pipeline.There([&](const Client& peer, const CallOptions& options) {
    return peer.GetBuffer(ref, options);
  });
}

absl::StatusOr<Lease> HoldThere(Pipeline& pipeline, const BufferRef& ref) {
  return pipeline.There([&](const Client& peer, const CallOptions& options) {
    return peer.OpenLease(ref, options);
  });
}

absl::StatusOr<ByteRange> Within(const BufferInfo& buffer, const Range& range) {
  return CheckWithin(range, buffer.size, buffer.name, buffer.id);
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
      Within(source, {spec.source_offset,
                      spec.size_is_limit ? std::nullopt : spec.size}));
  if (range.size() <= spec.size.value_or(range.size())) return range.size();
  return Error(Reason::kOutOfRange,
               "the source's %d bytes do not fit the destination's %d",
               range.size(), *spec.size);
}

// The new buffer, with the layout that a whole source hands down.
NewBuffer Heir(const CopySpec& spec, const BufferInfo& source, uint64_t size) {
  NewBuffer heir = *spec.new_buffer;
  if (!heir.layout && size == source.size) heir.layout = source.layout;
  return heir;
}

bool HandsDownSet(const CopySpec& spec, const BufferInfo& source,
                  uint64_t size) {
  return source.tensor_count && size == source.size && !spec.new_buffer->layout;
}

absl::StatusOr<CopyResult> Push(const std::string& peer_name,
                                const CopySpec& spec, Pipeline& pipeline) {
  ASSIGN_OR_RETURN(const LocalHold held, HoldHere(pipeline, spec.source));
  const BufferInfo& source = held.buffer;
  const absl::StatusOr<uint64_t> checked = SizeOf(spec, source);
  pipeline.BlameThisEnd(checked.status());
  ASSIGN_OR_RETURN(const uint64_t size, checked);
  if (!spec.new_buffer) {
    ASSIGN_OR_RETURN(const BufferInfo target,
                     LookUpThere(pipeline, spec.destination));
    RETURN_IF_ERROR(Within(target, {spec.destination_offset, size}).status());
    RETURN_IF_ERROR(pipeline.Send(
        held.lease, spec.source_offset,
        {Fixed(spec.destination, target), spec.destination_offset}, size));
    return CopyResult{.bytes = size};
  }
  Meaning meaning;
  if (HandsDownSet(spec, source, size)) {
    ASSIGN_OR_RETURN(meaning,
                     pipeline.Here<Meaning>(verbs::GetTensors, source));
  }
  ASSIGN_OR_RETURN(const RemoteDraft draft,
                   DraftThere(pipeline, Heir(spec, source, size), size));
  RETURN_IF_ERROR(
      pipeline.Send(held.lease, spec.source_offset, {draft.buffer}, size));
  ASSIGN_OR_RETURN(
      BufferInfo published,
      pipeline.There([&](const Client& peer, const CallOptions& options)
                         -> absl::StatusOr<BufferInfo> {
        if (meaning.set != nullptr) {
          RETURN_IF_ERROR(
              peer.SetTensors(draft.buffer, *meaning.set, options).status());
        }
        return Mover(peer).PublishDraft(draft.buffer, spec.new_buffer->name,
                                        options);
      }));
  // The peer's id would mean another buffer here.
  published.id = 0;
  published.name = absl::StrCat(peer_name, ":", published.name);
  return CopyResult{.bytes = size, .new_buffer = std::move(published)};
}

absl::StatusOr<CopyResult> Pull(const CopySpec& spec, Pipeline& pipeline) {
  ASSIGN_OR_RETURN(const Lease held, HoldThere(pipeline, spec.source));
  const BufferInfo& source = *held.held();
  ASSIGN_OR_RETURN(const uint64_t size, SizeOf(spec, source));
  if (!spec.new_buffer) {
    ASSIGN_OR_RETURN(const LocalHold target,
                     HoldHere(pipeline, spec.destination));
    const absl::Status fits =
        Within(target.buffer, {spec.destination_offset, size}).status();
    pipeline.BlameThisEnd(fits);
    RETURN_IF_ERROR(fits);
    RETURN_IF_ERROR(pipeline.Receive(
        held, spec.source_offset,
        {Fixed(spec.destination, target.buffer), spec.destination_offset},
        size));
    return CopyResult{.bytes = size};
  }
  ASSIGN_OR_RETURN(const LocalHold draft,
                   DraftHere(pipeline, Heir(spec, source, size), size));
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
      pipeline.Receive(held, spec.source_offset, {draft.buffer}, size));
  ASSIGN_OR_RETURN(
      BufferInfo published,
      pipeline.Here<BufferInfo>(verbs::Publish, draft.buffer,
                                spec.new_buffer->name, std::nullopt));
  return CopyResult{.bytes = size, .new_buffer = std::move(published)};
}

// A batch's segments, one after the other.
class Packing {
 public:
  explicit Packing(const BatchSpec& batch) : batch_(batch) {
    for (const BatchPart& part : batch.parts) {
      Places& places =
          places_.emplace_back(Places{size_, part.sizes ? 1 : part.size});
      absl::uint128 bytes = absl::uint128(part.size) * part.count();
      if (part.sizes) {
        std::vector<uint64_t>& starts = starts_.emplace_back();
        bytes = 0;
        for (const uint64_t size : *part.sizes) {
          starts.push_back(
              absl::Uint128Low64(std::exchange(bytes, bytes + size)));
        }
        places.indices = starts;
      }
      // Too much is refused when the memory is asked for.
      size_ = absl::Uint128Low64(
          std::min<absl::uint128>(size_ + bytes, ByteRange::kMax));
    }
  }

  uint64_t size() const { return size_; }

  // The two halves of the batch: into `packed`, and out of it.
  BatchSpec Half(const BufferRef& packed, bool gathers) const {
    BatchSpec half = batch_;
    for (size_t i = 0; i < places_.size(); ++i) {
      BatchPart& part = half.parts[i];
      part.rows = part.count();
      (gathers ? part.destination : part.source) = packed;
      (gathers ? part.to : part.from) = places_[i];
    }
    return half;
  }

 private:
  const BatchSpec& batch_;
  std::vector<Places> places_;
  std::deque<std::vector<uint64_t>> starts_;
  uint64_t size_ = 0;
};

// Each daemon runs one half, with all the checks of a batch, and only packed
// bytes cross.
absl::StatusOr<CopyResult> HaulBatch(const BatchSpec& batch, bool outbound,
                                     Pipeline& pipeline) {
  const Packing packing(batch);
  const BatchPart& first = batch.parts.front();
  ASSIGN_OR_RETURN(
      const BufferInfo near,
      pipeline.Here<BufferInfo>(verbs::Describe,
                                outbound ? first.source : first.destination));
  ASSIGN_OR_RETURN(
      const BufferInfo far,
      LookUpThere(pipeline, outbound ? first.destination : first.source));
  ASSIGN_OR_RETURN(
      const RemoteDraft there,
      DraftThere(pipeline, {.kernel = far.kernel, .location = far.location},
                 packing.size()));
  ASSIGN_OR_RETURN(
      const LocalHold here,
      DraftHere(pipeline, {.kernel = near.kernel, .location = near.location},
                packing.size()));
  const auto run_here = [&] {
    return pipeline
        .Here<CopyResult>(verbs::CopyBatch, packing.Half(here.buffer, outbound),
                          nullptr, verbs::Origin::kOneRequest)
        .status();
  };
  const auto run_there = [&] {
    return pipeline
        .There([&](const Client& peer, const CallOptions& options) {
          return peer.CopyBatch(packing.Half(there.buffer, !outbound), options);
        })
        .status();
  };
  if (outbound) {
    RETURN_IF_ERROR(run_here());
    ASSIGN_OR_RETURN(const LocalHold held, HoldHere(pipeline, here.buffer));
    RETURN_IF_ERROR(
        pipeline.Send(held.lease, 0, {there.buffer}, packing.size()));
    RETURN_IF_ERROR(run_there());
  } else {
    RETURN_IF_ERROR(run_there());
    ASSIGN_OR_RETURN(const Lease held, HoldThere(pipeline, there.buffer));
    RETURN_IF_ERROR(pipeline.Receive(held, 0, {here.buffer}, packing.size()));
    RETURN_IF_ERROR(run_here());
  }
  return CopyResult{.bytes = packing.size()};
}

}  // namespace

absl::StatusOr<CopyResult> Haul(const Shipment& shipment, Pipeline& pipeline) {
  constexpr int kAttempts = 3;
  const CopySpec* copy = std::get_if<CopySpec>(&shipment.what);
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<CopyResult> delivery =
        copy == nullptr     ? HaulBatch(std::get<BatchSpec>(shipment.what),
                                        shipment.outbound, pipeline)
        : shipment.outbound ? Push(shipment.peer, *copy, pipeline)
                            : Pull(*copy, pipeline);
    // A peer that saw the lease's connection end has freed what that held.
    const Reason reason = ReasonOf(delivery.status());
    const bool lost =
        reason == Reason::kLeaseNotFound || reason == Reason::kBufferNotFound;
    if (!lost || pipeline.failed_here() || attempt == kAttempts) {
      return delivery;
    }
  }
}

}  // namespace peercopy
