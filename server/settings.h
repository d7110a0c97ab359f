#ifndef PEERCOPY_SERVER_SETTINGS_H_
#define PEERCOPY_SERVER_SETTINGS_H_

#include <string>
#include <variant>
#include <vector>

#include "lib/base/clock.h"
#include "lib/transfer/fabric.h"

namespace peercopy {

struct ServerOptions {
  // How long a client may ignore pings before its leases end.
  Duration client_timeout = std::chrono::seconds(15);
  // How long pending operations get at shutdown.
  Duration grace = std::chrono::seconds(5);
  // For messages on their way in, and as much again for those on their way out.
  uint64_t message_bytes = 256 * kMiB;
};

struct Settings {
  std::string socket;
  std::string platform = "auto";
  std::vector<std::string> devices;
  FabricOptions fabric;
  ServerOptions server;
};

// The settings, or the exit code after printing help or a mistake.
std::variant<Settings, int> ParseSettings(int argc, char** argv);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_SETTINGS_H_
