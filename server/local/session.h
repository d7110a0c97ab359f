#ifndef PEERCOPY_SERVER_LOCAL_SESSION_H_
#define PEERCOPY_SERVER_LOCAL_SESSION_H_

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "peercopy/local/v1/local.pb.h"
#include "server/lease_closer.h"
#include "server/local/ring_server.h"
#include "server/tenants.h"

namespace peercopy {

// One local client: its socket, its lease and its ring. The door's thread calls
// it; replies are sent from wherever operations finish.
class LocalSession {
 public:
  // `tenant` is the entrance's. With a `refusal`, that is its answer to the
  // first packet, unless that resumes a lease.
  LocalSession(Tenants& tenants, std::string_view tenant, UniqueFd socket,
               absl::Status refusal);
  ~LocalSession();

  // Takes one packet. An error means that the session is over.
  absl::Status Receive();
  // Returns once nothing more will be taken from the ring.
  void TakeNoMore();

  // Whether it has a refusal, and has yet to show that it resumes a lease.
  bool on_trial() const { return !refusal_.ok() && ring_ == nullptr; }
  Instant accepted() const { return accepted_; }

 private:
  class Replier;

  absl::Status Open(const local::v1::Open& open,
                    std::vector<UniqueFd> descriptors);
  absl::StatusOr<VerbPtr> MakeVerb(const local::v1::Request& request,
                                   const Replier& reply) const;

  Tenants& tenants_;
  const std::string_view entrance_;
  const absl::Status refusal_;
  const Instant accepted_ = Clock().Now();
  // Pending replies share it, so that its number is not reused under them.
  const SocketPtr socket_;

  // These are set by the first packet.
  Tenant* tenant_ = nullptr;
  Id lease_ = 0;
  std::optional<LeaseCloser> closer_;
  std::shared_ptr<RingServer> ring_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_SESSION_H_
