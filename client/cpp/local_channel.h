#ifndef PEERCOPY_CLIENT_CPP_LOCAL_CHANNEL_H_
#define PEERCOPY_CLIENT_CPP_LOCAL_CHANNEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/local_link.h"
#include "client/cpp/ring_client.h"
#include "lib/base/unique_fd.h"
#include "peercopy/local/v1/local.pb.h"
#include "peercopy/options.h"

namespace peercopy {

// A connection to the daemon's local socket, with its ring and its lease.
// Thread safe.
class LocalChannel {
 public:
  using Reply = LocalLink::Reply;

  static absl::StatusOr<std::shared_ptr<LocalChannel>> Open(
      const ClientOptions& client, const CallOptions& options);
  // Lets the copies in flight finish first.
  ~LocalChannel();

  uint64_t lease_id() const { return link_->lease_id(); }
  const std::string& endpoint() const { return link_->client().endpoint; }
  const std::string& tenant() const { return link_->client().tenant; }
  RingClient& ring() const { return link_->ring(); }

  // As in LocalLink, but an error in the response is the call's.
  absl::StatusOr<Reply> Call(const local::v1::Request& request,
                             const CallOptions& options,
                             std::shared_ptr<void> keep_alive = nullptr) const;

  // Ends a mapping or a lease, or frees a buffer, of this lease, after what was
  // submitted.
  TicketPtr Release(uint64_t id,
                    std::shared_ptr<void> keep_alive = nullptr) const {
    return link_->Release(id, std::move(keep_alive));
  }

 private:
  explicit LocalChannel(std::shared_ptr<LocalLink> link);

  // The threads share it, because either may drop the last handle to this.
  const std::shared_ptr<LocalLink> link_;
  std::thread receiver_;
  std::thread tender_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_LOCAL_CHANNEL_H_
