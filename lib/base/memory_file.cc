#include "lib/base/memory_file.h"

#include <sys/mman.h>

#include <cerrno>

#include "lib/base/status.h"

namespace peercopy {

absl::StatusOr<UniqueFd> MakeMemoryFile(std::string_view contents) {
  UniqueFd fd(memfd_create("peercopy", MFD_CLOEXEC));
  if (!fd.valid()) return absl::ErrnoToStatus(errno, "memfd_create");
  RETURN_IF_ERROR(WriteAt(fd.get(), 0, contents));
  return fd;
}

absl::Status WriteAt(int fd, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(pwrite(fd, bytes.data(), bytes.size(), offset));
    if (written < 0) return absl::ErrnoToStatus(errno, "write");
    bytes.remove_prefix(written);
    offset += written;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadFrom(int fd, uint64_t offset) {
  std::string bytes;
  while (true) {
    char piece[1 << 16];
    const ssize_t size = TEMP_FAILURE_RETRY(
        pread(fd, piece, sizeof piece, offset + bytes.size()));
    if (size < 0) return absl::ErrnoToStatus(errno, "read");
    if (size == 0) return bytes;
    bytes.append(piece, size);
  }
}

}  // namespace peercopy
