#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "lib/base/endpoint.h"
#include "lib/base/status.h"
#include "lib/ops/engine.h"
#include "lib/wire/transport.h"
#include "server/platform.h"
#include "server/server.h"
#include "server/settings.h"
#include "server/socket_claim.h"

namespace peercopy {
namespace {

// Each host buffer that is too large for a slab holds a descriptor.
uint64_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

void LogTopology(const Fabric& fabric) {
  LOG(INFO) << "platform " << fabric.platform().name << ": "
            << fabric.platform().detail;
  const TopologyInfo topology = fabric.Topology();
  for (const DeviceInfo& device : topology.devices) {
    LOG(INFO) << device.kernel << ": " << device.name << ", " << device.uuid;
  }
  for (const LinkInfo& link : topology.links) {
    LOG_IF(WARNING, link.state == LinkState::kFailed)
        << "copies from " << link.source_uuid << " to " << link.destination_uuid
        << " will be staged: " << link.reason;
  }
}

absl::Status Serve(const Settings& settings) {
  // Blocked before any thread starts, so that only sigwait() takes them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // None of a closed terminal, a closed log and a file size limit is worth the
  // buffers.
  for (const int ignored : {SIGHUP, SIGPIPE, SIGXFSZ}) {
    std::signal(ignored, SIG_IGN);
  }
  FabricOptions options = settings.fabric;
  // The other half is for clients, one of which must always be able to free.
  options.descriptors = RaiseDescriptorLimit() / 2;
  ASSIGN_OR_RETURN(const std::string path, SocketPath(settings.socket));
  ASSIGN_OR_RETURN(const std::unique_ptr<SocketClaim> socket,
                   SocketClaim::Take(path));
  ASSIGN_OR_RETURN(Platform platform, OpenPlatform(settings));
  options.time_sliced = platform.has_gpus;
  ASSIGN_OR_RETURN(
      std::unique_ptr<Fabric> fabric,
      Fabric::Create(std::move(platform), options, Runtime::Threaded()));
  LogTopology(*fabric);
  // Ids are used up more slowly than nanoseconds, so no earlier daemon had
  // these.
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Engine> engine,
      Engine::Create(std::move(fabric), absl::GetCurrentTimeNanos()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                   Server::Start(*engine, *socket, settings.server));
  LOG(INFO) << "listening on unix:" << path;

  int received = 0;
  sigwait(&stop_signals, &received);
  LOG(INFO) << "stopping";
  // SIGALRM ends the process if a hung device holds up the rest.
  alarm(static_cast<unsigned>(Seconds(settings.server.grace)) + 30);
  return absl::OkStatus();
}

}  // namespace
}  // namespace peercopy

int main(int argc, char** argv) {
  const std::variant<peercopy::Settings, int> settings =
      peercopy::ParseSettings(argc, argv);
  if (const int* exit_code = std::get_if<int>(&settings)) return *exit_code;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  peercopy::wire::TuneMallocForMessages();

  const absl::Status status =
      peercopy::Serve(std::get<peercopy::Settings>(settings));
  if (!status.ok()) std::cerr << "peercopyd: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
