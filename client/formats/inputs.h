#ifndef PEERCOPY_CLIENT_FORMATS_INPUTS_H_
#define PEERCOPY_CLIENT_FORMATS_INPUTS_H_

// The ways in which an Input comes by its bytes.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/formats/formats.h"
#include "client/formats/input_file.h"
#include "lib/base/byte_range.h"

namespace peercopy::formats {

// Bytes of the buffer that lie together in one file.
struct Extent {
  ByteRange range;
  size_t file = 0;
  uint64_t file_offset = 0;
};

// `extents` are in order and do not overlap. What they leave out is zeros.
std::unique_ptr<Input> InputFromFiles(Contents contents,
                                      std::vector<InputFile> files,
                                      const std::vector<Extent>& extents);

std::unique_ptr<Input> InputFromMemory(Layout layout, std::string bytes);

// Reverses the bytes of each word, which has at most 8.
std::unique_ptr<Input> SwapBytes(std::unique_ptr<Input> input,
                                 uint64_t word_bytes);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_INPUTS_H_
