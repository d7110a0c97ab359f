#include "client/cpp/mover.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/cpp/bulk.h"
#include "client/cpp/connection.h"
#include "client/cpp/stream_marks.h"
#include "client/cpp/waiting.h"
#include "lib/base/byte_range.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy {

absl::StatusOr<ByteRange> CheckWithin(const BufferInfo& buffer,
                                      const Range& range) {
  return CheckWithin(range, buffer.size, buffer.name, buffer.id);
}

absl::StatusOr<Moved> Mover::Write(const BufferRef& ref, uint64_t offset,
                                   const ByteSource& source,
                                   const CallOptions& options) const {
  RETURN_IF_ERROR(CheckRef(ref));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  if (source.size && *source.size <= kOnePiece) {
    return Upload(client_, connection_, source, {ref, offset}, options);
  }
  ASSIGN_OR_RETURN(const BufferInfo buffer,
                   client_.GetBuffer(ref, ForSteps(options)));
  RETURN_IF_ERROR(CheckWithin(buffer, {offset, source.size}).status());
  const auto check = [&](uint64_t end, const CallOptions&) {
    return CheckWithin(buffer, {offset, end - offset}).status();
  };
  BufferRef fixed = buffer;
  fixed.side = ref.side;
  absl::StatusOr<Moved> moved =
      Upload(client_, connection_, source, {fixed, offset, check}, options);
  if (moved.ok()) return moved;
  return Reword(moved.status(),
                absl::StrCat(moved.status().message(),
                             "; the range may be partly written"));
}

absl::StatusOr<Moved> Mover::WriteLeased(uint64_t lease, const BufferRef& ref,
                                         uint64_t offset,
                                         const ByteSource& source,
                                         const CallOptions& options) const {
  return Upload(client_, connection_, source,
                {.buffer = ref, .offset = offset, .lease = lease}, options);
}

absl::StatusOr<Moved> Mover::Read(const BufferRef& ref, const Range& range,
                                  const ByteSink& sink,
                                  const CallOptions& options) const {
  RETURN_IF_ERROR(CheckRef(ref));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  if (range.size && *range.size <= kOnePiece) {
    return Download(client_, connection_, {ref, 0, range.offset, *range.size},
                    sink, options);
  }
  ASSIGN_OR_RETURN(const Lease lease,
                   client_.OpenLease(ref, ForSteps(options)));
  return ReadHeld(lease, range, sink, options);
}

absl::StatusOr<Moved> Mover::ReadHeld(const Lease& lease, const Range& range,
                                      const ByteSink& sink,
                                      const CallOptions& options) const {
  ASSIGN_OR_RETURN(const ByteRange checked, CheckWithin(*lease.held(), range));
  return Download(client_, connection_,
                  {{}, lease.id(), checked.begin, checked.size()}, sink,
                  options);
}

absl::StatusOr<Stored> Mover::Put(const NewBuffer& spec,
                                  const ByteSource& source,
                                  const CallOptions& options,
                                  const TensorSet* set) const {
  // The draft grows for a source without a size.
  const auto fill = [&](BufferInfo& draft) -> absl::StatusOr<Moved> {
    const auto resize = [&](uint64_t size,
                            const CallOptions& call) -> absl::Status {
      if (size == draft.size) return absl::OkStatus();
      ASSIGN_OR_RETURN(draft, connection_.Persist(call, [&] {
        return Repeatable(client_.Resize(draft, size, call));
      }));
      return absl::OkStatus();
    };
    const auto grow = [&](uint64_t end, const CallOptions& call) {
      // Doubling spares calls, and the limit keeps the overshoot small.
      return end <= draft.size
                 ? absl::OkStatus()
                 : resize(end + std::min(draft.size, 32 * kMiB), call);
    };
    ASSIGN_OR_RETURN(Moved moved,
                     Upload(client_, connection_, source,
                            {draft, 0, grow, draft.lease_id}, options));
    if (spec.layout) RETURN_IF_ERROR(CheckSpan(*spec.layout, moved.bytes));
    RETURN_IF_ERROR(resize(moved.bytes, ForSteps(options)));
    return moved;
  };
  return Replace(spec, source.size.value_or(0), fill, set, options);
}

