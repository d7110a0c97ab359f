#include "client/cpp/patient_client.h"

#include "client/cpp/connection.h"
#include "lib/base/status.h"

namespace peercopy {

absl::StatusOr<PatientClient> PatientClient::Connect(
    const ClientOptions& options, const CallOptions& call) {
  // Connecting probes too, but cannot be cancelled.
  RETURN_IF_ERROR(ProbeDaemon(options.endpoint, call));
  ASSIGN_OR_RETURN(Client client, Client::Connect(options));
  client.connection_->MakePatient();
  return PatientClient(std::move(client));
}

absl::Status PatientClient::Reach(const CallOptions& call) const {
  return client_.connection_->line().AwaitOpen(call);
}

absl::StatusOr<bool> PatientClient::CloseLease(uint64_t lease,
                                               const CallOptions& call) const {
  v1::CloseLeaseRequest request;
  request.set_lease_id(lease);
  const absl::Status closed =
      client_.connection_->Unary(&Stub::AsyncCloseLease, request, call)
          .status();
  if (ReasonOf(closed) == Reason::kLeaseNotFound) return false;
  RETURN_IF_ERROR(closed);
  return true;
}

}  // namespace peercopy
