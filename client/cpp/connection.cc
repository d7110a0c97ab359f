#include "client/cpp/connection.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/batch_store.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/windows.h"
#include "lib/base/endpoint.h"
#include "lib/base/host_limits.h"
#include "lib/base/names.h"
#include "lib/wire/tls.h"
#include "lib/wire/transport.h"

namespace peercopy {
namespace {

constexpr int kMaxThreads = 64;

}  // namespace

absl::Status Repeatable(const absl::Status& status) {
  return ReasonOf(status) == Reason::kOutcomeUnknown
             ? MakeError(Reason::kRecovering, status.message())
             : status;
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(
    const ClientOptions& options) {
  WatchForForks();
  RETURN_IF_ERROR(CheckNotForked());
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return Error(Reason::kInvalidRequest,
                 "%d threads were asked for and the limit is %d",
                 options.threads, kMaxThreads);
  }
  ASSIGN_OR_RETURN(ClientOptions resolved, ResolveOptions(options));
  // gRPC connects only at the first call, and buries the cause of a failure.
  RETURN_IF_ERROR(ProbeDaemon(resolved.endpoint));
  return LeakedInChild(new Connection(std::move(resolved)));
}

Connection::Connection(ClientOptions options)
    : options_(std::move(options)),
      cores_(UsableCores()),
      credentials_(wire::ChannelCredentials(options_.tls)),
      line_(options_, credentials_),
      windows_(std::make_unique<WindowPool>()),
      batches_(std::make_unique<BatchStore>()),
      bulk_lines_(kMaxThreads) {}

Connection::~Connection() = default;

int Connection::threads(bool through_windows) const {
  if (options_.threads > 0) return options_.threads;
  // Twelve fill windows as fast as the link empties them. The daemon needs
  // cores as well, and more of them for gRPC.
  return through_windows ? std::clamp(cores_ * 3 / 4, 1, 12)
                         : std::min(cores_, 8);
}

absl::StatusOr<std::shared_ptr<LocalChannel>> Connection::Local(
    const CallOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  if (!options_.shared_memory) {
    return absl::FailedPreconditionError(
        "the client switched shared memory off");
  }
  if (IsOnNetwork(options_.endpoint)) {
    return absl::FailedPreconditionError(
        "the daemon is reached over the network");
  }
  {
    MutexLock lock(mutex_);
    if (local_ != nullptr && !local_->ring().closed()) return local_;
  }
  ASSIGN_OR_RETURN(std::shared_ptr<LocalChannel> opened, Persist(options, [&] {
                     return LocalChannel::Open(options_, options);
                   }));
  MutexLock lock(mutex_);
  // Another thread may have opened one meanwhile.
  if (local_ == nullptr || local_->ring().closed()) local_.swap(opened);
  return local_;
}

absl::StatusOr<std::shared_ptr<LocalChannel>> Connection::RequireLocal(
    const CallOptions& options) {
  absl::StatusOr<std::shared_ptr<LocalChannel>> channel = Local(options);
  if (channel.ok() || absl::IsCancelled(channel.status()) ||
      ReasonOf(channel.status()) != Reason::kNone) {
    return channel;
  }
  RETURN_IF_ERROR(CheckCall(options));
  RETURN_IF_ERROR(ProbeDaemon(options_.endpoint));
  return Error(
      Reason::kCannotShare,
      "sharing memory needs the daemon's local channel, which is in the "
      "socket's folder: %s",
      channel.status().message());
}

std::shared_ptr<LocalChannel> Connection::OpenedChannel() {
  MutexLock lock(mutex_);
  return local_;
}

absl::Status Connection::AwaitRing(const CallOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  const std::shared_ptr<LocalChannel> channel = OpenedChannel();
  return channel == nullptr ? absl::OkStatus()
                            : channel->ring().AwaitIdle(options);
}

absl::Status Connection::CatchUp(const CallOptions& options) {
  const std::shared_ptr<LocalChannel> channel = OpenedChannel();
  if (channel == nullptr || !channel->ring().busy()) return absl::OkStatus();
  return channel->ring().Await(
      *channel->ring().Submit(wire::RingKind::kBarrier, {}), options);
}

absl::StatusOr<CopyResult> Connection::RunInRing(
    const LocalChannel& channel, wire::RingKind kind, const CopySpec& spec,
    const CallOptions& options, const std::shared_ptr<void>& keep_alive) {
  RingClient& ring = channel.ring();
  return Persist(options, [&] {
    return ring.Finish(*ring.Submit(kind, spec), options, keep_alive);
  });
}

absl::StatusOr<LocalChannel::Reply> Connection::Ask(
    const LocalChannel& channel, const local::v1::Request& request,
    const CallOptions& options, const std::shared_ptr<void>& keep_alive) {
  // A loan depends on nothing earlier, and must not wait for the caller's
  // streams.
  if (!request.has_lend()) RETURN_IF_ERROR(CatchUp(options));
  return Persist(options,
                 [&] { return channel.Call(request, options, keep_alive); });
}

bool Connection::WaitsOut(const absl::Status& failure) const {
  const Reason reason = ReasonOf(failure);
  return reason == Reason::kRecovering ||
         (patient_ &&
          (reason == Reason::kUnreachable || reason == Reason::kShuttingDown));
}

absl::Status Connection::AwaitService(absl::Status why,
                                      const CallOptions& options) {
  const Instant give_up = Clock().Now() + kPatience;
  const absl::Status waited = WaitInSlices(options, [&](Duration /*slice*/) {
    const bool gone = ReasonOf(why) == Reason::kUnreachable;
    std::this_thread::sleep_for(gone ? 10 * kRetryPause : kRetryPause);
    const auto answer =
        Once(&Stub::AsyncGetServerInfo, {}, options, /*repeatable=*/true);
    if (absl::IsDeadlineExceeded(answer.status())) return false;
    if (!answer.ok() || answer->info().failure().empty()) {
      why = answer.status();
    } else {
      why = MakeError(Reason::kRecovering, answer->info().failure());
    }
    return !WaitsOut(why) || (!patient_ && Clock().Now() >= give_up);
  });
  return waited.ok() ? why
                     : Reword(waited, absl::StrCat(waited.message(), ": ",
                                                   why.message()));
}

Line& Connection::bulk_line(int index) {
  MutexLock lock(mutex_);
  std::unique_ptr<Line>& line = bulk_lines_[index];
  if (line == nullptr) line = std::make_unique<Line>(options_, credentials_);
  return *line;
}

absl::StatusOr<std::vector<std::string>> Connection::DeviceUuids(
    const CallOptions& options) {
  {
    MutexLock lock(mutex_);
    if (!device_uuids_.empty()) return device_uuids_;
  }
  ASSIGN_OR_RETURN(const auto topology,
                   Unary(&Stub::AsyncGetTopology, {}, options));
  MutexLock lock(mutex_);
  device_uuids_.clear();
  for (const v1::Device& device : topology.devices()) {
    device_uuids_.push_back(device.uuid());
  }
  return device_uuids_;
}

absl::Status CheckRef(const BufferRef& ref) {
  if (ref.side && *ref.side != Location::kHost &&
      *ref.side != Location::kDevice) {
    return Error(Reason::kInvalidRequest, "%d is not a location",
                 static_cast<int>(*ref.side));
  }
  return ref.id != 0 ? absl::OkStatus() : CheckName(ref.name);
}

}  // namespace peercopy
