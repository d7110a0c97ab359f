#ifndef PEERCOPY_SERVER_LOCAL_SESSION_H_
#define PEERCOPY_SERVER_LOCAL_SESSION_H_

#include <atomic>
#include <memory>

#include "lib/base/unique_fd.h"
#include "lib/ops/engine.h"
#include "peercopy/local/v1/local.pb.h"
#include "server/lease_closer.h"
#include "server/local/ring_server.h"

namespace peercopy {

// One local client: its socket, its lease and its ring. The listener's thread
// calls it; replies are sent from wherever operations finish.
class LocalSession {
 public:
  // Greets the client. If that fails, tells it why.
  static absl::StatusOr<std::unique_ptr<LocalSession>> Open(Engine& engine,
                                                            UniqueFd socket);
  ~LocalSession();

  int socket() const { return socket_->get(); }
  // Takes one packet. An error means that the session is over.
  absl::Status Receive();

 private:
  LocalSession(Engine& engine, UniqueFd socket)
      : engine_(engine),
        socket_(std::make_shared<const UniqueFd>(std::move(socket))) {}

  absl::Status Greet();
  VerbPtr Map(const local::v1::Request& request) const;
  VerbPtr Lend(const local::v1::Request& request) const;

  Engine& engine_;
  // Pending replies share it, so that its number is not reused under them.
  const std::shared_ptr<const UniqueFd> socket_;
  Caller caller_;
  std::optional<LeaseCloser> closer_;
  std::shared_ptr<RingServer> ring_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_SESSION_H_
