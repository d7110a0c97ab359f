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
namespace {

using Pieces = absl::Span<const formats::OutputPiece>;

// The pieces that one read serves, having only padding between them.
Pieces RunAtStart(Pieces pieces) {
  const auto* last = std::ranges::adjacent_find(
      pieces,
      [](const formats::OutputPiece& piece, const formats::OutputPiece& next) {
        return piece.convert || next.convert || !next.header.empty() ||
               next.range.begin < piece.range.end ||
               next.range.begin - piece.range.end >= kTensorAlignment;
      });
  return pieces.subspan(0, last - pieces.begin() + 1);
}

// Takes the bytes of a run, and writes those of its pieces from `position` on,
// which it moves to their end.
ByteSink WithoutPadding(Pieces run, const ByteSink& file, uint64_t& position) {
  std::vector<uint64_t> places;
  for (const formats::OutputPiece& piece : run) {
    places.push_back(std::exchange(position, position + piece.range.size()));
  }
  return {
      file.in_order,
      [run, &file, places = std::move(places)](
          uint64_t offset, std::string_view bytes,
          const CallOptions& options) -> absl::Status {
        const uint64_t begin = run.front().range.begin + offset;
        const auto* piece = std::ranges::upper_bound(
            run, begin, {},
            [](const formats::OutputPiece& one) { return one.range.end; });
        for (; piece != run.end() && piece->range.begin < begin + bytes.size();
             ++piece) {
          const uint64_t from = std::max(begin, piece->range.begin);
          RETURN_IF_ERROR(file.write(
              places[piece - run.begin()] + from - piece->range.begin,
              bytes.substr(from - begin, piece->range.end - from), options));
        }
        return absl::OkStatus();
      }};
}

}  // namespace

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
    // Printing a large array takes long.
    RETURN_IF_ERROR(CheckCall(steps));
    if (steps.interrupted && steps.interrupted()) {
      return absl::CancelledError("interrupted");
    }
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
  for (absl::Span<const formats::OutputPiece> rest = pieces; !rest.empty();) {
    const formats::OutputPiece& first = rest.front();
    const absl::Span<const formats::OutputPiece> run = RunAtStart(rest);
    rest.remove_prefix(run.size());
    RETURN_IF_ERROR(append(first.header));
    const ByteRange range{first.range.begin, run.back().range.end};
    if (first.convert) {
      const auto bytes = std::make_unique_for_overwrite<char[]>(range.size());
      RETURN_IF_ERROR(
          read(range, ByteSink::IntoMemory({bytes.get(), range.size()})));
      RETURN_IF_ERROR(first.convert({bytes.get(), range.size()}, append));
    } else {
      RETURN_IF_ERROR(read(range, WithoutPadding(run, sink, written)));
    }
  }
  RETURN_IF_ERROR(file->Commit());
  return moved;
}

}  // namespace peercopy
