// The client's calls that move data in and out of buffers.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "client/cpp/byte_io.h"
#include "client/cpp/mover.h"
#include "client/cpp/output_file.h"
#include "lib/base/status.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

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
  return Mover(*this).Write(buffer, offset, ByteSource::FromMemory(data),
                            options);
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
  return Mover(*this).Read(buffer, {offset, into.size()},
                           ByteSink::IntoMemory(into), options);
}

absl::StatusOr<Stored> Client::Put(const NewBuffer& buffer,
                                   absl::Span<const char> data,
                                   const CallOptions& options) const {
  return Mover(*this).Put(buffer, ByteSource::FromMemory(data), options);
}

absl::StatusOr<Stored> Client::PutDescriptor(const NewBuffer& buffer, int fd,
                                             const CallOptions& options) const {
  ASSIGN_OR_RETURN(const ByteSource source, ByteSource::FromDescriptor(fd));
  return Mover(*this).Put(buffer, source, options);
}

absl::StatusOr<Moved> Client::WriteFromDescriptor(
    const BufferRef& buffer, uint64_t offset, int fd,
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const ByteSource source, ByteSource::FromDescriptor(fd));
  return Mover(*this).Write(buffer, offset, source, options);
}

absl::StatusOr<Moved> Client::ReadToDescriptor(
    const BufferRef& buffer, const Range& range, int fd,
    const CallOptions& options) const {
  return Mover(*this).Read(buffer, range, ByteSink::IntoStream(fd), options);
}

absl::StatusOr<Moved> Client::ReadToFile(const BufferRef& buffer,
                                         const Range& range,
                                         const std::string& path,
                                         const CallOptions& options) const {
  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                   OutputFile::Open(path));
  ASSIGN_OR_RETURN(Moved moved,
                   Mover(*this).Read(buffer, range, file->sink(), options));
  RETURN_IF_ERROR(file->Commit());
  return moved;
}

}  // namespace peercopy
