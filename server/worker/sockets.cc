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
#include <cstdio>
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

// The keeper has this as the text of each socket, and the folder's as that of
// the lock. A socket's own descriptor does not tell which file it is bound to.
std::string Identity(const struct stat& file) {
  return absl::StrCat(file.st_dev, ":", file.st_ino, ":",
                      file.st_mode & S_IFMT);
}

// Empty if there is no such file. `flags` are those of fstatat().
std::string IdentityAt(int folder, const fs::path& name, int flags) {
  struct stat file;
  return fstatat(folder, name.c_str(), &file, flags) == 0 ? Identity(file) : "";
}

std::string IdentityOf(const UniqueFd& file) {
  return IdentityAt(file.get(), "", AT_EMPTY_PATH);
}

// Whether this daemon has served `place` from the folder that is there now.
bool OwnsFolder(const Place& place, const KeptMap& kept) {
  const auto lock = kept.find(FilesOf(place.path).back());
  return lock != kept.end() && !lock->second.text.empty() &&
         lock->second.text ==
             IdentityAt(AT_FDCWD, fs::path(place.path).parent_path(), 0);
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
    RETURN_IF_ERROR(tenant.origins.Blame({"folder"}, path.status()));
    places.push_back({&tenant, *path});
  }
  return places;
}

// A tenant's folder is mounted into its containers and gets its permissions, so
// it holds nothing else. What the tenant drops there later stops no reload.
absl::Status CheckFolder(const Place& place, const std::vector<Place>& all,
                         const KeptMap& kept) {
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
  if (OwnsFolder(place, kept)) return absl::OkStatus();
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

absl::StatusOr<UniqueFd> OpenFolder(const Place& place) {
  const std::string path = fs::path(place.path).parent_path();
  UniqueFd folder(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return absl::ErrnoToStatus(errno, "cannot open " + path);
  return folder;
}

// Frees a name that a tenant has put something under. A file stays, since it
// may be another daemon's lock; ListenAt() removes one that is in its way.
void ClearName(const UniqueFd& folder, const std::string& name) {
  struct stat found;
  if (fstatat(folder.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW) != 0) {
    return;
  }
  if (S_ISDIR(found.st_mode)) {
    renameat(folder.get(), name.c_str(), folder.get(),
             absl::StrCat(name, ".stray-", found.st_ino).c_str());
  } else if (!S_ISREG(found.st_mode)) {
    unlinkat(folder.get(), name.c_str(), 0);
  }
}

// Adds to `opened`, by path, what the keeper lacks of `place`, or has but is no
// longer at its path.
absl::Status Open(const Place& place, const KeptMap& kept, KeptMap& opened) {
  const auto [local, grpc, lock] = FilesOf(place.path);
  const bool clears = place.tenant != nullptr && OwnsFolder(place, kept);
  RETURN_IF_ERROR(MakeFolder(place));
  ASSIGN_OR_RETURN(const UniqueFd folder, OpenFolder(place));
  const auto found_at = [&](const fs::path& path) {
    return IdentityAt(folder.get(), path.filename(), AT_SYMLINK_NOFOLLOW);
  };
  if (!kept.contains(lock) || IdentityOf(kept.at(lock).fd) != found_at(lock)) {
    if (!kept.contains(grpc)) RETURN_IF_ERROR(CheckUnused(grpc));
    if (clears) ClearName(folder, fs::path(lock).filename());
    ASSIGN_OR_RETURN(UniqueFd fd, Lock(grpc));
    opened[lock] = {IdentityOf(folder), std::move(fd)};
  }
  // In this order, so that whoever finds the second also finds the first.
  for (const auto& [path, type] :
       {std::pair(local, SOCK_SEQPACKET), std::pair(grpc, SOCK_STREAM)}) {
    if (const std::string found = found_at(path);
        !found.empty() && kept.contains(path) && kept.at(path).text == found) {
      continue;
    }
    if (clears) ClearName(folder, fs::path(path).filename());
    ASSIGN_OR_RETURN(UniqueFd fd, ListenAt(path, type));
    opened[path] = {found_at(path), std::move(fd)};
  }
  return absl::OkStatus();
}

// `file` was opened with O_PATH, which fchmod() does not take.
absl::Status SetGroupAndMode(const UniqueFd& file, const std::string& path,
                             gid_t group, mode_t mode) {
  if (fchownat(file.get(), "", geteuid(), group, AT_EMPTY_PATH) != 0 ||
      chmod(absl::StrCat("/proc/self/fd/", file.get()).c_str(), mode) != 0) {
    return absl::ErrnoToStatus(errno,
                               "cannot set the group and mode of " + path);
  }
  return absl::OkStatus();
}

// Nobody else may write to the folder. A tenant's root still can, at any
// moment, so each socket is held from its check to its change.
absl::Status SetPermissions(const Place& place) {
  const mode_t mode =
      place.tenant->mode.value_or(place.tenant->group ? 0660 : 0600);
  const gid_t group = place.tenant->group.value_or(getegid());
  ASSIGN_OR_RETURN(const UniqueFd folder, OpenFolder(place));
  RETURN_IF_ERROR(SetGroupAndMode(folder, fs::path(place.path).parent_path(),
                                  group,
                                  0700 | (mode & 044) | (mode & 044) >> 2));
  for (const std::string& path : {place.path, LocalSocketPath(place.path)}) {
    const UniqueFd socket(openat(folder.get(),
                                 fs::path(path).filename().c_str(),
                                 O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat found;
    if (fstat(socket.get(), &found) != 0 || !S_ISSOCK(found.st_mode)) {
      return absl::AbortedError(path + " was replaced as it was being set up");
    }
    RETURN_IF_ERROR(SetGroupAndMode(socket, path, group, mode));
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
  return place.tenant == nullptr
             ? status
             : place.tenant->origins.Blame({"folder"}, status);
}

}  // namespace

absl::Status PrepareSockets(const Settings& settings, Keeper& keeper,
                            absl::FunctionRef<absl::Status()> commit) {
  ASSIGN_OR_RETURN(const std::vector<Place> places, Places(settings));
  const auto tenants = absl::MakeConstSpan(places).subspan(1);
  ASSIGN_OR_RETURN(KeptMap kept, keeper.List(kFileKeys));
  for (const Place& place : tenants) {
    RETURN_IF_ERROR(AboutPlace(place, CheckFolder(place, places, kept)));
  }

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
  const auto open_port = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const NetworkAddress address, ListeningAddress(settings));
    port_key = PortKey(address);
    if (!ports.contains(port_key.substr(kPortKeys.size()))) {
      ASSIGN_OR_RETURN(port, ListenOn(address, settings.listen));
    }
    return absl::OkStatus();
  };
  if (!settings.listen.empty()) {
    RETURN_IF_ERROR(settings.origins.Blame({"listen"}, open_port()));
  }
  for (const Place& place : tenants) {
    RETURN_IF_ERROR(place.tenant->origins.Blame({"group", "folder"},
                                                SetPermissions(place)));
  }

  std::move(undo).Cancel();
  for (const auto& [path, entry] : opened) {
    RETURN_IF_ERROR(
        keeper.Put(absl::StrCat(kFileKeys, path), entry.text, entry.fd.get()));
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
  entrances.reserve(places.size());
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
