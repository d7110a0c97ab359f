#include "client/formats/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

absl::Status Changed() {
  return absl::AbortedError("it changed while it was being read");
}

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  // Opening a named pipe would otherwise wait for a writer.
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat opened;
  if (!fd.valid() || fstat(fd.get(), &opened) != 0) {
    return absl::ErrnoToStatus(errno, "cannot open it");
  }
  if (!S_ISREG(opened.st_mode)) {
    return Error(Reason::kInvalidRequest, "it is not a regular file");
  }
  return InputFile(path, std::move(fd), opened);
}

absl::Status InputFile::ReadAt(uint64_t offset, absl::Span<char> into) const {
  while (!into.empty()) {
    const ssize_t got = pread(fd_.get(), into.data(), into.size(), offset);
    if (got == 0) return Changed();
    if (got > 0) {
      offset += got;
      into.remove_prefix(got);
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot read it");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadStart(uint64_t most_bytes) const {
  std::string start(std::min(most_bytes, size()), '\0');
  RETURN_IF_ERROR(ReadAt(0, absl::MakeSpan(start)));
  return start;
}

absl::Status InputFile::CheckUnchanged() const {
  struct stat now;
  const bool same = fstat(fd_.get(), &now) == 0 &&
                    now.st_size == opened_.st_size &&
                    now.st_mtim.tv_sec == opened_.st_mtim.tv_sec &&
                    now.st_mtim.tv_nsec == opened_.st_mtim.tv_nsec;
  return same ? absl::OkStatus() : Changed();
}

}  // namespace peercopy::formats
