#include "server/settings.h"

#include "CLI/CLI.hpp"
#include "lib/base/flags.h"
#include "lib/base/host_limits.h"
#include "peercopy/types.h"

namespace peercopy {

std::variant<Settings, int> ParseSettings(int argc, char** argv) {
  Settings settings;
  FabricOptions& fabric = settings.fabric;
  // The rest is for messages, the records and the CUDA driver.
  const uint64_t memory_limit = HostMemoryLimit();
  fabric.host_budget = memory_limit / 4 * 3;
  settings.server.message_bytes = memory_limit / 16;

  CLI::App app("Owns this host's GPU buffers and copies between them.",
               "peercopyd");
  app.set_version_flag("--version", std::string(kVersion));
  app.add_option(
         "--socket", settings.socket,
         "Where to listen. By default, where the peercopy command looks")
      ->type_name("PATH");
  app.add_option("--platform", settings.platform,
                 "auto means cuda, or host where no NVIDIA driver is installed")
      ->check(CLI::IsMember({"auto", "cuda", "host"}));
  app.add_option("--devices", settings.devices,
                 "Numbers or UUIDs, such as 0,2. By default, all")
      ->delimiter(',')
      ->type_name("LIST");
  app.add_flag_callback(
      "--no-peer-access", [&] { fabric.peer_access = false; },
      "Stage every copy between two devices, and test no link");
  app.add_option("--no-peer-link", fabric.disabled_links,
                 "The same for one pair of device numbers, such as 0,1. May be "
                 "repeated")
      ->delimiter(',')
      ->type_name("A,B");
  AddSize(app, "--host-memory", fabric.host_budget,
          "The most for host buffers and staging. By default, 3/4 of the "
          "host's or cgroup's")
      ->check(CLI::Range(uint64_t{1}, memory_limit).description(""));
  AddSize(app, "--staging-memory", fabric.staging_bytes,
          "Pinned memory for each device's staged copies. By default, 48MiB");
  AddSeconds(app, "--client-timeout", settings.server.client_timeout,
             "How long a client may be unresponsive before its leases end. By "
             "default, 15");
  AddSeconds(app, "--grace", settings.server.grace,
             "How long pending work gets at shutdown. By default, 5");
  if (const std::optional<int> exit_code = ParseFlags(app, argc, argv)) {
    return *exit_code;
  }
  return settings;
}

}  // namespace peercopy
