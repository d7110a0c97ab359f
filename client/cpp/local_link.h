#ifndef PEERCOPY_CLIENT_CPP_LOCAL_LINK_H_
#define PEERCOPY_CLIENT_CPP_LOCAL_LINK_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/ring_client.h"
#include "peercopy/local/v1/local.pb.h"

namespace peercopy {

// The local socket and its ring, carried over from each of the daemon's workers
// to the next. Thread safe.
class LocalLink {
 public:
  struct Reply {
    local::v1::Response response;
    std::vector<UniqueFd> descriptors;
  };

  static absl::StatusOr<std::shared_ptr<LocalLink>> Open(
      const ClientOptions& client, const CallOptions& options);

  uint64_t lease_id() const { return lease_id_; }
  const ClientOptions& client() const { return client_; }
  RingClient& ring() { return ring_; }

  // If the call ends before the reply comes, what the daemon grants is
  // released, and `keep_alive` is kept until then.
  absl::StatusOr<Reply> Call(const local::v1::Request& request,
                             const CallOptions& options,
                             std::shared_ptr<void> keep_alive)
      ABSL_LOCKS_EXCLUDED(mutex_);
  TicketPtr Release(uint64_t id, std::shared_ptr<void> keep_alive);

  // Takes replies and reconnects, until the daemon has gone or Close(). It
  // needs a thread of its own.
  void Receive() ABSL_LOCKS_EXCLUDED(mutex_);
  void Close() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Pending {
    local::v1::Request request;
    std::optional<absl::StatusOr<Reply>> reply;
    // Set once its caller has left.
    bool abandoned = false;
    std::shared_ptr<void> keep_alive;
  };

  LocalLink(ClientOptions client, UniqueFd socket, SharedMemory memory);

  // Sends `open`, takes the answer and starts the ring.
  absl::Status Greet(local::v1::Open open,
                     absl::FunctionRef<absl::Status()> await_answer);
  void Send(const Pending& pending) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deliver(Reply reply) ABSL_LOCKS_EXCLUDED(mutex_);
  // False if there is nothing to come back to.
  bool Reconnect() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status ReplaceSocket() ABSL_LOCKS_EXCLUDED(mutex_);
  void FailCalls(const absl::Status& why) ABSL_LOCKS_EXCLUDED(mutex_);

  const ClientOptions client_;
  // Its number stays the same from one connection to the next.
  const UniqueFd socket_;
  const ClosedInChild closed_in_child_{socket_.get()};
  RingClient ring_;
  std::atomic<uint64_t> lease_id_ = 0;

  Mutex mutex_;
  CondVar changed_;
  uint64_t last_tag_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Pending> pending_ ABSL_GUARDED_BY(mutex_);
  bool connected_ ABSL_GUARDED_BY(mutex_) = true;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_LOCAL_LINK_H_
