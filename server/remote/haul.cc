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

// An unnamed buffer, which is freed along with its lease.
struct LocalDraft {
  std::shared_ptr<LeaseCloser> lease;
  BufferInfo buffer;
};
struct RemoteDraft {
  Lease lease;
  BufferInfo buffer;
};

absl::StatusOr<LocalDraft> DraftHere(Pipeline& pipeline, NewBuffer place,
                                     uint64_t size) {
  ASSIGN_OR_RETURN(const verbs::OpenedLease lease,
                   pipeline.Here<verbs::OpenedLease>([](auto done) {
                     return verbs::OpenLease({}, std::move(done));
                   }));
  LocalDraft draft{std::make_shared<LeaseCloser>(pipeline.engine(), lease.id)};
  place.name.clear();
  place.lease_id = lease.id;
  ASSIGN_OR_RETURN(draft.buffer, pipeline.Here<BufferInfo>([&](auto done) {
    return verbs::Allocate(place, size, std::move(done));
  }));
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

absl::StatusOr<Delivery> Push(const Shipment& shipment, const CopySpec& spec,
                              Pipeline& pipeline) {
  const absl::StatusOr<uint64_t> size = SizeOf(spec, shipment.local);
  pipeline.BlameThisEnd(size.status());
  RETURN_IF_ERROR(size.status());
  const BufferOffset from{spec.source, spec.source_offset};
  Delivery delivery{{.bytes = *size}};
  if (!spec.new_buffer) {
    ASSIGN_OR_RETURN(const BufferInfo target,
                     LookUpThere(pipeline, spec.destination));
    RETURN_IF_ERROR(Within(target, {spec.destination_offset, *size}).status());
    RETURN_IF_ERROR(
        pipeline.Send(from, {target, spec.destination_offset}, *size));
    return delivery;
  }
  ASSIGN_OR_RETURN(
      const RemoteDraft draft,
      DraftThere(pipeline, Heir(spec, shipment.local, *size), *size));
  RETURN_IF_ERROR(pipeline.Send(from, {draft.buffer}, *size));
  ASSIGN_OR_RETURN(
      BufferInfo published,
      pipeline.There([&](const Client& peer, const CallOptions& options)
                         -> absl::StatusOr<BufferInfo> {
        if (HandsDownSet(spec, shipment.local, *size)) {
          RETURN_IF_ERROR(
              peer.SetTensors(draft.buffer, *shipment.set, options).status());
        }
        return Mover(peer).PublishDraft(draft.buffer, spec.new_buffer->name,
                                        options);
      }));
  // The peer's id would mean another buffer here.
  published.id = 0;
  published.name = absl::StrCat(shipment.peer, ":", published.name);
  delivery.result.new_buffer = std::move(published);
  return delivery;
}

absl::StatusOr<Delivery> Pull(const Shipment& shipment, const CopySpec& spec,
                              Pipeline& pipeline) {
  ASSIGN_OR_RETURN(const Lease held, HoldThere(pipeline, spec.source));
  const BufferInfo& source = *held.held();
  ASSIGN_OR_RETURN(const uint64_t size, SizeOf(spec, source));
  if (!spec.new_buffer) {
    const absl::Status fits =
        Within(shipment.local, {spec.destination_offset, size}).status();
    pipeline.BlameThisEnd(fits);
    RETURN_IF_ERROR(fits);
    RETURN_IF_ERROR(
        pipeline.Receive(held, spec.source_offset,
                         {spec.destination, spec.destination_offset}, size));
    return Delivery{{.bytes = size}};
  }
  ASSIGN_OR_RETURN(LocalDraft draft,
                   DraftHere(pipeline, Heir(spec, source, size), size));
  // First, so that the read fails if the set changes.
  if (HandsDownSet(spec, source, size)) {
    ASSIGN_OR_RETURN(
        TensorSet set,
        pipeline.There([&](const Client& peer, const CallOptions& options) {
          return peer.GetTensors(source, options);
        }));
    RETURN_IF_ERROR(pipeline
                        .Here<BufferInfo>([&](auto done) {
                          return verbs::SetTensors(draft.buffer, std::move(set),
                                                   std::move(done));
                        })
                        .status());
  }
  RETURN_IF_ERROR(
      pipeline.Receive(held, spec.source_offset, {draft.buffer}, size));
  return Delivery{{.bytes = size, .new_buffer = draft.buffer},
                  std::move(draft.lease)};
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
absl::StatusOr<Delivery> HaulBatch(const Shipment& shipment,
                                   const BatchSpec& batch, Pipeline& pipeline) {
  const Packing packing(batch);
  const bool outbound = shipment.outbound;
  const BatchPart& first = batch.parts.front();
  ASSIGN_OR_RETURN(
      const BufferInfo far,
      LookUpThere(pipeline, outbound ? first.destination : first.source));
  ASSIGN_OR_RETURN(
      const RemoteDraft there,
      DraftThere(pipeline, {.kernel = far.kernel, .location = far.location},
                 packing.size()));
  ASSIGN_OR_RETURN(const LocalDraft here,
                   DraftHere(pipeline,
                             {.kernel = shipment.local.kernel,
                              .location = shipment.local.location},
                             packing.size()));
  const auto run_here = [&] {
    return pipeline
        .Here<CopyResult>([&](auto done) {
          return verbs::CopyBatch(packing.Half(here.buffer, outbound), nullptr,
                                  verbs::Origin::kOneRequest, std::move(done));
        })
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
    RETURN_IF_ERROR(
        pipeline.Send({here.buffer}, {there.buffer}, packing.size()));
    RETURN_IF_ERROR(run_there());
  } else {
    RETURN_IF_ERROR(run_there());
    ASSIGN_OR_RETURN(const Lease held, HoldThere(pipeline, there.buffer));
    RETURN_IF_ERROR(pipeline.Receive(held, 0, {here.buffer}, packing.size()));
    RETURN_IF_ERROR(run_here());
  }
  return Delivery{{.bytes = packing.size()}};
}

}  // namespace

absl::StatusOr<Delivery> Haul(const Shipment& shipment, Pipeline& pipeline) {
  constexpr int kAttempts = 3;
  const CopySpec* copy = std::get_if<CopySpec>(&shipment.what);
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<Delivery> delivery =
        copy == nullptr
            ? HaulBatch(shipment, std::get<BatchSpec>(shipment.what), pipeline)
            : (shipment.outbound ? Push : Pull)(shipment, *copy, pipeline);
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
