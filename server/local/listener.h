#ifndef PEERCOPY_SERVER_LOCAL_LISTENER_H_
#define PEERCOPY_SERVER_LOCAL_LISTENER_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "lib/base/unique_fd.h"
#include "lib/ops/engine.h"

namespace peercopy {

class LocalSession;

// Accepts the clients of both sockets and reads the local channel's packets, on
// one thread.
class LocalListener {
 public:
  using ServeGrpc = std::function<void(UniqueFd client)>;

  // The sockets' mode follows the umask. The caller has claimed `path`, which
  // is the gRPC socket's.
  static absl::StatusOr<std::unique_ptr<LocalListener>> Start(
      Engine& engine, const std::string& path, ServeGrpc serve_grpc);
  // Ends every session.
  ~LocalListener();

 private:
  LocalListener(Engine& engine, std::string path, ServeGrpc serve_grpc);
  absl::StatusOr<UniqueFd> Listen(const std::string& path, int type);

  absl::Status Watch(int fd);
  void Run();
  void AcceptLocal();
  void AcceptGrpc();

  Engine& engine_;
  const std::string path_;
  const ServeGrpc serve_grpc_;
  UniqueFd local_socket_;
  UniqueFd grpc_socket_;
  const UniqueFd watched_;
  const UniqueFd stop_;
  absl::flat_hash_map<int, std::unique_ptr<LocalSession>> sessions_;
  std::thread thread_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_LISTENER_H_
