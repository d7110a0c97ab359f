#include "client/cli/doctor.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/findings.h"
#include "client/cpp/monitor/monitor.h"
#include "lib/base/endpoint.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/cuda/driver.h"
#include "peercopy/client.h"
#include "peercopy/errors.h"

namespace peercopy::cli {
namespace {

// Too large for a slab, which might have been pinned long ago.
constexpr uint64_t kTestBytes = 2 * kMiB;

constexpr std::string_view kRestartCosts =
    " A restart of peercopyd destroys its buffers.";
constexpr char kServiceFolder[] = "/run/peercopy";

constexpr std::string_view kFixDriver =
    "Make `nvidia-smi` work here, with driver 525 or later. After an upgrade "
    "of the driver, reboot. Start a container with its GPUs, and check "
    "CUDA_VISIBLE_DEVICES.";

// The UUIDs of the GPUs that this process sees. It makes no context.
absl::StatusOr<std::set<std::string>> OwnGpus() {
  ASSIGN_OR_RETURN(const cuda::Driver driver, cuda::Driver::Load());
  int count = 0;
  RETURN_IF_ERROR(CUDA_CALL(driver, cuDeviceGetCount, &count));
  std::set<std::string> uuids;
  for (int device = 0; device < count; ++device) {
    ASSIGN_OR_RETURN(std::string uuid, driver.Uuid(device));
    uuids.insert(std::move(uuid));
  }
  return uuids;
}

// Empty if the default is used.
std::string ChosenEndpoint(const ClientOptions& options) {
  return options.endpoint.empty()
             ? std::string(Environment("PEERCOPY_ENDPOINT"))
             : options.endpoint;
}

bool OnNetwork(const ClientOptions& options) {
  return IsOnNetwork(ChosenEndpoint(options));
}

std::string HowToReach(const ClientOptions& options, const absl::Status& why) {
  if (ReasonOf(why) == Reason::kRecovering) {
    return "Put that cause right; the daemon's log has more. Leave peercopyd "
           "running: it keeps the buffers and tries again by itself.";
  }
  if (ReasonOf(why) == Reason::kTenantNotFound ||
      ReasonOf(why) == Reason::kNotAllowed) {
    return "Check --tenant and $PEERCOPY_TENANT, or have the operator name "
           "this certificate in the daemon's config file.";
  }
  if (ReasonOf(why) == Reason::kLimitReached) {
    return absl::StrCat(
        "Close idle clients, or start peercopyd with a higher `ulimit -Hn`.",
        kRestartCosts);
  }
  if (absl::IsDeadlineExceeded(why)) {
    return "See whether peercopy-worker is stopped or stuck. Killing the "
           "worker, not peercopyd, starts another and keeps the buffers.";
  }
  if (OnNetwork(options)) {
    return "Check that peercopyd runs there with --listen, that no firewall is "
           "in the way, and that --tls-cert, --tls-key and --tls-ca are right.";
  }
  const absl::StatusOr<std::string> path = SocketPath(options.endpoint);
  if (!path.ok()) return "Correct --endpoint or $PEERCOPY_ENDPOINT.";
  if (absl::IsPermissionDenied(ConnectToSocket(*path).status())) {
    return "Run as the daemon's user, or join the group of a tenant and use "
           "the socket in its folder.";
  }
  if (std::error_code error; std::filesystem::is_socket(*path, error)) {
    return "The daemon that made this socket has ended. Start peercopyd again.";
  }
  if (ChosenEndpoint(options).empty() && access(kServiceFolder, F_OK) == 0) {
    return absl::StrFormat(
        "A service seems to have its sockets under %s. Name yours with "
        "--endpoint or $PEERCOPY_ENDPOINT.",
        kServiceFolder);
  }
  return "Start peercopyd, or name its socket with --endpoint or "
         "$PEERCOPY_ENDPOINT. In a container, mount the socket's folder.";
}

class Doctor {
 public:
  Doctor(const ClientOptions& options, const CallOptions& call,
         Findings& findings)
      : options_(options), call_(call), findings_(findings) {}

