#ifndef PEERCOPY_SERVER_SERVER_H_
#define PEERCOPY_SERVER_SERVER_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/options.h"

namespace peercopy {

class Door;
class Engine;
class Tenants;

// Serves the tenants' engines through gRPC and the local channel. One thread
// calls it.
class Server {
 public:
  // Clients wait at the sockets until one of the next two is called.
  static absl::StatusOr<std::unique_ptr<Server>> Create(
      std::vector<Entrance> entrances, const ServerOptions& options);
  ~Server();

  // The engines must outlive this.
  void Open(absl::Span<Engine* const> engines);
  void ReportFailure(std::string_view why);

  // These drain the engines and end every call. The second leaves to a
  // successor all that has not begun.
  void Stop();
  void HandOver();

  const Tenants& tenants() const { return *tenants_; }

 private:
  explicit Server(const ServerOptions& options);
  void Drain(const absl::Status& why);
  void CloseDoors();

  const ServerOptions options_;
  const std::unique_ptr<Tenants> tenants_;
  std::vector<std::unique_ptr<Door>> doors_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_SERVER_H_
