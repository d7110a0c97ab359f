#include "server/worker/preparation.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/endpoint.h"
#include "lib/base/memory_file.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/catalog/journal.h"
#include "lib/device/selection.h"
#include "lib/wire/tls.h"
#include "server/metrics/exporter.h"
#include "server/worker/sockets.h"

namespace peercopy {
namespace {

// Its descriptor is the config file's text, and its note the settings that
// cannot change.
constexpr std::string_view kSettingsKey = "settings";
// Words of the form NUMBER=UUID, in the platform's order.
constexpr std::string_view kDevicesKey = "devices";

absl::StatusOr<std::string> FixedSettings(const Settings& settings) {
  const absl::StatusOr<std::string> path = SocketPath(settings.socket);
  RETURN_IF_ERROR(settings.origins.Blame({"socket"}, path.status()));
  return absl::StrFormat(
      "socket %s, platform %s and devices %s", *path, settings.platform,
      settings.devices.empty() ? "all" : absl::StrJoin(settings.devices, ","));
}

// Indices into the platform.
absl::StatusOr<std::vector<int>> FindDevices(
    const std::vector<std::string>& wanted, KeeperLink& keeper) {
  const std::vector<std::string> devices =
      absl::StrSplit(keeper.Text(kDevicesKey), ' ');
  std::vector<int> found;
  for (const std::string& name : wanted) {
    const auto device =
        std::ranges::find_if(devices, [&](std::string_view word) {
          const std::pair<std::string_view, std::string_view> parts =
              absl::StrSplit(word, '=');
          const std::string_view given = absl::StripAsciiWhitespace(name);
          return given == parts.first ||
                 CanonicalUuid(given) == CanonicalUuid(parts.second);
        });
    if (device == devices.end()) {
      return Error(Reason::kDeviceNotFound,
                   "the daemon has no device %s, only %s", Quote(name),
                   absl::StrJoin(devices, ", "));
    }
    if (const int index = device - devices.begin();
        !absl::c_linear_search(found, index)) {
      found.push_back(index);
    }
  }
  return found;
}

// The first setting in which two texts from FixedSettings() differ.
std::string_view FirstChange(std::string_view before, std::string_view now) {
  const auto same_through = [&](std::string_view word) {
    return before.starts_with(now.substr(0, now.rfind(word) + word.size()));
  };
  if (!same_through(", platform ")) return "socket";
  return same_through(" and devices ") ? "devices" : "platform";
}

absl::Status CheckTls(const Settings& settings) {
  const TlsFiles& tls = settings.server.tls;
  if (tls.empty()) return absl::OkStatus();
  const absl::Status status = wire::CheckTlsFiles(tls);
  // The message quotes the file that is at fault, unless one is not given.
  for (const auto& [name, path] :
       {std::pair("tls-cert", tls.cert), std::pair("tls-key", tls.key),
        std::pair("tls-ca", tls.ca)}) {
    if (absl::StrContains(status.message(), Quote(path))) {
      return settings.origins.Blame({name}, status);
    }
  }
  return settings.origins.Blame({"tls-cert", "tls-key", "tls-ca"}, status);
}

}  // namespace

absl::Status CheckAgainstDevices(const Settings& settings, KeeperLink& keeper) {
  for (const TenantSettings& tenant : settings.tenants) {
    RETURN_IF_ERROR(ResolveQuota(tenant, keeper).status());
  }
  const Origins& origins = settings.origins;
  for (const auto& [a, b] : settings.fabric.disabled_links) {
    RETURN_IF_ERROR(origins.Blame(
        {"no-peer-link"},
        FindDevices({absl::StrCat(a), absl::StrCat(b)}, keeper).status()));
  }
  const absl::Status room =
      settings.fabric.Check(std::ranges::count(keeper.Text(kDevicesKey), '='));
  return ReasonOf(room) == Reason::kOutOfHostMemory
             ? origins.Blame({"host-memory", "staging-memory"}, room)
             : origins.Blame({"staging-memory"}, room);
}

absl::Status Prepare(const Settings& settings, KeeperLink& keeper) {
  ASSIGN_OR_RETURN(const std::string fixed, FixedSettings(settings));
  if (const std::string before = keeper.Text(kSettingsKey);
      !before.empty() && before != fixed) {
    return settings.origins.Blame(
        {FirstChange(before, fixed)},
        absl::FailedPreconditionError("only a restart can change " + before));
  }
  if (!keeper.Text(kDevicesKey).empty()) {
    // What could stop the next worker once the present one has left.
    RETURN_IF_ERROR(Journal::Tenants(keeper).status());
    RETURN_IF_ERROR(CheckAgainstDevices(settings, keeper));
  }
  RETURN_IF_ERROR(CheckTls(settings));
  RETURN_IF_ERROR(Exporter::Check(settings.metrics, keeper));
  ASSIGN_OR_RETURN(const UniqueFd config, MakeMemoryFile(settings.config_text));
  return PrepareSockets(settings, keeper, [&] {
    return keeper.Put(kSettingsKey, fixed, config.get());
  });
}

absl::StatusOr<std::string> PreparedConfig(KeeperLink& keeper) {
  ASSIGN_OR_RETURN(const Kept kept, keeper.Get(kSettingsKey));
  return ReadFrom(kept.fd.get());
}

absl::Status NoteDevices(const Platform& platform, KeeperLink& keeper) {
  return keeper.Put(
      kDevicesKey,
      absl::StrJoin(
          platform.devices, " ",
          [](std::string* out, const std::unique_ptr<Device>& device) {
            absl::StrAppend(out, device->traits().ordinal, "=",
                            device->traits().info.uuid);
          }));
}

absl::StatusOr<Quota> ResolveQuota(const TenantSettings& tenant,
                                   KeeperLink& keeper) {
  absl::StatusOr<std::vector<int>> devices =
      FindDevices(tenant.devices, keeper);
  RETURN_IF_ERROR(tenant.origins.Blame({"devices"}, devices.status()));
  Quota quota = tenant.quota;
  quota.devices = *std::move(devices);
  return quota;
}

}  // namespace peercopy
