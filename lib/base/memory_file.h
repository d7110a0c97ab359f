// Files that exist only as descriptors.

#ifndef PEERCOPY_LIB_BASE_MEMORY_FILE_H_
#define PEERCOPY_LIB_BASE_MEMORY_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

absl::StatusOr<UniqueFd> MakeMemoryFile(std::string_view contents);
absl::Status WriteAt(int fd, uint64_t offset, std::string_view bytes);
// From `offset` to the end.
absl::StatusOr<std::string> ReadFrom(int fd, uint64_t offset = 0);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_MEMORY_FILE_H_
