// The client's calls that move data in and out of buffers.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "client/cpp/bulk.h"
#include "client/cpp/byte_io.h"
#include "client/cpp/connection.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/output_file.h"
#include "client/cpp/stream_marks.h"
#include "client/cpp/windows.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

absl::StatusOr<ByteRange> CheckWithin(const BufferInfo& buffer,
                                      const Range& range) {
  return peercopy::CheckWithin(range, buffer.size, buffer.name, buffer.id);
}

absl::StatusOr<Moved> WriteInPlace(const Client& client, Connection& connection,
                                   const BufferRef& ref, uint64_t offset,
                                   const ByteSource& source,
                                   const CallOptions& options) {
  RETURN_IF_ERROR(CheckRef(ref));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  if (source.size && *source.size <= kOnePiece) {
    return Upload(client, connection, source, {ref, offset}, options);
  }
  ASSIGN_OR_RETURN(const BufferInfo buffer,
                   client.GetBuffer(ref, ForSteps(options)));
  RETURN_IF_ERROR(CheckWithin(buffer, {offset, source.size}).status());
  const auto check = [&](uint64_t end, const CallOptions&) {
    return CheckWithin(buffer, {offset, end - offset}).status();
  };
  absl::StatusOr<Moved> moved =
      Upload(client, connection, source, {buffer, offset, check}, options);
  if (moved.ok()) return moved;
  return Reword(moved.status(),
                absl::StrCat(moved.status().message(),
                             "; the range may be partly written"));
}

