// The client's calls that read and write typed arrays.

#include <algorithm>

#include "absl/types/span.h"
#include "client/cpp/mover.h"
#include "client/cpp/stream_marks.h"
#include "client/cpp/waiting.h"
#include "client/formats/elements.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

bool IsDense(const Layout& layout) {
  return IsRowMajor(layout) || IsColumnMajor(layout);
}

// Whether the bytes can go as they are.
bool IsSame(const Layout& a, const Layout& b) {
  return a.type == b.type && ((IsRowMajor(a) && IsRowMajor(b)) ||
                              (IsColumnMajor(a) && IsColumnMajor(b)));
}

absl::StatusOr<Layout> LayoutOf(const BufferInfo& buffer) {
  if (buffer.layout) return *buffer.layout;
  return Error(Reason::kInvalidRequest,
               "%s has no element type; reshape it, or make a view of it",
               BufferLabel(buffer.name, buffer.id));
}

// Copies the elements of `packed`, which is row-major, to their places in
// `buffer`, and nothing to the gaps.
absl::Status Scatter(const Client& client, const BufferInfo& packed,
                     const BufferRef& buffer, const Layout& layout,
                     const CallOptions& options) {
  const uint64_t element = ElementBytes(layout.type);
  Shape shape = layout.shape;
  uint64_t run = 1;
  for (; !shape.empty() &&
         (shape.back() == 1 || layout.strides[shape.size() - 1] == run);
       shape.pop_back()) {
    run *= shape.back();
  }
  const uint64_t runs = ElementCount(layout) / run;
  std::vector<uint64_t> starts;
  for (uint64_t first = 0; first < runs; first += starts.size()) {
    starts.assign(std::min(runs - first, kMaxBatchSegments), 0);
    for (uint64_t i = 0; i < starts.size(); ++i) {
      for (uint64_t rest = first + i, axis = shape.size(); axis-- > 0;
           rest /= shape[axis]) {
        starts[i] += rest % shape[axis] * layout.strides[axis];
      }
    }
    RETURN_IF_ERROR(client
                        .CopyBatch({{{packed,
                                      buffer,
                                      {first * run * element, run * element},
                                      {0, element, starts},
                                      run * element}}},
                                   options)
                        .status());
  }
  return absl::OkStatus();
}

// The elements in the layout `to`. `spare` holds them if they had to be
// converted.
absl::StatusOr<absl::Span<const char>> Arrange(const void* data,
                                               const Layout& from,
                                               const Layout& to,
                                               std::unique_ptr<char[]>& spare) {
  RETURN_IF_ERROR(formats::CheckConvertible(from, to));
  const uint64_t size = *SpanOf(to);
  if (IsSame(from, to)) {
    return absl::MakeConstSpan(static_cast<const char*>(data), size);
  }
  spare = IsDense(to) ? std::make_unique_for_overwrite<char[]>(size)
                      : std::make_unique<char[]>(size);
  formats::ConvertElements(from, static_cast<const char*>(data), to,
                           spare.get());
  return absl::MakeConstSpan(spare.get(), size);
}

}  // namespace

absl::StatusOr<Stored> Client::PutArray(NewBuffer buffer, const void* data,
                                        const Layout& layout,
                                        const CallOptions& options) const {
  RETURN_IF_ERROR(SpanOf(layout).status());
  if (!buffer.layout) {
    buffer.layout = IsColumnMajor(layout) && !IsRowMajor(layout)
                        ? layout
                        : Layout{layout.type, layout.shape};
  }
  RETURN_IF_ERROR(StreamMarks::Await(options));
  std::unique_ptr<char[]> spare;
  ASSIGN_OR_RETURN(const absl::Span<const char> bytes,
                   Arrange(data, layout, *buffer.layout, spare));
  return Put(buffer, bytes, options);
}

absl::StatusOr<Moved> Client::WriteArray(const BufferRef& buffer,
                                         const void* data, const Layout& layout,
                                         const CallOptions& options) const {
  RETURN_IF_ERROR(StreamMarks::Await(options));
  const CallOptions steps = ForSteps(options);
  ASSIGN_OR_RETURN(const BufferInfo info, GetBuffer(buffer, steps));
  ASSIGN_OR_RETURN(const Layout stored, LayoutOf(info));
  BufferRef target = info;
  target.side = buffer.side;
  std::unique_ptr<char[]> spare;
  const bool dense = IsDense(stored);
  ASSIGN_OR_RETURN(
      const absl::Span<const char> bytes,
      Arrange(data, layout, dense ? stored : Layout{stored.type, stored.shape},
              spare));
  if (dense) return Write(target, 0, bytes, options);
  ASSIGN_OR_RETURN(const Lease lease, OpenLease({}, steps));
  ASSIGN_OR_RETURN(
      Stored packed,
      Put({"", lease.id(), info.kernel, info.location}, bytes, options));
  RETURN_IF_ERROR(Scatter(*this, packed.buffer, target, stored, steps));
  return std::move(packed.moved);
}

absl::StatusOr<Moved> Client::ReadArray(const BufferRef& buffer, void* into,
                                        const Layout& layout,
                                        const CallOptions& options) const {
  RETURN_IF_ERROR(StreamMarks::Await(options));
  ASSIGN_OR_RETURN(const Lease lease, OpenLease(buffer, ForSteps(options)));
  ASSIGN_OR_RETURN(const Layout stored, LayoutOf(*lease.held()));
  RETURN_IF_ERROR(formats::CheckConvertible(stored, layout));
  const uint64_t size = lease.held()->size;
  const bool direct = IsSame(stored, layout) && !FindMapped(into, size);
  const auto spare = std::make_unique_for_overwrite<char[]>(direct ? 0 : size);
  char* const bytes = direct ? static_cast<char*>(into) : spare.get();
  ASSIGN_OR_RETURN(
      Moved moved,
      Mover(*this).ReadHeld(lease, {}, ByteSink::IntoMemory({bytes, size}),
                            options));
  if (!direct) {
    formats::ConvertElements(stored, bytes, layout, static_cast<char*>(into));
  }
  return moved;
}

}  // namespace peercopy
