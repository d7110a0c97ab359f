// The client's calls that load and save files of arrays.

#include <algorithm>

#include "absl/types/span.h"
#include "client/cpp/mover.h"
#include "client/cpp/output_file.h"
#include "client/cpp/stream_marks.h"
#include "client/cpp/waiting.h"
#include "client/formats/formats.h"
#include "lib/base/status.h"
#include "peercopy/client.h"

namespace peercopy {

absl::StatusOr<Stored> Client::Load(const std::string& path, NewBuffer buffer,
                                    std::optional<ElementType> text_type,
                                    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const std::unique_ptr<formats::Input> input,
                   formats::Input::Open(path, text_type));
  const formats::Contents& contents = input->contents();
  buffer.layout = contents.layout;
  const auto read = [&](uint64_t offset, absl::Span<char> into,
                        const CallOptions&) -> absl::StatusOr<uint64_t> {
    RETURN_IF_ERROR(input->ReadAt(offset, into));
    return into.size();
  };
  return Mover(*this).Put(buffer,
                          {.size = contents.size,
                           .read = read,
                           .finish = [&] { return input->Finish(); }},
                          options, contents.set ? &*contents.set : nullptr);
}

absl::StatusOr<Moved> Client::Save(const BufferRef& buffer,
                                   const std::string& path,
                                   const std::string& tensor,
                                   const CallOptions& options) const {
  RETURN_IF_ERROR(StreamMarks::Await(options));
  const CallOptions steps = ForSteps(options);
  ASSIGN_OR_RETURN(const Lease whole, OpenLease(buffer, steps));
  std::optional<Lease> part;
  if (!tensor.empty()) {
    ASSIGN_OR_RETURN(const BufferInfo view, CreateView({.base = *whole.held(),
                                                        .lease_id = whole.id(),
                                                        .tensor = tensor},
                                                       steps));
    ASSIGN_OR_RETURN(part, OpenLease(view, steps));
  }
  const Lease& lease = part ? *part : whole;
  formats::Contents contents{lease.held()->size, lease.held()->layout};
  if (lease.held()->tensor_count) {
    ASSIGN_OR_RETURN(contents.set, GetTensors(*lease.held(), steps));
  }
  ASSIGN_OR_RETURN(const std::vector<formats::OutputPiece> pieces,
                   formats::PlanOutput(path, contents));
  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file,
                   OutputFile::Open(path));

  const ByteSink sink = file->sink();
  uint64_t written = 0;
  const auto append = [&](std::string_view bytes) {
    return sink.write(std::exchange(written, written + bytes.size()), bytes,
                      steps);
  };
  Moved moved;
  const auto read = [&](const ByteRange& range,
                        const ByteSink& into) -> absl::Status {
    const uint64_t before = moved.bytes;
    CallOptions call = steps;
    if (options.progress) {
      call.progress = [&](uint64_t done, uint64_t) {
        options.progress(before + done, std::max(contents.size, before + done));
      };
    }
    ASSIGN_OR_RETURN(
        moved,
        Mover(*this).ReadHeld(lease, {range.begin, range.size()}, into, call));
    moved.bytes += before;
    return absl::OkStatus();
  };
  for (const formats::OutputPiece& piece : pieces) {
    RETURN_IF_ERROR(append(piece.header));
    const uint64_t size = piece.range.size();
    if (piece.convert) {
      const auto bytes = std::make_unique_for_overwrite<char[]>(size);
      RETURN_IF_ERROR(
          read(piece.range, ByteSink::IntoMemory({bytes.get(), size})));
      RETURN_IF_ERROR(piece.convert({bytes.get(), size}, append));
      continue;
    }
    const uint64_t start = std::exchange(written, written + size);
    RETURN_IF_ERROR(read(
        piece.range,
        {sink.in_order,
         [&](uint64_t offset, std::string_view bytes, const CallOptions& call) {
           return sink.write(start + offset, bytes, call);
         }}));
  }
  RETURN_IF_ERROR(file->Commit());
  return moved;
}

}  // namespace peercopy
