#include "server/worker/worker.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <functional>
#include <map>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/endpoint.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "server/worker/platform.h"
#include "server/worker/preparation.h"
#include "server/worker/sockets.h"

namespace peercopy {
namespace {

using std::chrono::milliseconds;

// A device loop sends it to the main thread.
constexpr int kFailedSignal = SIGUSR2;

// Beyond the grace, for the last chunks to land and the last replies to leave.
Duration LeavingTime(const Settings& settings) {
  return settings.server.grace + std::chrono::seconds(2);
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

}  // namespace

Worker::Worker(Settings settings, KeeperLink& keeper)
    : settings_(std::move(settings)), keeper_(keeper) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  // The other half is for clients, one of which must always be able to free.
  settings_.fabric.descriptors = settings_.server.descriptors =
      limit.rlim_cur / 2;
  settings_.server.worker_restarts = keeper.Number(keeping::kRestartsKey);
}

absl::Status Worker::Run(std::string_view task) {
  RETURN_IF_ERROR(
      keeper_.Put(keeping::kLeavingKey,
                  absl::StrCat(LeavingTime(settings_) / milliseconds(1))));
  ASSIGN_OR_RETURN(std::vector<Entrance> entrances,
                   TakeSockets(settings_, keeper_));
  ASSIGN_OR_RETURN(server_,
                   Server::Create(std::move(entrances), settings_.server));
  if (const absl::Status metrics = ServeMetrics(); !metrics.ok()) {
    if (task == keeping::kStart) return metrics;
    // By now there are buffers, which matter more.
    LOG(ERROR) << metrics.message() << "; SIGHUP tries again";
  }
  // Otherwise clients wait at the sockets, and notice no more than a pause.
  if (task == keeping::kRecover) {
    server_->ReportFailure(keeper_.Text(keeping::kFailureKey));
  }

  absl::Status failure = TakeOver();
  if (failure.ok()) {
    keeper_.AnnounceReady();
    LOG(INFO) << "worker " << getpid() << " is serving at unix:"
              << SocketPath(settings_.socket).value_or("");
    int signal = AwaitSignal(Clock().Now() + settings_.server.client_timeout);
    if (signal == 0) {
      for (const auto& engine : engines_) {
        engine->Submit({}, verbs::CloseAwaitedLeases(
                               [](const absl::StatusOr<uint64_t>&) {}));
      }
      signal = AwaitSignal(std::nullopt);
    }
    failure = fabric_->health().status();
    if (signal != kFailedSignal || failure.ok()) {
      Leave(signal);
      return absl::OkStatus();
    }
  } else if (task == keeping::kStart) {
    return failure;
  }

  // No successor can start during the back-off, so this worker stays to say
  // why.
  keeper_.Put(keeping::kFailureKey, failure.message().substr(0, kKiB))
      .IgnoreError();
  server_->ReportFailure(failure.message());
  Leave(AwaitSignal(started_ +
                    milliseconds(keeper_.Number(keeping::kBackOffKey))));
  return failure;
}

absl::Status Worker::ServeMetrics() {
  ASSIGN_OR_RETURN(exporter_, Exporter::Start(settings_.metrics,
                                              server_->tenants(), keeper_));
  return absl::OkStatus();
}

absl::Status Worker::TakeOver() {
  ASSIGN_OR_RETURN(const std::vector<std::string> kept,
                   Journal::Tenants(keeper_));
  absl::StatusOr<Platform> opened = OpenPlatform(settings_);
  if (const Reason reason = ReasonOf(opened.status());
      reason == Reason::kDeviceNotFound || reason == Reason::kInvalidRequest) {
    return settings_.origins.Blame({"devices"}, opened.status());
  }
  ASSIGN_OR_RETURN(Platform platform, std::move(opened));
  RETURN_IF_ERROR(NoteDevices(platform, keeper_));
  RETURN_IF_ERROR(CheckAgainstDevices(settings_, keeper_));
  std::map<std::string, Quota> quotas = {
      {std::string(kOperator), {.buffers = settings_.default_buffers()}}};
  for (const TenantSettings& tenant : settings_.tenants) {
    ASSIGN_OR_RETURN(quotas[tenant.name], ResolveQuota(tenant, keeper_));
    quotas[tenant.name].buffers =
        tenant.buffers.value_or(settings_.default_buffers());
    quotas[tenant.name].descriptors =
        settings_.fabric.descriptors / settings_.server.tenants.size();
  }
  // A tenant that has left the settings, perhaps by a slip, keeps its buffers.
  for (const std::string& name : kept) quotas.try_emplace(name);

  settings_.fabric.time_sliced = platform.has_gpus;
  ASSIGN_OR_RETURN(fabric_,
                   Fabric::Create(std::move(platform), settings_.fabric,
                                  Runtime::Threaded(), keeper_));
  if (settings_.server.worker_restarts == 0) LogTopology(*fabric_);
  for (auto& [name, quota] : quotas) {
    RETURN_IF_ERROR(Annotate(AddTenant(name, std::move(quota)),
                             "cannot take over tenant " + name));
  }

  fabric_->health().OnFailure(
      [](const absl::Status&) { kill(getpid(), kFailedSignal); });
  std::vector<Engine*> engines(engines_.size());
  std::ranges::transform(engines_, engines.begin(),
                         &std::unique_ptr<Engine>::get);
  server_->Open(engines);
  return absl::OkStatus();
}

absl::Status Worker::AddTenant(const std::string& name, Quota quota) {
  // Ids are used up more slowly than nanoseconds, so no earlier daemon had
  // these.
  ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine,
                   Engine::Create(fabric_->OpenAccount(name, std::move(quota)),
                                  absl::GetCurrentTimeNanos()));
  if (!settings_.server.tenants.contains(name)) {
    if (engine->Inspect(std::mem_fn(&Catalog::buffer_count)) == 0) {
      engine.reset();
      Journal::Remove(keeper_, name);
      return absl::OkStatus();
    }
    LOG(WARNING) << "tenant " << name
                 << " has left the settings, and its buffers stay; see "
                    "`peercopy --tenant "
                 << name << " ls`";
  }
  engines_.push_back(std::move(engine));
  return absl::OkStatus();
}

int Worker::AwaitSignal(std::optional<Instant> until) {
  // The keeper has blocked these, and those that are meant for it alone.
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGTERM, keeping::kHandOverSignal, kFailedSignal}) {
    sigaddset(&awaited, signal);
  }
  while (true) {
    const timespec timeout = absl::ToTimespec(absl::FromChrono(
        until ? std::max(*until - Clock().Now(), Duration()) : Duration()));
    const int signal =
        sigtimedwait(&awaited, nullptr, until ? &timeout : nullptr);
    if (signal > 0 || errno == EAGAIN) return std::max(signal, 0);
  }
}

void Worker::Leave(int signal) {
  // SIGALRM ends the process if a hung device holds up the rest.
  alarm(
      std::chrono::ceil<std::chrono::seconds>(LeavingTime(settings_)).count());
  signal == SIGTERM ? server_->Stop() : server_->HandOver();
}

}  // namespace peercopy
