#include "server/worker/settings.h"

#include <grp.h>

#include <deque>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/flags.h"
#include "lib/base/host_limits.h"
#include "lib/base/network.h"
#include "lib/base/status.h"
#include "lib/base/text_file.h"
#include "lib/wire/ring_format.h"
#include "server/worker/config_file.h"

namespace peercopy {
namespace {

void AddDaemonOptions(CLI::App& app, Settings& settings) {
  FabricOptions& fabric = settings.fabric;
  // The rest is for messages, the records and the CUDA driver.
  const uint64_t memory_limit = HostMemoryLimit();
  fabric.host_budget = memory_limit / 4 * 3;
  settings.server.message_bytes = settings.record_bytes = memory_limit / 16;

  app.add_option(
         "--socket", settings.socket,
         "The operator's socket. By default, where the peercopy command looks")
      ->type_name("PATH");
  app.add_option("--platform", settings.platform,
                 "auto means cuda, or host where no NVIDIA driver is installed")
      ->check(CLI::IsMember({"auto", "cuda", "host"}));
  app.add_option("--devices", settings.devices,
                 "Numbers or UUIDs, such as 0,2. By default, all")
      ->delimiter(',')
      ->type_name("LIST");
  app.add_flag("!--no-peer-access", fabric.peer_access,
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
             "How long a client may be unresponsive, or take to come back to a "
             "new worker, before its leases end. By default, 15");
  AddSeconds(
      app, "--stall-timeout", fabric.stall_limit,
      "Device work that takes this long is a fatal error. By default, 60");
  AddSeconds(
      app, "--grace", settings.server.grace,
      "How long pending work gets at a shutdown or an upgrade. By default, 5");
}

void AddNetworkOptions(CLI::App& app, Settings& settings,
                       std::vector<std::string>& operators) {
  const auto check_address = [](const std::string& address) {
    return std::string(SplitHostPort(address).status().message());
  };
  app.add_option("--metrics", settings.metrics,
                 "Serve Prometheus metrics, to anyone who can reach the port")
      ->type_name("HOST:PORT")
      ->check(check_address);
  app.add_option("--listen", settings.listen,
                 "Also serve gRPC on the network, with mutual TLS")
      ->type_name("HOST:PORT")
      ->check(check_address);
  AddTlsFiles(app, settings.server.tls);
  app.add_option("--operator", operators,
                 "A name in client certificates that have the operator's "
                 "rights. May be repeated")
      ->type_name("NAME");
  app.add_option(
         "--peer",
         "Another daemon, whose buffers are then NAME:BUFFER. May be repeated")
      ->type_name("NAME=HOST:PORT")
      ->take_all()
      ->expected(1, -1)
      ->check([&peers = settings.server.peers](const std::string& peer) {
        const std::pair<std::string, std::string> parts =
            absl::StrSplit(peer, absl::MaxSplits('=', 1));
        absl::Status status = CheckName(parts.first);
        if (status.ok()) status = SplitHostPort(parts.second).status();
        if (status.ok() && peers.insert(parts).first->second != parts.second) {
          status = absl::InvalidArgumentError(
              "that name has another address already");
        }
        return std::string(Annotate(status, Quote(peer)).message());
      });
  app.add_option(
         "--peer-streams", settings.server.peer_streams,
         "The most connections that one copy with a peer uses. By default, 8")
      ->check(CLI::Range(1, 64))
      ->type_name("COUNT");
  app.add_flag("--insecure", settings.insecure,
               "Listen on a loopback address without TLS, taking everyone for "
               "the operator");
}

// For a size, which is in bytes by now.
CLI::Validator RoomFor(const std::string& what, uint64_t least) {
  const auto check = [=](const std::string& text) -> std::string {
    uint64_t bytes = 0;
    if (!absl::SimpleAtoi(text, &bytes) || bytes >= least) return "";
    return absl::StrFormat("%s is too little for %s; give at least %s",
                           FormatSize(bytes), what, FormatSize(least));
  };
  return {check, ""};
}

void AddTenantOptions(CLI::App& app, TenantSettings& tenant, bool prepared) {
  app.add_option("--folder", tenant.folder)->type_name("PATH");
  app.add_option("--group")->check(
      [&tenant, prepared](const std::string& name) -> std::string {
        // The sockets have their group, even if it has been deleted since.
        if (prepared) return "";
        const group* found = getgrnam(name.c_str());
        gid_t number = 0;
        if (found == nullptr && !absl::SimpleAtoi(name, &number)) {
          return "there is no group " + Quote(name);
        }
        tenant.group = found != nullptr ? found->gr_gid : number;
        return "";
      });
  app.add_option("--mode")->check([&tenant](const std::string& text) {
    for (const mode_t mode : {0600, 0660, 0666}) {
      if (absl::StripPrefix(text, "0") == absl::StrFormat("%o", mode)) {
        tenant.mode = mode;
      }
    }
    return tenant.mode ? ""
                       : "it is that of the sockets: write \"0600\", \"0660\" "
                         "or \"0666\"";
  });
  app.add_option("--certificate", tenant.certificates);
  app.add_option("--devices", tenant.devices)->delimiter(',');
  Quota& quota = tenant.quota;
  AddSize(app, "--device-memory", quota.device_bytes, "")
      ->check(RoomFor("one allocation", 2 * kMiB));
  AddSize(app, "--host-memory", quota.host_bytes, "")
      ->check(RoomFor("one client's ring", RoundUp(wire::kRingBytes, kMiB)));
  app.add_option("--buffers", tenant.buffers)
      ->check(CLI::Range(uint64_t{1}, kMaxBuffers));
  app.add_option("--contexts", quota.contexts)
      ->check(CLI::Range(uint64_t{0}, kMaxDedicatedKernels));
  app.add_option("--operations", quota.operations)
      ->check(CLI::Range(uint64_t{64}, kMaxPendingOperations));
  app.add_flag("--loans", quota.loans);
}

absl::Status ReadConfig(const std::string& path, CLI::App& app,
                        Settings& settings, bool prepared) {
  std::deque<CLI::App> apps;
  std::deque<TenantSettings> tenants;
  RETURN_IF_ERROR(ApplyConfig(
      path, settings.config_text, {app, settings.origins},
      [&](std::string name, std::string origin) -> TableOptions {
        AddTenantOptions(
            apps.emplace_back(),
            tenants.emplace_back(std::move(name), std::move(origin)), prepared);
        return {apps.back(), tenants.back().origins};
      }));
  settings.tenants.assign(tenants.begin(), tenants.end());
  return absl::OkStatus();
}

absl::Status AddTenant(const TenantSettings& tenant, ServerOptions& server) {
  constexpr size_t kMaxTenants = 256;
  RETURN_IF_ERROR(CheckTenantName(tenant.name));
  if (tenant.name == kOperator) {
    return absl::InvalidArgumentError(
        "that name is taken by the daemon's own socket");
  }
  if (server.tenants.size() > kMaxTenants) {
    return Error(Reason::kInvalidRequest, "the limit is %d tenants",
                 kMaxTenants);
  }
  if (tenant.folder.empty() &&
      (tenant.certificates.empty() || tenant.group || tenant.mode)) {
    return absl::InvalidArgumentError(
        "a tenant needs a folder, or else a certificate and no group or mode");
  }
  server.tenants.insert(tenant.name);
  for (const std::string& certificate : tenant.certificates) {
    const std::string& owner =
        server.certificates.try_emplace(certificate, tenant.name).first->second;
    if (owner != tenant.name) {
      return Error(Reason::kInvalidRequest,
                   "certificate %s is already that of %s", Quote(certificate),
                   owner);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNetwork(const Settings& settings) {
  const ServerOptions& server = settings.server;
  if (settings.listen.empty()) return absl::OkStatus();
  if (server.tls.empty() != settings.insecure) {
    return absl::InvalidArgumentError(
        "--listen needs either mutual TLS (--tls-cert, --tls-key and --tls-ca) "
        "or, on a loopback address, --insecure");
  }
  if (settings.insecure || !server.certificates.empty()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "--listen would let nobody in: name a client certificate with "
      "--operator, or for a tenant");
}

absl::Status CheckReachable(const Settings& settings) {
  if (!settings.listen.empty() && !settings.insecure) return absl::OkStatus();
  for (const TenantSettings& tenant : settings.tenants) {
    if (!tenant.folder.empty()) continue;
    return tenant.origins.Blame(
        {"certificate"},
        absl::InvalidArgumentError("nobody could come in as this tenant; give "
                                   "it a folder, or set listen with TLS"));
  }
  return absl::OkStatus();
}

}  // namespace

std::variant<Settings, int> ParseSettings(
    int argc, char** argv, const std::optional<std::string>& config_text) {
  Settings settings;
  std::string config;
  std::vector<std::string> operators;
  CLI::App app("Owns this host's GPU buffers and copies between them.",
               "peercopyd");
  app.set_version_flag("--version", std::string(kVersion));
  app.add_option("--config", config,
                 "A TOML file with any of these settings, and the tenants. "
                 "Flags win over it")
      ->type_name("PATH")
      ->configurable(false);
  AddDaemonOptions(app, settings);
  AddNetworkOptions(app, settings, operators);
  app.footer(
      "SIGHUP reads the settings again and replaces the worker with the "
      "program now on disk. No buffer is lost.\n"
      "`peercopyd --reload PID` does the same, waits, and tells whether it "
      "worked. "
      "`peercopyd --ping PID` tells whether that keeper is alive.");
  if (const std::optional<int> exit_code = ParseFlags(app, argc, argv)) {
    return *exit_code;
  }

  const auto complete = [&]() -> absl::Status {
    if (!config.empty()) {
      const absl::StatusOr<std::string> text =
          config_text ? *config_text : ReadTextFile(config, kMiB);
      RETURN_IF_ERROR(Annotate(text.status(), config));
      settings.config_text = *text;
      RETURN_IF_ERROR(
          ReadConfig(config, app, settings, config_text.has_value()));
    }
    for (const std::string& name : operators) {
      settings.server.certificates[name] = kOperator;
    }
    for (const TenantSettings& tenant : settings.tenants) {
      RETURN_IF_ERROR(
          Annotate(AddTenant(tenant, settings.server), tenant.origin));
    }
    RETURN_IF_ERROR(
        settings.origins.Blame({"listen", "insecure"}, CheckNetwork(settings)));
    return CheckReachable(settings);
  };
  const absl::Status status = complete();
  if (status.ok()) return settings;
  std::cerr << "peercopyd: " << status.message() << '\n';
  return kExitUsage;
}

}  // namespace peercopy
