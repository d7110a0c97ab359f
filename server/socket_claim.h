#ifndef PEERCOPY_SERVER_SOCKET_CLAIM_H_
#define PEERCOPY_SERVER_SOCKET_CLAIM_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

// The sole right to listen at a socket path. Listening unlinks whatever socket
// it finds there, so without this a second daemon would cut off the first.
class SocketClaim {
 public:
  // Makes the folder, private, if it is missing.
  static absl::StatusOr<std::unique_ptr<SocketClaim>> Take(
      const std::string& path);
  ~SocketClaim();

  const std::string& path() const { return path_; }

 private:
  SocketClaim(std::string path, UniqueFd lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  const std::string path_;
  const UniqueFd lock_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_SOCKET_CLAIM_H_
