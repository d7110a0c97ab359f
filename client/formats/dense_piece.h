#ifndef PEERCOPY_CLIENT_FORMATS_DENSE_PIECE_H_
#define PEERCOPY_CLIENT_FORMATS_DENSE_PIECE_H_

#include "client/formats/formats.h"
#include "peercopy/tensors.h"

namespace peercopy::formats {

// These take a tensor that has passed CheckSet.

// The bytes from its first element to the end of its last.
ByteRange RangeOf(const TensorInfo& tensor);

// A piece that writes its elements in row-major order without gaps.
OutputPiece DensePiece(const TensorInfo& tensor);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_DENSE_PIECE_H_
