#ifndef PEERCOPY_SERVER_WORKER_SETTINGS_H_
#define PEERCOPY_SERVER_WORKER_SETTINGS_H_

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lib/transfer/account.h"
#include "lib/transfer/fabric.h"
#include "server/options.h"
#include "server/worker/origins.h"

namespace peercopy {

struct TenantSettings {
  std::string name;
  // Its heading's file and line, for messages.
  std::string origin;
  Origins origins;
  std::string folder;
  // Not looked up in settings that have been prepared before.
  std::optional<gid_t> group;
  std::optional<mode_t> mode;
  std::vector<std::string> certificates;
  // Numbers or UUIDs, which take the place of the quota's once the devices are
  // known.
  std::vector<std::string> devices;
  // Absent means Settings::default_buffers().
  std::optional<uint64_t> buffers;
  // Contexts and loans are for those whom the operator trusts.
  Quota quota{.contexts = 0, .loans = false};
};

struct Settings {
  // Records are outside the budget for host memory, so their number is bounded.
  uint64_t default_buffers() const {
    constexpr uint64_t kMostPerBuffer = 2 * kKiB;
    return std::clamp<uint64_t>(
        record_bytes / kMostPerBuffer / server.tenants.size(), 1024,
        kMaxBuffers);
  }
  // As it was read.
  std::string config_text;
  Origins origins;
  std::string socket;
  std::string platform = "auto";
  std::vector<std::string> devices;
  std::string listen;
  bool insecure = false;
  std::string metrics;
  uint64_t record_bytes = 0;
  std::vector<TenantSettings> tenants;
  FabricOptions fabric;
  ServerOptions server;
};

// The settings, or the exit code after printing help or a mistake.
// `config_text`, if given, is the config file as it was prepared.
std::variant<Settings, int> ParseSettings(
    int argc, char** argv, const std::optional<std::string>& config_text);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_SETTINGS_H_
