#include "server/worker/sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/endpoint.h"
#include "lib/base/network.h"
#include "lib/base/status.h"
#include "server/keeper/protocol.h"

namespace peercopy {
namespace {

namespace fs = std::filesystem;
using keeping::kFileKeys;

constexpr std::string_view kPortKeys = "port/";

struct Place {
  // Null for the operator's.
  const TenantSettings* tenant;
  std::string path;
};

// The sockets, and then their lock.
std::array<std::string, 3> FilesOf(const std::string& path) {
  return {LocalSocketPath(path), path, path + ".lock"};
}

bool IsWithin(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(inner, outer).in2 == outer.end();
}

absl::StatusOr<std::vector<Place>> Places(const Settings& settings) {
  ASSIGN_OR_RETURN(std::string own, SocketPath(settings.socket));
  std::vector<Place> places = {{nullptr, std::move(own)}};
  for (const TenantSettings& tenant : settings.tenants) {
    if (tenant.folder.empty()) continue;
    const absl::StatusOr<std::string> path =
        SocketPath("unix:" + (fs::path(tenant.folder) / "peercopy.sock")
                                 .lexically_normal()
                                 .string());
    RETURN_IF_ERROR(Annotate(path.status(), tenant.origin));
    places.push_back({&tenant, *path});
  }
  return places;
}

// A tenant's folder is mounted into its containers and gets its permissions, so
// it holds nothing else.
absl::Status CheckFolder(const Place& place, const std::vector<Place>& all) {
  std::error_code error;
  const auto real_folder = [&](const Place& of) {
    return fs::weakly_canonical(fs::path(of.path).parent_path(), error);
  };
  const fs::path folder = real_folder(place);
  for (const Place& other : all) {
    if (&other == &place || !IsWithin(real_folder(other), folder)) continue;
    return Error(Reason::kInvalidRequest,
                 "folder %s would hold the socket of %s too", folder.string(),
                 other.tenant ? other.tenant->name : kOperator);
  }
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder, error)) {
    if (absl::c_linear_search(FilesOf(fs::path(place.path).filename()),
                              entry.path().filename())) {
      continue;
    }
    return Error(Reason::kInvalidRequest,
                 "folder %s holds %s; give the tenant one of its own",
                 folder.string(), Quote(entry.path().filename().string()));
  }
  return absl::OkStatus();
}

absl::Status MakeFolder(const Place& place) {
  const fs::path folder = fs::path(place.path).parent_path();
  std::error_code error;
  if (fs::create_directories(folder, error)) {
    fs::permissions(folder, fs::perms::owner_all, error);
  }
  return error ? absl::ErrnoToStatus(error.value(),
                                     "cannot make " + folder.string())
               : absl::OkStatus();
}