// Uploads into a new buffer, growing it for a source without a size.
absl::StatusOr<Moved> FillDraft(const Client& client, Connection& connection,
                                BufferInfo& draft, const ByteSource& source,
                                const CallOptions& options) {
  const auto resize = [&](uint64_t size,
                          const CallOptions& call) -> absl::Status {
    if (size == draft.size) return absl::OkStatus();
    ASSIGN_OR_RETURN(draft, connection.Persist(call, [&] {
      return Repeatable(client.Resize(draft, size, call));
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
                   Upload(client, connection, source,
                          {draft, 0, grow, /*is_draft=*/true}, options));
  RETURN_IF_ERROR(resize(moved.bytes, ForSteps(options)));
  return moved;
}

// The draft itself tells whether a publication that was cut off took effect.
absl::StatusOr<BufferInfo> PublishDraft(const Client& client,
                                        const BufferInfo& draft,
                                        const std::string& name,
                                        const CallOptions& options) {
  while (true) {
    absl::StatusOr<BufferInfo> published =
        client.Publish(draft, name, {}, options);
    if (ReasonOf(published.status()) != Reason::kOutcomeUnknown) {
      return published;
    }
    absl::StatusOr<BufferInfo> now = client.GetBuffer(draft, options);
    if (!now.ok()) return published;
    if (now->lease_id == 0) return now;
  }
}

absl::StatusOr<Stored> Replace(const Client& client, Connection& connection,
                               const NewBuffer& spec, const ByteSource& source,
                               const CallOptions& options) {
  RETURN_IF_ERROR(StreamMarks::Await(options));
  const CallOptions steps = ForSteps(options);
  // A buffer for the caller's own lease is simply left in it.
  NewBuffer unnamed{.lease_id = spec.lease_id,
                    .kernel = spec.kernel,
                    .location = spec.location};
  std::shared_ptr<LocalChannel> channel;
  std::optional<Lease> lease;
  absl::StatusOr<BufferInfo> old = absl::NotFoundError("");
  if (spec.lease_id == 0) {
    old = client.GetBuffer(spec.name, steps);
    if (!old.ok() && !absl::IsNotFound(old.status())) return old.status();
    if (old.ok() && spec.kernel.empty()) {
      unnamed.kernel = old->kernel;
      unnamed.location = spec.location.value_or(old->location);
    }
    // The local channel's lease spares a call, and no forked child prolongs it.
    channel = connection.Local(steps).value_or(nullptr);
    if (channel == nullptr) {
      ASSIGN_OR_RETURN(lease, client.OpenLease({}, steps));
    }
    unnamed.lease_id = lease ? lease->id() : channel->lease_id();
  } else if (!spec.name.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a new buffer needs either a name or a lease");
  }

  absl::StatusOr<BufferInfo> draft = connection.Persist(steps, [&] {
    absl::StatusOr<BufferInfo> made =
        client.Allocate(unnamed, source.size.value_or(0), steps);
    // A stray one ends with our own lease.
    return lease ? Repeatable(std::move(made)) : made;
  });
  const absl::StatusOr<Moved> moved =
      draft.ok() ? FillDraft(client, connection, *draft, source, options)
                 : draft.status();
  absl::StatusOr<BufferInfo> buffer =
      !moved.ok()          ? moved.status()
      : spec.lease_id == 0 ? PublishDraft(client, *draft, spec.name, steps)
                           : draft;
  if (buffer.ok()) return Stored{*std::move(buffer), *moved};
  // A publication that we did not hear of may still have happened, and a
  // release leaves that alone.
  if (draft.ok() && channel != nullptr) {
    channel->ring()
        .Await(*channel->Release(draft->id), ForCleanUp())
        .IgnoreError();
  } else if (draft.ok() && !moved.ok()) {
    client.Free(*draft, ForCleanUp()).IgnoreError();
  }
  return old.ok() ? ExplainReplacing(buffer.status(), spec.name)
                  : buffer.status();
}

absl::StatusOr<Moved> ReadInto(const Client& client, Connection& connection,
                               const BufferRef& ref, const Range& range,
                               const ByteSink& sink,
                               const CallOptions& options) {
  RETURN_IF_ERROR(CheckRef(ref));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  if (range.size && *range.size <= kOnePiece) {
    return Download(client, connection, {ref, 0, range.offset, *range.size},
                    sink, options);
  }
  ASSIGN_OR_RETURN(const Lease lease, client.OpenLease(ref, ForSteps(options)));
  ASSIGN_OR_RETURN(const ByteRange checked, CheckWithin(*lease.held(), range));
  return Download(client, connection,
                  {{}, lease.id(), checked.begin, checked.size()}, sink,
                  options);
}

absl::StatusOr<Moved> AsMoved(const absl::StatusOr<CopyResult>& result) {
  RETURN_IF_ERROR(result.status());
  return Moved{result->bytes};
}

}  // namespace

absl::StatusOr<Moved> Client::Write(const BufferRef& buffer, uint64_t offset,
                                    absl::Span<const char> data,
                                    const CallOptions& options) const {
  // Besides being faster, a copy is right where the two ranges overlap.
  if (const std::optional<BufferOffset> mapped =
          FindMapped(data.data(), data.size())) {
    return AsMoved(
        Copy({mapped->buffer, mapped->offset, data.size(), buffer, offset},
             options));
  }
  return WriteInPlace(*this, *connection_, buffer, offset,
                      ByteSource::FromMemory(data), options);
}

absl::StatusOr<Moved> Client::Read(const BufferRef& buffer, uint64_t offset,
                                   absl::Span<char> into,
                                   const CallOptions& options) const {
  if (const std::optional<BufferOffset> mapped =
          FindMapped(into.data(), into.size())) {
    return AsMoved(
        Copy({buffer, offset, into.size(), mapped->buffer, mapped->offset},
             options));
  }
  return ReadInto(*this, *connection_, buffer, {offset, into.size()},
                  ByteSink::IntoMemory(into), options);
}

absl::StatusOr<Stored> Client::Put(const NewBuffer& buffer,
                                   absl::Span<const char> data,
                                   const CallOptions& options) const {
  return Replace(*this, *connection_, buffer, ByteSource::FromMemory(data),
                 options);
}

absl::StatusOr<Stored> Client::PutDescriptor(const NewBuffer& buffer, int fd,
                                             const CallOptions& options) const {
  ASSIGN_OR_RETURN(const ByteSource source, ByteSource::FromDescriptor(fd));
  return Replace(*this, *connection_, buffer, source, options);
}

absl::StatusOr<Moved> Client::WriteFromDescriptor(
    const BufferRef& buffer, uint64_t offset, int fd,
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const ByteSource source, ByteSource::FromDescriptor(fd));
  return WriteInPlace(*this, *connection_, buffer, offset, source, options);
}

absl::StatusOr<Moved> Client::ReadToDescriptor(
    const BufferRef& buffer, const Range& range, int fd,
    const CallOptions& options) const {
  return ReadInto(*this, *connection_, buffer, range, ByteSink::IntoStream(fd),
                  options);
}

absl::StatusOr<Moved> Client::ReadToFile(const BufferRef& buffer,
                                         const Range& range,
                                         const std::string& path,
                                         const CallOptions& options) const {
  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                   OutputFile::Open(path));
  ASSIGN_OR_RETURN(Moved moved, ReadInto(*this, *connection_, buffer, range,
                                         file->sink(), options));
  RETURN_IF_ERROR(file->Commit());
  return moved;
}

}  // namespace peercopy
