#include "server/rpc/grpc_server.h"

#include "absl/memory/memory.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "lib/wire/tls.h"
#include "server/rpc/gate.h"
#include "server/rpc/monitoring_service.h"

namespace peercopy {
namespace {

void Configure(grpc::ServerBuilder& builder, const ServerOptions& options) {
  for (const auto& [name, value] : wire::kChannelArguments) {
    builder.AddChannelArgument(name, value);
  }
  // gRPC's defaults notice a vanished client after two hours, and drop one that
  // pings often.
  const int third = options.client_timeout / std::chrono::milliseconds(3) + 1;
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, third);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2 * third);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", 2 * third);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 3 * third);
  // Room for the largest batch, and to refuse data that is somewhat too large
  // with our own error.
  builder.SetMaxReceiveMessageSize(32 * kMiB);
  // Only reflection has threads of its own.
  constexpr int kMaxThreads = 16;
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .Resize(options.tenant_message_bytes())
                               .SetMaxThreads(kMaxThreads));
}

}  // namespace

GrpcServer::GrpcServer() = default;
GrpcServer::~GrpcServer() = default;

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    Tenants& tenants, const std::string& tenant, const absl::Status& refusal) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto made = absl::WrapUnique(new GrpcServer);
  made->gate_ = std::make_unique<Gate>(tenants, tenant, refusal);
  made->monitoring_ =
      std::make_unique<MonitoringService>(*made->gate_, tenants);
  grpc::ServerBuilder builder;
  Configure(builder, tenants.options());
  if (!refusal.ok()) {
    builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                               kMaxRefused);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 500);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, 500);
  }
  builder.RegisterService(made->gate_.get());
  builder.RegisterService(made->monitoring_.get());
  builder.SetContextAllocator(Gate::NewContextAllocator());
  builder.experimental().AddPassiveListener(
      wire::ServerCredentials(tenant.empty() ? tenants.options().tls
                                             : TlsFiles()),
      made->listener_);
  made->server_ = builder.BuildAndStart();
  if (made->server_ == nullptr) {
    return absl::InternalError("gRPC did not start");
  }
  return made;
}

void GrpcServer::Serve(UniqueFd client) {
  listener_->AcceptConnectedFd(client.release()).IgnoreError();
}

void GrpcServer::SetServing(bool serving) {
  for (const char* service : {"", v1::PeerCopyService::service_full_name()}) {
    server_->GetHealthCheckService()->SetServingStatus(service, serving);
  }
}

void GrpcServer::Shutdown(std::chrono::system_clock::time_point deadline) {
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(deadline);
}

}  // namespace peercopy
