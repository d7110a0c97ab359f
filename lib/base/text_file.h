#ifndef PEERCOPY_LIB_BASE_TEXT_FILE_H_
#define PEERCOPY_LIB_BASE_TEXT_FILE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace peercopy {

// A UTF-8 file with "\n" for any system's line ends, and without byte order
// marks and no-break spaces.
absl::StatusOr<std::string> ReadTextFile(const std::string& path,
                                         uint64_t most_bytes);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_TEXT_FILE_H_
