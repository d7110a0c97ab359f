#include "client/python/native/view.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "lib/base/byte_range.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::python {
namespace {

// It waits for the GPU and for the daemon.
void Unmap(Mapping* mapping) {
  WithoutGilFromAnywhere([mapping] { delete mapping; });
}

// Fills in a dimension of -1 from the `available` bytes, and gives the size.
absl::StatusOr<uint64_t> FitShape(std::vector<int64_t>& shape, uint64_t element,
                                  uint64_t available) {
  const auto open = std::ranges::find(shape, -1);
  uint64_t size = element;
  for (auto next = shape.begin(); next != shape.end(); ++next) {
    if (next == open) continue;
    if (*next < 0 || __builtin_mul_overflow(size, *next, &size)) {
      return Error(Reason::kInvalidRequest, "(%s) is not a shape",
                   absl::StrJoin(shape, ", "));
    }
  }
  if (open == shape.end()) return size;
  if (size == 0 || available % size != 0) {
    return Error(Reason::kInvalidRequest,
                 "%d bytes are not a whole number of rows of %d", available,
                 size);
  }
  *open = available / size;
  return available;
}

}  // namespace

ElementType TypeOf(nb::handle dtype) {
  const nb::str text(nb::getattr(dtype, "__name__", dtype));
  return ValueOrRaise(
      ParseElementType(absl::StripPrefix(text.c_str(), "torch.")));
}

View::View(Mapping mapping, std::shared_ptr<void> owner)
    : owner_(std::move(owner)),
      mapping_(new Mapping(std::move(mapping)), Unmap),
      size_(mapping_->size()),
      layout_(mapping_->buffer().layout.value_or(Layout{.shape = {size_}})) {}

View View::As(nb::handle dtype, std::optional<std::vector<int64_t>> shape,
              uint64_t offset) const {
  const ElementType type = TypeOf(dtype);
  std::vector<int64_t> lengths =
      std::move(shape).value_or(std::vector<int64_t>{-1});
  ValueOrRaise(FitShape(lengths, ElementBytes(type),
                        ValueOrRaise(CheckRange({offset}, size_)).size()));
  return As({type, {lengths.begin(), lengths.end()}}, offset);
}

View View::As(Layout layout, uint64_t offset) const {
  View view = *this;
  view.size_ =
      ValueOrRaise(CheckRange({offset, ValueOrRaise(SpanOf(layout))}, size_))
          .size();
  view.offset_ += offset;
  const absl::Status aligned =
      CheckAligned(layout.type, mapping().place().offset + view.offset_);
  if (!aligned.ok()) Raise(aligned);
  view.layout_ = std::move(layout);
  return view;
}

const Mapping& View::mapping() const {
  if (mapping_ == nullptr) {
    Raise(Error(Reason::kInvalidRequest, "the mapping is closed"));
  }
  return *mapping_;
}

void View::Close() {
  const std::pair last(std::move(owner_), std::move(mapping_));
}

}  // namespace peercopy::python
