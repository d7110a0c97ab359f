#include "client/cpp/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "absl/memory/memory.h"
#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "lib/base/names.h"

namespace peercopy {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path) {
  return absl::ErrnoToStatus(errno, "cannot write " + Quote(path));
}

// These name a file that is open already, as with a shell's redirection.
bool NamesDescriptor(const fs::path& path) {
  return absl::StartsWith(path.native(), "/dev/fd/") ||
         absl::StartsWith(path.native(), "/proc/");
}

// Where the links that start at `path` end, even if nothing is there yet.
fs::path FollowLinks(fs::path path) {
  std::error_code error;
  while (!NamesDescriptor(path) && fs::is_symlink(path, error)) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Open(
    const std::string& path) {
  struct stat existing;
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) {
    return CannotWrite(path);
  }
  const fs::path target = FollowLinks(path);
  if (exists && (!S_ISREG(existing.st_mode) || NamesDescriptor(target))) {
    UniqueFd fd(open(
        path.c_str(),
        O_WRONLY | O_CLOEXEC | (S_ISREG(existing.st_mode) ? O_APPEND : 0)));
    if (!fd.valid()) return CannotWrite(path);
    return absl::WrapUnique(new OutputFile(std::move(fd), path, ""));
  }

  std::string draft = target.parent_path() /
                      absl::StrFormat(".peercopy-%016x",
                                      absl::Uniform<uint64_t>(absl::BitGen()));
  UniqueFd fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                   exists ? 0600 : 0666));
  if (!fd.valid()) return CannotWrite(path);
  auto file =
      absl::WrapUnique(new OutputFile(std::move(fd), target, std::move(draft)));
  if (exists) {
    // Only root may give a file away; for others it becomes their own.
    std::ignore = fchown(file->fd_.get(), existing.st_uid, existing.st_gid);
    fchmod(file->fd_.get(), existing.st_mode & ACCESSPERMS);
  }
  return file;
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

ByteSink OutputFile::sink() const {
  return draft_.empty() ? ByteSink::IntoStream(fd_.get())
                        : ByteSink::IntoFile(fd_.get());
}

absl::Status OutputFile::Commit() {
  // Network file systems report a failed write only on closing.
  if (close(fd_.release()) != 0) return CannotWrite(path_);
  if (!draft_.empty() && rename(draft_.c_str(), path_.c_str()) != 0) {
    return CannotWrite(path_);
  }
  draft_.clear();
  return absl::OkStatus();
}

}  // namespace peercopy