  // An error says why the daemon could not be examined.
  absl::Status Run() {
    absl::Status met = Meet();
    if (!met.ok()) {
      findings_.Fault("daemon", met.message(), HowToReach(options_, met));
      if (!OnNetwork(options_)) CheckDriverWithoutDaemon();
      return met;
    }
    CheckDaemon();
    CheckDriver();
    CheckLinks();
    CheckPeers();
    CheckPinning();
    CheckSharing();
    CheckLimits();
    return absl::OkStatus();
  }

 private:
  // A daemon that hangs is a finding, and not something to wait for.
  CallOptions Call() const {
    CallOptions call = CallOptions::Timeout(std::chrono::seconds(10));
    if (call_.deadline) call.deadline = call_.deadline;
    call.stop = call_.stop;
    return call;
  }

  absl::Status Meet() {
    ASSIGN_OR_RETURN(client_, Client::Connect(options_));
    ASSIGN_OR_RETURN(info_, client_->GetServerInfo(Call()));
    if (!info_.failure.empty()) {
      return MakeError(Reason::kRecovering, info_.failure);
    }
    ASSIGN_OR_RETURN(topology_, client_->GetTopology(Call()));
    ASSIGN_OR_RETURN(activity_, Monitor(*client_).GetActivity(Call()));
    return absl::OkStatus();
  }

  void CheckDaemon() {
    findings_.Ok("daemon",
                 absl::StrFormat(
                     "peercopyd %s serves tenant %s at %s, after %d restarts",
                     info_.version, info_.tenant, client_->endpoint(),
                     info_.worker_restarts));
    if (info_.version == kVersion) return;
    findings_.Warn("daemon", absl::StrCat("this command is version ", kVersion),
                   "Install one version for both, and send peercopyd SIGHUP.");
  }

  void CheckDriverWithoutDaemon() {
    const absl::StatusOr<std::set<std::string>> gpus = OwnGpus();
    if (gpus.ok()) {
      findings_.Ok("driver",
                   absl::StrFormat("this process sees %d GPUs", gpus->size()));
    } else if (absl::IsNotFound(gpus.status()) &&
               access("/dev/nvidiactl", F_OK) != 0) {
      findings_.Warn("driver",
                     "no NVIDIA driver is installed, so a daemon here would "
                     "use CPU memory",
                     kFixDriver);
    } else {
      findings_.Fault("driver", gpus.status().message(), kFixDriver);
    }
  }

  void CheckDriver() {
    if (info_.platform != "cuda") {
      return findings_.Warn(
          "driver", "the daemon uses no GPU: " + info_.platform_detail,
          "For GPUs, install NVIDIA driver 525 or later and start peercopyd "
          "with --platform cuda.");
    }
    // The daemon appends to the version what does not work.
    if (absl::StrContains(info_.platform_detail, ';')) {
      findings_.Warn("driver", info_.platform_detail,
                     "Try a newer NVIDIA driver. If the GPU itself is the "
                     "cause, prefer large copies to many small ones.");
    } else {
      findings_.Ok("driver", info_.platform_detail);
    }
    if (OnNetwork(options_)) return;
    const absl::StatusOr<std::set<std::string>> gpus = OwnGpus();
    if (gpus.ok() &&
        std::ranges::any_of(topology_.devices, [&](const DeviceInfo& device) {
          return gpus->contains(device.uuid);
        })) {
      return;
    }
    findings_.Warn("driver",
                   absl::StrCat("this process cannot map device buffers: ",
                                gpus.ok() ? "it sees none of the daemon's GPUs"
                                          : gpus.status().message()),
                   kFixDriver);
  }

