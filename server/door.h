#ifndef PEERCOPY_SERVER_DOOR_H_
#define PEERCOPY_SERVER_DOOR_H_

#include <chrono>
#include <memory>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/local/session.h"
#include "server/rpc/grpc_server.h"
#include "server/tenants.h"

namespace peercopy {

// Accepts the clients of one entrance and reads their local packets, on a
// thread of its own, so that no tenant waits for another's.
class Door {
 public:
  static absl::StatusOr<std::unique_ptr<Door>> Create(Entrance entrance,
                                                      Tenants& tenants);
  ~Door() { StopThread(); }

  // Accepts clients from now on. Local ones wait until it has been `serving`.
  void Open(bool serving);
  // Leaves new clients at the sockets, and new requests in the rings.
  void TakeNoMore();
  // Ends every session, and every call that is still open at `deadline`.
  void Close(std::chrono::system_clock::time_point deadline);

 private:
  Door(Entrance entrance, Tenants& tenants);

  absl::Status Watch(int fd);
  void Run();
  void StopThread();
  void AcceptLocal();
  void AcceptGrpc();
  bool HasRoomForGrpc();
  absl::Status TooManyConnections() const;

  const Entrance entrance_;
  Tenants& tenants_;
  const UniqueFd watched_;
  const UniqueFd stop_;
  std::unique_ptr<GrpcServer> grpc_;

  // The thread uses these. The first tells clients past the limit that they
  // are.
  std::unique_ptr<GrpcServer> overflow_;
  // The inodes of the descriptors that gRPC was given, which does not say when
  // it closes one.
  absl::flat_hash_map<int, ino_t> grpc_connections_;
  absl::flat_hash_map<int, std::unique_ptr<LocalSession>> sessions_;
  std::thread thread_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_DOOR_H_
