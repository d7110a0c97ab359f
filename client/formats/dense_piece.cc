#include "client/formats/dense_piece.h"

#include <string>
#include <string_view>

#include "client/formats/elements.h"
#include "lib/base/layout.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::formats {
namespace {

// Halves the outermost dimension until the rest is small, since strides of 0
// can make an array far larger than its buffer.
absl::Status WriteDense(Layout layout, std::string_view bytes,
                        std::string& scratch, Writer write) {
  const uint64_t element_bytes = ElementBytes(layout.type);
  const uint64_t size = ElementCount(layout) * element_bytes;
  if (size <= 4 * kMiB) {
    scratch.resize(size);
    ConvertElements(layout, &bytes.front(), {layout.type, layout.shape},
                    scratch.data());
    return write(scratch);
  }
  size_t axis = 0;
  while (layout.shape[axis] == 1) ++axis;
  const uint64_t length = layout.shape[axis];
  const uint64_t half = length / 2;
  layout.shape[axis] = half;
  RETURN_IF_ERROR(WriteDense(layout, bytes, scratch, write));
  layout.shape[axis] = length - half;
  return WriteDense(layout,
                    bytes.substr(half * layout.strides[axis] * element_bytes),
                    scratch, write);
}

}  // namespace

ByteRange RangeOf(const TensorInfo& tensor) {
  return {tensor.offset, tensor.offset + *SpanOf(tensor.layout)};
}

OutputPiece DensePiece(const TensorInfo& tensor) {
  OutputPiece piece{.range = RangeOf(tensor)};
  if (IsRowMajor(tensor.layout)) return piece;
  piece.convert = [layout = tensor.layout](std::string_view bytes,
                                           Writer write) {
    std::string scratch;
    return WriteDense(layout, bytes, scratch, write);
  };
  return piece;
}

}  // namespace peercopy::formats