  void CheckLinks() {
    std::map<std::string, std::string> kernels;
    for (const DeviceInfo& device : topology_.devices) {
      kernels[device.uuid] = device.kernel;
    }
    // A host's links tend to share their trouble, which is then told once.
    std::map<std::pair<LinkState, std::string>, std::string> groups;
    int verified = 0;
    for (const LinkInfo& link : topology_.links) {
      verified += link.state == LinkState::kVerified;
      if (link.state == LinkState::kVerified) continue;
      std::string& group = groups[{link.state, link.reason}];
      absl::StrAppend(&group, group.empty() ? "" : ", ",
                      kernels[link.source_uuid], " to ",
                      kernels[link.destination_uuid]);
    }
    if (topology_.links.empty()) {
      findings_.Ok("links", "there is only one device");
    } else if (verified > 0) {
      findings_.Ok("links",
                   absl::StrFormat("%d of %d carried test bytes correctly",
                                   verified, topology_.links.size()));
    }
    for (const auto& [cause, links] : groups) {
      const std::string detail =
          absl::StrCat("copies from ", links, " are staged: ", cause.second);
      if (cause.first == LinkState::kDisabled) {
        findings_.Ok("links", detail);
      } else if (cause.first == LinkState::kFailed) {
        findings_.Fault("links", detail,
                        absl::StrCat("Accept staging with --no-peer-link A,B. "
                                     "Or switch off the IOMMU's translation "
                                     "(iommu=pt) and PCIe ACS, and restart "
                                     "peercopyd, which tests anew.",
                                     kRestartCosts));
      } else {
        findings_.Warn(
            "links", detail,
            "See `nvidia-smi topo -p2p w`: not all GPUs and slots can be "
            "peers. Accept staging with --no-peer-access.");
      }
    }
  }

  void CheckPeers() {
    const absl::StatusOr<v1::CheckPeersResponse> checked =
        Monitor(*client_).CheckPeers(Call());
    if (!checked.ok()) {
      return findings_.Fault("peers", checked.status().message(),
                             HowToReach(options_, checked.status()));
    }
    int answered = 0;
    for (const v1::CheckPeersResponse::Peer& peer : checked->peers()) {
      answered += peer.failure().empty();
      if (peer.failure().empty()) continue;
      findings_.Fault("peers",
                      absl::StrCat(Quote(peer.name()), ": ", peer.failure()),
                      "Check that peercopyd runs there with --listen, has this "
                      "tenant, and has a name from this daemon's certificate "
                      "as an --operator.");
    }
    if (answered == 0) return;
    findings_.Ok("peers", absl::StrFormat("%d of %d answered", answered,
                                          checked->peers_size()));
  }

  // Pins new memory, and has each device fetch bytes from it.
  absl::Status TryPinning() const {
    ASSIGN_OR_RETURN(const Lease lease, client_->OpenLease({}, Call()));
    ASSIGN_OR_RETURN(
        const BufferInfo pinned,
        client_->Allocate({.lease_id = lease.id(),
                           .kernel = topology_.devices.front().uuid,
                           .location = Location::kHost},
                          kTestBytes, Call()));
    RETURN_IF_ERROR(client_->Fill(pinned, 0xa5, {}, Call()).status());
    ASSIGN_OR_RETURN(const ChecksumResult sent,
                     client_->Checksum(pinned, {}, Call()));
    for (const DeviceInfo& device : topology_.devices) {
      const NewBuffer target{.lease_id = lease.id(),
                             .kernel = device.uuid,
                             .location = Location::kDevice};
      ASSIGN_OR_RETURN(
          const CopyResult copy,
          client_->Copy({.source = pinned, .new_buffer = target}, Call()));
      ASSIGN_OR_RETURN(const ChecksumResult arrived,
                       client_->Checksum(*copy.new_buffer, {}, Call()));
      if (arrived.xxh3 != sent.xxh3) {
        return absl::DataLossError("test bytes arrived wrong on " +
                                   device.kernel);
      }
    }
    return absl::OkStatus();
  }

  void CheckPinning() {
    const absl::Status status = TryPinning();
    const Reason reason = ReasonOf(status);
    if (status.ok()) {
      findings_.Ok("pinning", absl::StrCat("pinned ", FormatSize(kTestBytes),
                                           " and copied it to each device"));
    } else if (reason == Reason::kQuotaExceeded ||
               reason == Reason::kOutOfDeviceMemory) {
      findings_.Warn("pinning",
                     absl::StrCat("no room for the test: ", status.message()),
                     "Free some buffers, and run this again.");
    } else if (reason == Reason::kOutOfHostMemory) {
      findings_.Fault("pinning", status.message(),
                      "Free host buffers, or give the daemon more: raise "
                      "--host-memory, its cgroup's limit or its `ulimit -l`.");
    } else {
      findings_.Fault("pinning", status.message(),
                      "See the daemon's log, and `dmesg` for Xid errors.");
    }
  }

