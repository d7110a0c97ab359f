#include "server/socket_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "lib/base/endpoint.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

std::string LockPath(const std::string& path) { return path + ".lock"; }

absl::StatusOr<UniqueFd> Lock(const std::string& path) {
  const std::string lock_path = LockPath(path);
  while (true) {
    UniqueFd lock(open(lock_path.c_str(),
                       O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!lock.valid()) {
      return absl::ErrnoToStatus(errno, "cannot open " + lock_path);
    }
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) {
        return absl::ErrnoToStatus(errno, "cannot lock " + lock_path);
      }
      return absl::AlreadyExistsError("another peercopyd is already serving " +
                                      path);
    }
    // A daemon that was just leaving may have removed the file that we locked.
    struct stat status;
    if (fstat(lock.get(), &status) != 0 || status.st_nlink > 0) return lock;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<SocketClaim>> SocketClaim::Take(
    const std::string& path) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::path(path).parent_path();
  std::error_code error;
  if (fs::create_directories(folder, error)) {
    fs::permissions(folder, fs::perms::owner_all, error);
  }
  if (error) {
    return absl::ErrnoToStatus(error.value(), "cannot make " + folder.string());
  }

  ASSIGN_OR_RETURN(UniqueFd lock, Lock(path));
  auto claim = absl::WrapUnique(new SocketClaim(path, std::move(lock)));
  for (const std::string& socket : {path, LocalSocketPath(path)}) {
    const fs::file_status found = fs::symlink_status(socket, error);
    if (fs::exists(found) && !fs::is_socket(found)) {
      return absl::AlreadyExistsError(socket + " exists and is not a socket");
    }
  }
  if (ConnectToSocket(path).ok()) {
    return absl::AlreadyExistsError("another program is listening on " + path);
  }
  return claim;
}

SocketClaim::~SocketClaim() { unlink(LockPath(path_).c_str()); }

}  // namespace peercopy
