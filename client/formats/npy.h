#ifndef PEERCOPY_CLIENT_FORMATS_NPY_H_
#define PEERCOPY_CLIENT_FORMATS_NPY_H_

// An .npy file is a magic string, a version, a length, that much of a Python
// dictionary, and the elements.

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "lib/base/units.h"
#include "peercopy/tensors.h"

namespace peercopy::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
// Only a structured type needs more than a few hundred bytes.
inline constexpr uint64_t kMaxNpyHeaderBytes = kMiB;

struct NpyHeader {
  Layout layout;
  // The data runs from here to the end of the file.
  uint64_t data_offset = 0;
  // How many bytes at a time to reverse: 1 unless the data is big-endian.
  uint64_t swap_bytes = 1;
};

// `start` is the file's first kMaxNpyHeaderBytes, or all of it.
absl::StatusOr<NpyHeader> ParseNpy(std::string_view start, uint64_t file_size);

// `tensor` has passed CheckSet.
absl::StatusOr<OutputPiece> PlanNpy(const TensorInfo& tensor);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_NPY_H_
