#ifndef PEERCOPY_SERVER_RPC_GRPC_SERVER_H_
#define PEERCOPY_SERVER_RPC_GRPC_SERVER_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "grpcpp/passive_listener.h"
#include "lib/base/unique_fd.h"

namespace grpc {
class Server;
}  // namespace grpc

namespace peercopy {

class Gate;
class MonitoringService;
class Tenants;

// gRPC for the connections of one entrance. A call cannot tell which listener
// it came by, so each has a server.
class GrpcServer {
 public:
  // How many connections at a time are told of a refusal. More are just closed.
  static constexpr int kMaxRefused = 8;

  // `tenant` is the entrance's. With a `refusal`, that is all it ever says.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      Tenants& tenants, const std::string& tenant,
      const absl::Status& refusal = {});
  ~GrpcServer();

  void Serve(UniqueFd client);
  // For the health protocol.
  void SetServing(bool serving);
  void Shutdown(std::chrono::system_clock::time_point deadline);

 private:
  GrpcServer();

  std::unique_ptr<Gate> gate_;
  std::unique_ptr<MonitoringService> monitoring_;
  std::unique_ptr<grpc::experimental::PassiveListener> listener_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_GRPC_SERVER_H_
