#include "client/python/native/view.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "lib/base/byte_range.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::python {
namespace {

constexpr ElementType kTypes[] = {
    {"uint8", {kDLUInt, 8, 1}, "B"},
    {"uint16", {kDLUInt, 16, 1}, "H"},
    {"uint32", {kDLUInt, 32, 1}, "I"},
    {"uint64", {kDLUInt, 64, 1}, "L"},
    {"int8", {kDLInt, 8, 1}, "b"},
    {"int16", {kDLInt, 16, 1}, "h"},
    {"int32", {kDLInt, 32, 1}, "i"},
    {"int64", {kDLInt, 64, 1}, "l"},
    {"float16", {kDLFloat, 16, 1}, "e"},
    {"float32", {kDLFloat, 32, 1}, "f"},
    {"float64", {kDLFloat, 64, 1}, "d"},
    {"bfloat16", {kDLBfloat, 16, 1}, nullptr},
    {"float8_e4m3fn", {kDLFloat8_e4m3fn, 8, 1}, nullptr},
    {"float8_e5m2", {kDLFloat8_e5m2, 8, 1}, nullptr},
    {"complex64", {kDLComplex, 64, 1}, "Zf"},
    {"complex128", {kDLComplex, 128, 1}, "Zd"},
    {"bool", {kDLBool, 8, 1}, "?"},
};

// It waits for the GPU and for the daemon.
void Unmap(Mapping* mapping) {
  WithoutGilFromAnywhere([mapping] { delete mapping; });
}

// Takes a name, torch.float32, numpy.float32 or numpy.dtype("float32").
const ElementType& FindType(nb::handle dtype) {
  const nb::str text(nb::getattr(dtype, "__name__", dtype));
  const std::string_view name = absl::StripPrefix(text.c_str(), "torch.");
  const auto* found = std::ranges::find(kTypes, name, &ElementType::name);
  if (found != std::end(kTypes)) return *found;
  Raise(Error(Reason::kInvalidRequest,
              "%s is not an element type; these are: %s", Quote(name),
              absl::StrJoin(kTypes, ", ",
                            [](std::string* out, const ElementType& type) {
                              out->append(type.name);
                            })));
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

View::View(Mapping mapping, std::shared_ptr<void> owner)
    : owner_(std::move(owner)),
      mapping_(new Mapping(std::move(mapping)), Unmap),
      type_(kTypes),
      size_(mapping_->size()),
      shape_{static_cast<int64_t>(size_)} {}

View View::As(nb::handle dtype, std::optional<std::vector<int64_t>> shape,
              uint64_t offset) const {
  mapping();
  View view = *this;
  view.type_ = &FindType(dtype);
  view.shape_ = std::move(shape).value_or(std::vector<int64_t>{-1});
  view.offset_ += offset;
  const uint64_t element = view.type_->dlpack.bits / 8;
  view.size_ = ValueOrRaise(FitShape(
      view.shape_, element, ValueOrRaise(CheckRange({offset}, size_)).size()));
  ValueOrRaise(CheckRange({offset, view.size_}, size_));
  // A GPU faults on a misaligned element.
  if (view.offset_ % element != 0) {
    Raise(Error(Reason::kInvalidRequest,
                "offset %d is not a multiple of the %d bytes of a %s",
                view.offset_, element, view.type_->name));
  }
  return view;
}

const Mapping& View::mapping() const {
  if (mapping_ == nullptr) {
    Raise(Error(Reason::kInvalidRequest, "the mapping is closed"));
  }
  return *mapping_;
}

std::vector<int64_t> View::strides() const {
  std::vector<int64_t> strides(shape_.size(), 1);
  for (size_t i = strides.size(); i > 1; --i) {
    strides[i - 2] = strides[i - 1] * shape_[i - 1];
  }
  return strides;
}

void View::Close() {
  const std::pair last(std::move(owner_), std::move(mapping_));
}

}  // namespace peercopy::python
