#include "server/server.h"

#include <sys/stat.h>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"
#include "lib/base/endpoint.h"
#include "lib/base/status.h"
#include "lib/wire/transport.h"
#include "server/local/listener.h"
#include "server/service.h"

namespace peercopy {
namespace {

void Configure(grpc::ServerBuilder& builder, const ServerOptions& options) {
  for (const auto& [name, value] : wire::kChannelArguments) {
    builder.AddChannelArgument(name, value);
  }
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             static_cast<int>(4 * kMiB));
  // gRPC's defaults notice a vanished client after two hours, and drop one that
  // pings often.
  const int third = options.client_timeout / std::chrono::milliseconds(3) + 1;
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, third);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2 * third);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", 2 * third);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // Room for the largest batch, and to refuse data that is somewhat too large
  // with our own error.
  builder.SetMaxReceiveMessageSize(32 * kMiB);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(options.message_bytes));
}

}  // namespace

Server::Server(Engine& engine, const ServerOptions& options)
    : engine_(engine),
      options_(options),
      service_(std::make_unique<Service>(engine, options.message_bytes)) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    Engine& engine, const SocketClaim& socket, const ServerOptions& options) {
  auto server = absl::WrapUnique(new Server(engine, options));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  Configure(builder, options);
  builder.RegisterService(server->service_.get());
  std::unique_ptr<grpc::experimental::PassiveListener> handover;
  builder.experimental().AddPassiveListener(grpc::InsecureServerCredentials(),
                                            handover);
  server->grpc_ = builder.BuildAndStart();
  if (server->grpc_ == nullptr) {
    return absl::InternalError("gRPC did not start");
  }
  // The sockets are private from their first moment.
  const absl::Cleanup restore = [mask = umask(0177)] { umask(mask); };
  ASSIGN_OR_RETURN(
      server->local_,
      LocalListener::Start(
          engine, socket.path(),
          [handover = std::shared_ptr(std::move(handover))](UniqueFd client) {
            handover->AcceptConnectedFd(client.release()).IgnoreError();
          }));

  grpc::HealthCheckServiceInterface* health =
      server->grpc_->GetHealthCheckService();
  health->SetServingStatus(v1::PeerCopyService::service_full_name(), true);
  engine.fabric().health().OnFailure([health](const absl::Status& failure) {
    LOG(ERROR) << failure.message();
    health->SetServingStatus(false);
  });
  return server;
}

Server::~Server() {
  if (grpc_ == nullptr) return;
  engine_.fabric().health().OnFailure(nullptr);
  grpc_->GetHealthCheckService()->Shutdown();
  engine_.Drain(options_.grace);
  local_.reset();
  // Leases never end by themselves; this is only for the last replies to leave.
  constexpr std::chrono::milliseconds kFlush(100);
  grpc_->Shutdown(std::chrono::system_clock::now() + kFlush);
  grpc_.reset();
  engine_.Drain(Duration::zero());
}

}  // namespace peercopy
