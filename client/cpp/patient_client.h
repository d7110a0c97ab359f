#ifndef PEERCOPY_CLIENT_CPP_PATIENT_CLIENT_H_
#define PEERCOPY_CLIENT_CPP_PATIENT_CLIENT_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peercopy/client.h"

namespace peercopy {

// A client for a link that may break. Its calls wait for the daemon until their
// options end them. Its leases outlast their connection, and so need closing.
class PatientClient {
 public:
  // These two do not wait for a daemon that cannot be reached.
  static absl::StatusOr<PatientClient> Connect(const ClientOptions& options,
                                               const CallOptions& call);
  absl::Status Reach(const CallOptions& call) const;

  // Gives whether it was still open.
  absl::StatusOr<bool> CloseLease(uint64_t lease,
                                  const CallOptions& call) const;

  const Client& client() const { return client_; }

 private:
  explicit PatientClient(Client client) : client_(std::move(client)) {}

  Client client_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_PATIENT_CLIENT_H_