// The sole right to listen at `path`. Without it, a second daemon would cut off
// the first.
absl::StatusOr<UniqueFd> Lock(const std::string& path) {
  const std::string lock_path = FilesOf(path).back();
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

absl::Status CheckUnused(const std::string& path) {
  std::error_code error;
  for (const std::string& socket : {path, LocalSocketPath(path)}) {
    const fs::file_status found = fs::symlink_status(socket, error);
    if (fs::exists(found) && !fs::is_socket(found)) {
      return absl::AlreadyExistsError(socket + " exists and is not a socket");
    }
  }
  // Beside a lock, the listener is a daemon, or the worker of one that was just
  // killed.
  if (!fs::exists(FilesOf(path).back(), error) && ConnectToSocket(path).ok()) {
    return absl::AlreadyExistsError("another program is listening on " + path);
  }
  return absl::OkStatus();
}

// Adds what the keeper lacks of `place` to `opened`, by path.
absl::Status Open(const Place& place, const KeptMap& kept, KeptMap& opened) {
  const auto [local, grpc, lock] = FilesOf(place.path);
  const auto intact = [&](const std::string& path) {
    return kept.contains(path) && access(path.c_str(), F_OK) == 0;
  };
  RETURN_IF_ERROR(MakeFolder(place));
  if (!intact(lock)) {
    if (!kept.contains(grpc)) RETURN_IF_ERROR(CheckUnused(grpc));
    ASSIGN_OR_RETURN(UniqueFd fd, Lock(grpc));
    opened[lock].fd = std::move(fd);
  }
  // In this order, so that whoever finds the second also finds the first.
  for (const auto& [path, type] :
       {std::pair(local, SOCK_SEQPACKET), std::pair(grpc, SOCK_STREAM)}) {
    if (intact(path)) continue;
    ASSIGN_OR_RETURN(UniqueFd fd, ListenAt(path, type));
    opened[path].fd = std::move(fd);
  }
  return absl::OkStatus();
}

// Nobody else may write to the folder, and so put another socket in its place.
absl::Status SetPermissions(const Place& place) {
  const mode_t mode =
      place.tenant->mode.value_or(place.tenant->group ? 0660 : 0600);
  const std::string folder = fs::path(place.path).parent_path();
  for (const auto& [path, bits] :
       {std::pair(folder, 0700 | (mode & 044) | (mode & 044) >> 2),
        std::pair(place.path, mode),
        std::pair(LocalSocketPath(place.path), mode)}) {
    if (chown(path.c_str(), geteuid(),
              place.tenant->group.value_or(getegid())) != 0 ||
        chmod(path.c_str(), bits) != 0) {
      return absl::ErrnoToStatus(errno,
                                 "cannot set the group and mode of " + path);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<NetworkAddress> ListeningAddress(const Settings& settings) {
  ASSIGN_OR_RETURN(const std::vector<NetworkAddress> addresses,
                   LookUp(settings.listen));
  if (!settings.insecure || addresses.front().loopback()) {
    return addresses.front();
  }
  return Error(
      Reason::kInvalidRequest,
      "--insecure is for loopback addresses, and %s is none; use mutual TLS",
      settings.listen);
}

absl::StatusOr<UniqueFd> ListenOn(const NetworkAddress& address,
                                  const std::string& name) {
  UniqueFd fd(socket(address.storage.ss_family,
                     SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(fd.get(), address.get(), address.size) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen on " + name);
  }
  return fd;
}

// A kept socket is known by its bytes, since what a name stands for can change.
std::string PortKey(const NetworkAddress& address) {
  return absl::StrCat(
      kPortKeys,
      absl::BytesToHexString(
          {reinterpret_cast<const char*>(address.get()), address.size}));
}

// The key of the port to serve.
constexpr std::string_view kChosenPortKey = "chosen-port";

absl::Status AboutPlace(const Place& place, const absl::Status& status) {
  return place.tenant == nullptr ? status
                                 : Annotate(status, place.tenant->origin);
}

}  // namespace

absl::Status PrepareSockets(const Settings& settings, Keeper& keeper,
                            absl::FunctionRef<absl::Status()> commit) {
  ASSIGN_OR_RETURN(const std::vector<Place> places, Places(settings));
  const auto tenants = absl::MakeConstSpan(places).subspan(1);
  for (const Place& place : tenants) {
    RETURN_IF_ERROR(AboutPlace(place, CheckFolder(place, places)));
  }

  ASSIGN_OR_RETURN(KeptMap kept, keeper.List(kFileKeys));
  KeptMap opened;
  absl::Cleanup undo = [&] {
    for (const auto& [path, entry] : opened) unlink(path.c_str());
  };
  for (const Place& place : places) {
    RETURN_IF_ERROR(AboutPlace(place, Open(place, kept, opened)));
  }

  ASSIGN_OR_RETURN(const KeptMap ports, keeper.List(kPortKeys));
  std::string port_key;
  UniqueFd port;
  if (!settings.listen.empty()) {
    ASSIGN_OR_RETURN(const NetworkAddress address, ListeningAddress(settings));
    port_key = PortKey(address);
    if (!ports.contains(port_key.substr(kPortKeys.size()))) {
      ASSIGN_OR_RETURN(port, ListenOn(address, settings.listen));
    }
  }
  for (const Place& place : tenants) {
    RETURN_IF_ERROR(AboutPlace(place, SetPermissions(place)));
  }

  std::move(undo).Cancel();
  for (const auto& [path, entry] : opened) {
    RETURN_IF_ERROR(
        keeper.Put(absl::StrCat(kFileKeys, path), "", entry.fd.get()));
  }
  if (port.valid()) RETURN_IF_ERROR(keeper.Put(port_key, "", port.get()));
  RETURN_IF_ERROR(keeper.Put(kChosenPortKey, port_key));
  RETURN_IF_ERROR(commit());

  for (const Place& place : places) {
    for (const std::string& path : FilesOf(place.path)) kept.erase(path);
  }
  for (const auto& [path, entry] : kept) {
    keeper.Erase(absl::StrCat(kFileKeys, path));
  }
  for (const auto& [address, entry] : ports) {
    if (const std::string key = absl::StrCat(kPortKeys, address);
        key != port_key) {
      keeper.Erase(key);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Entrance>> TakeSockets(const Settings& settings,
                                                  Keeper& keeper) {
  ASSIGN_OR_RETURN(const std::vector<Place> places, Places(settings));
  ASSIGN_OR_RETURN(KeptMap kept, keeper.List(kFileKeys));
  std::vector<Entrance> entrances;
  for (const Place& place : places) {
    entrances.push_back(
        {std::string(place.tenant ? place.tenant->name : kOperator),
         std::move(kept[place.path].fd),
         std::move(kept[LocalSocketPath(place.path)].fd)});
  }
  if (settings.listen.empty()) return entrances;
  ASSIGN_OR_RETURN(const Kept chosen, keeper.Get(kChosenPortKey));
  ASSIGN_OR_RETURN(Kept port, keeper.Get(chosen.text));
  // Should an upgrade have been cut short, the settings may be older than the
  // port.
  NetworkAddress bound{.size = sizeof(sockaddr_storage)};
  getsockname(port.fd.get(), reinterpret_cast<sockaddr*>(&bound.storage),
              &bound.size);
  if (settings.insecure && !bound.loopback()) return entrances;
  entrances.push_back(
      {std::string(settings.insecure ? kOperator : ""), std::move(port.fd)});
  return entrances;
}

}  // namespace peercopy
