#include "client/cpp/connection.h"

#include <algorithm>
#include <utility>

#include "grpcpp/create_channel.h"
#include "lib/base/endpoint.h"
#include "lib/base/host_limits.h"
#include "lib/base/names.h"
#include "lib/wire/transport.h"

namespace peercopy {
namespace {

std::unique_ptr<Stub> NewStub(const std::string& path) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : wire::kChannelArguments) {
    arguments.SetInt(name, value);
  }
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

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(
    const ClientOptions& options) {
  constexpr int kMaxStreams = 64;
  if (options.streams < 0 || options.streams > kMaxStreams) {
    return Error(Reason::kInvalidRequest,
                 "%d streams were asked for and the limit is %d",
                 options.streams, kMaxStreams);
  }
  ASSIGN_OR_RETURN(std::string path, SocketPath(options.endpoint));
  // gRPC connects only at the first call, and buries the cause of a failure.
  if (const absl::Status probe = ConnectToSocket(path).status(); !probe.ok()) {
    return Error(Reason::kUnreachable, "cannot reach peercopyd at %s",
                 probe.message());
  }
  return std::make_shared<Connection>(
      std::move(path),
      options.streams > 0 ? options.streams : std::min(UsableCores(), 8));
}

Connection::Connection(std::string path, int streams)
    : path_(std::move(path)),
      streams_(streams),
      stub_(NewStub(path_)),
      bulk_stubs_(streams) {}

Stub& Connection::bulk_stub(int stream) {
  MutexLock lock(mutex_);
  std::unique_ptr<Stub>& stub = bulk_stubs_[stream];
  if (stub == nullptr) stub = NewStub(path_);
  return *stub;
}

absl::StatusOr<std::vector<std::string>> Connection::DeviceUuids(
    const CallOptions& options) {
  {
    MutexLock lock(mutex_);
    if (!device_uuids_.empty()) return device_uuids_;
  }
  ASSIGN_OR_RETURN(const auto topology, Unary(&Stub::GetTopology, {}, options));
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