  void CheckSharing() {
    if (OnNetwork(options_) || !options_.shared_memory) return;
    const auto map = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(
          const ScopedBuffer buffer,
          client_->AllocateScoped(1, topology_.devices.front().uuid,
                                  Location::kHost, Call()));
      return client_->Map(buffer.ref(), MapAccess::kReadOnly, Call()).status();
    };
    const absl::Status status = map();
    if (status.ok()) {
      return findings_.Ok("sharing", "mapped a buffer into this process");
    }
    findings_.Warn(
        "sharing", status.message(),
        ReasonOf(status) == Reason::kCannotShare
            ? "Mount the socket's whole folder, not the socket "
              "alone. Until then, data goes by gRPC, which is slower."
            : "Make room in host memory, and run this again.");
  }

  void CheckLimits() {
    bool all_roomy = true;
    const auto check = [&](const std::string& what, uint64_t used,
                           uint64_t limit, std::string (*format)(uint64_t),
                           std::string_view fix) {
      if (used < limit - limit / 10) return;
      all_roomy = false;
      const std::string detail =
          absl::StrCat(what, ": ", format(used), " of ", format(limit));
      used >= limit ? findings_.Fault("limits", detail, fix)
                    : findings_.Warn("limits", detail, fix);
    };
    const auto count = [](uint64_t number) { return absl::StrCat(number); };
    for (const DeviceInfo& device : topology_.devices) {
      check("memory on " + device.kernel, device.allocated_bytes,
            device.memory_bytes, FormatSize,
            "Free buffers there (`peercopy ls`), or raise the tenant's "
            "device-memory.");
    }
    check("host memory", info_.host_bytes, info_.host_budget_bytes, FormatSize,
          "Free host buffers, or raise host-memory.");
    const Limits& limits = info_.limits;
    check("buffers", info_.buffer_count, limits.max_buffers, count,
          "Free some (`peercopy ls`), or raise the tenant's buffers.");
    check("pending operations", info_.pending_operations,
          limits.max_pending_operations, count,
          "Start fewer at once, or raise the tenant's operations.");
    check("leases", info_.lease_count, limits.max_leases, count,
          "Find the client that does not close its leases.");
    check("mappings", info_.mapping_count, limits.max_mappings, count,
          "Find the client that does not close its mappings.");
    if (activity_.has_descriptors()) {
      const std::string fix = absl::StrCat(
          "Start peercopyd with `ulimit -Hn` or LimitNOFILE at 65536 or more.",
          kRestartCosts);
      const v1::Activity::Usage& descriptors = activity_.descriptors();
      check("descriptors for allocations", descriptors.used(),
            descriptors.limit(), count, fix);
      // A large model has more tensors than this.
      constexpr uint64_t kFewDescriptors = 2048;
      if (descriptors.limit() < kFewDescriptors) {
        all_roomy = false;
        findings_.Warn("limits",
                       absl::StrFormat("the daemon has descriptors for only %d "
                                       "allocations",
                                       descriptors.limit()),
                       fix);
      }
    }
    if (all_roomy) findings_.Ok("limits", "each is under 90% used");
  }

  const ClientOptions& options_;
  const CallOptions& call_;
  Findings& findings_;
  std::optional<Client> client_;
  // From before the tests, which take some memory themselves.
  ServerInfo info_;
  TopologyInfo topology_;
  v1::Activity activity_;
};

}  // namespace

absl::Status RunDoctor(const ClientOptions& options, const CallOptions& call,
                       Output& output) {
  Findings findings;
  absl::Status examined = Doctor(options, call, findings).Run();
  if (call.stop.stop_requested()) return absl::CancelledError("cancelled");
  findings.Print(output);
  return examined.ok() ? findings.Verdict() : examined;
}

}  // namespace peercopy::cli