NewBuffer PlaceLike(NewBuffer spec, const absl::StatusOr<BufferInfo>& old) {
  spec.name.clear();
  if (old.ok() && spec.kernel.empty()) {
    spec.kernel = old->kernel;
    spec.mirrored |= old->mirror && !spec.location;
    spec.location = spec.location.value_or(old->location);
  }
  // It is about to be written, so it needs a side.
  if (spec.mirrored && !spec.location) spec.location = Location::kDevice;
  return spec;
}

// The draft itself tells whether a publication that was cut off took effect.
absl::StatusOr<BufferInfo> Mover::PublishDraft(
    const BufferInfo& draft, const std::string& name,
    const CallOptions& options) const {
  for (CallOptions attempt = options;;) {
    absl::StatusOr<BufferInfo> published =
        client_.Publish(draft, name, {}, attempt);
    if (ReasonOf(published.status()) != Reason::kOutcomeUnknown) {
      return published;
    }
    absl::StatusOr<BufferInfo> now = client_.GetBuffer(draft, options);
    if (!now.ok()) return published;
    if (now->lease_id == 0) return now;
    // The daemon would give the same id the same answer.
    if (!attempt.request_id.empty()) attempt.request_id += '+';
  }
}

absl::StatusOr<Stored> Mover::Replace(const NewBuffer& spec, uint64_t size,
                                      Fill fill, const TensorSet* set,
                                      const CallOptions& options) const {
  // A buffer for the caller's own lease is simply left in it.
  const bool publishes = spec.lease_id == 0;
  if (!publishes && !spec.name.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a new buffer needs either a name or a lease");
  }
  if (publishes) RETURN_IF_ERROR(CheckName(spec.name));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  const CallOptions steps = ForSteps(options);
  absl::StatusOr<BufferInfo> old = absl::NotFoundError("");
  if (publishes) old = client_.GetBuffer(spec.name, steps);
  if (!old.ok() && !absl::IsNotFound(old.status())) return old.status();
  NewBuffer unnamed = PlaceLike(spec, old);
  std::shared_ptr<LocalChannel> channel;
  std::optional<Lease> lease;
  if (publishes) {
    // The local channel's lease spares a call, and no forked child prolongs it.
    channel = connection_.Local(steps).value_or(nullptr);
    if (channel == nullptr) {
      ASSIGN_OR_RETURN(lease, client_.OpenLease({}, steps));
    }
    unnamed.lease_id = lease ? lease->id() : channel->lease_id();
  }
  absl::StatusOr<BufferInfo> draft = connection_.Persist(steps, [&] {
    absl::StatusOr<BufferInfo> made = client_.Allocate(unnamed, size, steps);
    // A stray one ends with our own lease.
    return lease ? Repeatable(std::move(made)) : made;
  });
  const absl::StatusOr<Moved> moved = [&]() -> absl::StatusOr<Moved> {
    RETURN_IF_ERROR(draft.status());
    absl::StatusOr<Moved> filled = fill(*draft);
    if (!filled.ok() || set == nullptr) return filled;
    ASSIGN_OR_RETURN(*draft, connection_.Persist(steps, [&] {
      return Repeatable(client_.SetTensors(*draft, *set, steps));
    }));
    return filled;
  }();
  absl::StatusOr<BufferInfo> buffer =
      !moved.ok() ? moved.status()
      : publishes ? PublishDraft(*draft, spec.name, steps)
                  : draft;
  if (buffer.ok()) return Stored{*std::move(buffer), *moved};
  // A publication that we did not hear of may still have happened, and a
  // release leaves that alone.
  if (draft.ok() && channel != nullptr) {
    channel->ring()
        .Await(*channel->Release(draft->id), ForCleanUp())
        .IgnoreError();
  } else if (draft.ok() && !moved.ok()) {
    client_.Free(*draft, ForCleanUp()).IgnoreError();
  }
  return old.ok() ? ExplainReplacing(buffer.status(), spec.name)
                  : buffer.status();
}

}  // namespace peercopy
