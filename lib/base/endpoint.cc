#include "lib/base/endpoint.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

constexpr std::string_view kLocalSuffix = ".local";

absl::StatusOr<std::string> DefaultPath() {
  const std::string_view runtime = Environment("XDG_RUNTIME_DIR");
  const std::string folder = runtime.empty()
                                 ? absl::StrCat("/tmp/peercopy-", geteuid())
                                 : absl::StrCat(runtime, "/peercopy");
  // Whoever owns the folder could pose as the daemon and collect the data.
  struct stat status;
  if (lstat(folder.c_str(), &status) == 0 && status.st_uid != geteuid()) {
    return absl::PermissionDeniedError(absl::StrFormat(
        "%s belongs to user %d, not to you; choose a socket with "
        "PEERCOPY_ENDPOINT",
        folder, status.st_uid));
  }
  return folder + "/peercopy.sock";
}

absl::StatusOr<std::string> GivenPath(std::string_view endpoint) {
  std::string_view path = endpoint;
  absl::ConsumePrefix(&path, "unix:");
  if (path.empty() || IsOnNetwork(endpoint)) {
    return Error(Reason::kInvalidRequest, "%s is not a socket: write unix:PATH",
                 Quote(endpoint));
  }
  if (absl::StartsWith(path, "///")) path.remove_prefix(2);
  std::error_code error;
  std::string absolute = std::filesystem::absolute(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), Quote(path));
  return absolute;
}

}  // namespace

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsOnNetwork(std::string_view endpoint) {
  return absl::StrContains(endpoint, ':') && !endpoint.starts_with("unix:") &&
         !endpoint.starts_with('/');
}

absl::StatusOr<std::string> SocketPath(std::string_view endpoint) {
  if (const std::string_view chosen = Environment("PEERCOPY_ENDPOINT");
      endpoint.empty() && !IsOnNetwork(chosen)) {
    endpoint = chosen;
  }
  ASSIGN_OR_RETURN(std::string path,
                   endpoint.empty() ? DefaultPath() : GivenPath(endpoint));
  constexpr size_t kMaxPath =
      sizeof(sockaddr_un::sun_path) - 1 - kLocalSuffix.size();
  if (path.size() > kMaxPath) {
    return Error(Reason::kInvalidRequest,
                 "the socket path %s has %d bytes and the limit is %d",
                 Quote(path), path.size(), kMaxPath);
  }
  return path;
}

std::string LocalSocketPath(const std::string& path) {
  return absl::StrCat(path, kLocalSuffix);
}

sockaddr_un SocketAddress(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

absl::StatusOr<UniqueFd> ConnectToSocket(const std::string& path, int type) {
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  sockaddr_un address = SocketAddress(path);
  if (!fd.valid() || connect(fd.get(), reinterpret_cast<sockaddr*>(&address),
                             sizeof address) != 0) {
    return absl::ErrnoToStatus(errno, "unix:" + path);
  }
  return fd;
}

absl::StatusOr<UniqueFd> ListenAt(const std::string& path, int type) {
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un address = SocketAddress(path);
  const absl::Cleanup restore = [mask = umask(0177)] { umask(mask); };
  unlink(path.c_str());
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&address),
           sizeof address) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen on " + path);
  }
  return fd;
}

std::string GrpcAddress(std::string_view path) {
  // The address is a URI, in which these three have a meaning.
  return absl::StrCat(
      "unix://",
      absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}}));
}

}  // namespace peercopy
