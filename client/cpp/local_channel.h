#ifndef PEERCOPY_CLIENT_CPP_LOCAL_CHANNEL_H_
#define PEERCOPY_CLIENT_CPP_LOCAL_CHANNEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/ring_client.h"
#include "lib/base/unique_fd.h"
#include "peercopy/local/v1/local.pb.h"
#include "peercopy/options.h"

namespace peercopy {

// A connection to the daemon's local socket, with its ring and its lease.
// Thread safe.
class LocalChannel {
 public:
  struct Reply {
    local::v1::Response response;
    std::vector<UniqueFd> descriptors;
  };

  // `path` is the gRPC socket's.
  static absl::StatusOr<std::shared_ptr<LocalChannel>> Open(
      const std::string& path, const CallOptions& options);
  // Lets the copies in flight finish first.
  ~LocalChannel();

  uint64_t lease_id() const { return lease_id_; }
  const std::string& path() const;
  RingClient& ring() const;

  // If the call ends before the reply comes, what the daemon grants is
  // released, and `keep_alive` is kept until then.
  absl::StatusOr<Reply> Call(local::v1::Request request,
                             const CallOptions& options,
                             std::shared_ptr<void> keep_alive = nullptr) const;

  // Ends a mapping or frees a buffer of this lease, after what was submitted.
  TicketPtr Release(uint64_t id,
                    std::shared_ptr<void> keep_alive = nullptr) const;

 private:
  class Shared;

  LocalChannel(std::shared_ptr<Shared> shared, uint64_t lease_id);

  // The threads share it, because either may drop the last handle to this.
  const std::shared_ptr<Shared> shared_;
  const uint64_t lease_id_;
  std::thread receiver_;
  std::thread tender_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_LOCAL_CHANNEL_H_
