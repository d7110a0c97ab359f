#include "client/cpp/connection.h"

#include <algorithm>
#include <utility>

#include "client/cpp/batch_store.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/windows.h"
#include "grpcpp/create_channel.h"
#include "lib/base/endpoint.h"
#include "lib/base/host_limits.h"
#include "lib/base/names.h"
#include "lib/wire/transport.h"

namespace peercopy {
namespace {

constexpr int kMaxThreads = 64;

std::unique_ptr<Stub> NewStub(const std::string& path) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : wire::kChannelArguments) {
    arguments.SetInt(name, value);
  }
  // Lets the daemon send on while this end copies a message out.
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16 * kMiB);
  // Channels with equal arguments would otherwise share one socket.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Retries would keep a copy of what each stream sends.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A restarted daemon is found again at once.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 100);
  return v1::PeerCopyService::NewStub(grpc::CreateCustomChannel(
      GrpcAddress(path), grpc::InsecureChannelCredentials(), arguments));
}

}  // namespace

Call::Call(const Connection& connection, const CallOptions& options)
    : connection_(connection),
      on_stop_(options.stop, [this] { context_.TryCancel(); }) {
  if (options.deadline) context_.set_deadline(*options.deadline);
}

absl::Status Call::Outcome(const grpc::Status& status) const {
  absl::Status outcome = wire::FromGrpc(status, context_);
  if (outcome.ok() || ReasonOf(outcome) != Reason::kNone) return outcome;
  if (absl::IsUnavailable(outcome)) {
    return Error(Reason::kUnreachable, "lost the daemon at unix:%s: %s",
                 connection_.path(), outcome.message());
  }
  if (absl::IsCancelled(outcome)) return absl::CancelledError("cancelled");
  return outcome;
}

void Call::Await(grpc::CompletionQueue& queue, const CallOptions& options) {
  void* tag = nullptr;
  bool ok = false;
  if (options.interrupted) {
    const absl::Status waited =
        WaitInSlices({.interrupted = options.interrupted}, [&](Duration slice) {
          return queue.AsyncNext(&tag, &ok,
                                 std::chrono::system_clock::now() + slice) ==
                 grpc::CompletionQueue::GOT_EVENT;
        });
    if (waited.ok()) return;
    context_.TryCancel();
  }
  queue.Next(&tag, &ok);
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
  ASSIGN_OR_RETURN(std::string path, SocketPath(options.endpoint));
  // gRPC connects only at the first call, and buries the cause of a failure.
  if (const absl::Status probe = ConnectToSocket(path).status(); !probe.ok()) {
    return Error(Reason::kUnreachable, "cannot reach peercopyd at %s",
                 probe.message());
  }
  return LeakedInChild(new Connection(std::move(path), options));
}

Connection::Connection(std::string path, const ClientOptions& options)
    : path_(std::move(path)),
      options_(options),
      cores_(UsableCores()),
      stub_(NewStub(path_)),
      windows_(std::make_unique<WindowPool>()),
      batches_(std::make_unique<BatchStore>()),
      bulk_stubs_(kMaxThreads) {}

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
  {
    MutexLock lock(mutex_);
    if (local_ != nullptr && !local_->ring().closed()) return local_;
  }
  ASSIGN_OR_RETURN(std::shared_ptr<LocalChannel> opened,
                   LocalChannel::Open(path_, options));
  MutexLock lock(mutex_);
  // Another thread may have opened one meanwhile.
  if (local_ == nullptr || local_->ring().closed()) local_.swap(opened);
  return local_;
}

absl::StatusOr<std::shared_ptr<LocalChannel>> Connection::RequireLocal(
    const CallOptions& options) {
  absl::StatusOr<std::shared_ptr<LocalChannel>> channel = Local(options);
  if (channel.ok() || absl::IsCancelled(channel.status())) return channel;
  RETURN_IF_ERROR(CheckCall(options));
  return Error(
      ConnectToSocket(path_).ok() ? Reason::kCannotShare : Reason::kUnreachable,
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

Stub& Connection::bulk_stub(int index) {
  MutexLock lock(mutex_);
  std::unique_ptr<Stub>& stub = bulk_stubs_[index];
  if (stub == nullptr) stub = NewStub(path_);
  return *stub;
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
  return ref.id != 0 ? absl::OkStatus() : CheckName(ref.name);
}

}  // namespace peercopy
