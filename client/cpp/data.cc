// The client's calls that move data in and out of buffers.

#include <algorithm>
#include <utility>

#include "client/cpp/bulk.h"
#include "client/cpp/byte_io.h"
#include "client/cpp/connection.h"
#include "client/cpp/output_file.h"
#include "lib/base/names.h"
#include "lib/wire/convert.h"
#include "lib/wire/transport.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

// For the calls that a bulk transfer is made of.
CallOptions ForSteps(const CallOptions& options) {
  return {.deadline = options.deadline, .stop = options.stop};
}

absl::StatusOr<ByteRange> CheckWithin(const BufferInfo& buffer,
                                      const Range& range) {
  absl::StatusOr<ByteRange> checked = CheckRange(range, buffer.size);
  if (checked.ok()) return checked;
  return Annotate(checked.status(), BufferLabel(buffer.name, buffer.id));
}

absl::StatusOr<uint64_t> WriteInPlace(const Client& client,
                                      Connection& connection,
                                      const BufferRef& ref, uint64_t offset,
                                      const ByteSource& source,
                                      const CallOptions& options) {
  ASSIGN_OR_RETURN(const BufferInfo buffer,
                   client.GetBuffer(ref, ForSteps(options)));
  RETURN_IF_ERROR(CheckWithin(buffer, {offset, source.size}).status());
  const auto check = [&](uint64_t end) {
    return CheckWithin(buffer, {offset, end - offset}).status();
  };
  return Upload(connection, source, {buffer.id, offset, check}, options);
}

// Uploads into a new buffer, growing it for a source without a size.
absl::Status FillDraft(const Client& client, Connection& connection,
                       BufferInfo& draft, const ByteSource& source,
                       const CallOptions& options) {
  const auto resize = [&](uint64_t size) -> absl::Status {
    if (size == draft.size) return absl::OkStatus();
    ASSIGN_OR_RETURN(draft, client.Resize(draft, size, ForSteps(options)));
    return absl::OkStatus();
  };
  const auto grow = [&](uint64_t end) {
    // Doubling spares calls, and the limit keeps the overshoot small.
    return end <= draft.size ? absl::OkStatus()
                             : resize(end + std::min(draft.size, 32 * kMiB));
  };
  ASSIGN_OR_RETURN(const uint64_t size,
                   Upload(connection, source, {draft.id, 0, grow}, options));
  return resize(size);
}

absl::StatusOr<BufferInfo> Replace(const Client& client, Connection& connection,
                                   const NewBuffer& spec,
                                   const ByteSource& source,
                                   const CallOptions& options) {
  const CallOptions steps = ForSteps(options);
  // A buffer for the caller's own lease is simply left in it.
  NewBuffer unnamed{.lease_id = spec.lease_id,
                    .kernel = spec.kernel,
                    .location = spec.location};
  std::optional<Lease> lease;
  absl::StatusOr<BufferInfo> old = absl::NotFoundError("");
  if (spec.lease_id == 0) {
    old = client.GetBuffer(spec.name, steps);
    if (!old.ok() && !absl::IsNotFound(old.status())) return old;
    if (old.ok() && spec.kernel.empty()) {
      unnamed.kernel = old->kernel;
      unnamed.location = spec.location.value_or(old->location);
    }
    ASSIGN_OR_RETURN(lease, client.OpenLease({}, steps));
    unnamed.lease_id = lease->id();
  } else if (!spec.name.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a new buffer needs either a name or a lease");
  }

  absl::StatusOr<BufferInfo> draft =
      client.Allocate(unnamed, source.size.value_or(0), steps);
  absl::Status status =
      draft.ok() ? FillDraft(client, connection, *draft, source, options)
                 : draft.status();
  if (status.ok()) {
    return lease ? client.Publish(*draft, spec.name, {}, steps) : draft;
  }

  // Our own lease would free it too, but only some time after we return.
  if (draft.ok()) {
    client.Free(*draft, CallOptions::Timeout(std::chrono::seconds(1)))
        .IgnoreError();
  }
  return old.ok() ? ExplainReplacing(status, spec.name) : status;
}

absl::StatusOr<uint64_t> ReadInto(const Client& client, Connection& connection,
                                  const BufferRef& ref, const Range& range,
                                  const ByteSink& sink,
                                  const CallOptions& options) {
  RETURN_IF_ERROR(CheckRef(ref));
  ASSIGN_OR_RETURN(const Lease lease, client.OpenLease(ref, ForSteps(options)));
  ASSIGN_OR_RETURN(const ByteRange checked, CheckWithin(*lease.held(), range));
  RETURN_IF_ERROR(Download(connection, lease.id(), checked, sink, options));
  return checked.size();
}

}  // namespace

absl::Status Client::Write(const BufferRef& buffer, uint64_t offset,
                           absl::Span<const char> data,
                           const CallOptions& options) const {
  if (data.size() > wire::kPieceBytes) {
    return WriteInPlace(*this, *connection_, buffer, offset,
                        ByteSource::FromMemory(data), options)
        .status();
  }
  RETURN_IF_ERROR(CheckRef(buffer));
  v1::WriteRequest request;
  wire::ToProto(buffer, request.mutable_buffer());
  request.set_offset(offset);
  request.set_data(std::string_view(data.data(), data.size()));
  return connection_->Unary(&Stub::Write, std::move(request), options).status();
}

absl::Status Client::Read(const BufferRef& buffer, uint64_t offset,
                          absl::Span<char> into,
                          const CallOptions& options) const {
  const Range range{offset, into.size()};
  if (into.size() > wire::kPieceBytes) {
    return ReadInto(*this, *connection_, buffer, range,
                    ByteSink::IntoMemory(into), options)
        .status();
  }
  RETURN_IF_ERROR(CheckRef(buffer));
  v1::ReadRequest request;
  wire::ToProto(buffer, request.mutable_buffer());
  wire::SetRange(range, request);
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::Read, request, options));
  wire::CopyFromCord(response.data(), 0, into);
  return absl::OkStatus();
}

absl::StatusOr<BufferInfo> Client::Put(const NewBuffer& buffer,
                                       absl::Span<const char> data,
                                       const CallOptions& options) const {
  return Replace(*this, *connection_, buffer, ByteSource::FromMemory(data),
                 options);
}

absl::StatusOr<BufferInfo> Client::PutDescriptor(
    const NewBuffer& buffer, int fd, const CallOptions& options) const {
  ASSIGN_OR_RETURN(const ByteSource source, ByteSource::FromDescriptor(fd));
  return Replace(*this, *connection_, buffer, source, options);
}

absl::StatusOr<uint64_t> Client::WriteFromDescriptor(
    const BufferRef& buffer, uint64_t offset, int fd,
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const ByteSource source, ByteSource::FromDescriptor(fd));
  return WriteInPlace(*this, *connection_, buffer, offset, source, options);
}

absl::StatusOr<uint64_t> Client::ReadToDescriptor(
    const BufferRef& buffer, const Range& range, int fd,
    const CallOptions& options) const {
  return ReadInto(*this, *connection_, buffer, range, ByteSink::IntoStream(fd),
                  options);
}

absl::StatusOr<uint64_t> Client::ReadToFile(const BufferRef& buffer,
                                            const Range& range,
                                            const std::string& path,
                                            const CallOptions& options) const {
  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                   OutputFile::Open(path));
  ASSIGN_OR_RETURN(const uint64_t size, ReadInto(*this, *connection_, buffer,
                                                 range, file->sink(), options));
  RETURN_IF_ERROR(file->Commit());
  return size;
}

}  // namespace peercopy
