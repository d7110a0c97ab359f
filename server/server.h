#ifndef PEERCOPY_SERVER_SERVER_H_
#define PEERCOPY_SERVER_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "lib/ops/engine.h"
#include "server/settings.h"
#include "server/socket_claim.h"

namespace grpc {
class Server;
}

namespace peercopy {

class LocalListener;
class Service;

// Serves an engine through gRPC and the local channel, on Unix sockets that
// only this user can open.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      Engine& engine, const SocketClaim& socket, const ServerOptions& options);
  // Drains the engine and ends every call, open streams included.
  ~Server();

 private:
  Server(Engine& engine, const ServerOptions& options);

  Engine& engine_;
  const ServerOptions options_;
  std::unique_ptr<Service> service_;
  std::unique_ptr<LocalListener> local_;
  std::unique_ptr<grpc::Server> grpc_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_SERVER_H_
