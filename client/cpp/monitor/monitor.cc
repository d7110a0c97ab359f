#include "client/cpp/monitor/monitor.h"

#include <memory>
#include <utility>

#include "client/cpp/line.h"
#include "lib/base/status.h"
#include "lib/wire/tls.h"
#include "peercopy/v1/monitoring.grpc.pb.h"

namespace peercopy {

namespace {

using MonitoringStub = v1::MonitoringService::Stub;

template <typename Request, typename Response>
absl::StatusOr<Response> Ask(
    Line& line,
    grpc::Status (MonitoringStub::*method)(grpc::ClientContext*, const Request&,
                                           Response*),
    const CallOptions& options) {
  RETURN_IF_ERROR(line.AwaitOpen(options));
  Call call(line, options);
  Response response;
  const grpc::Status status =
      (MonitoringStub(line.channel()).*method)(call.context(), {}, &response);
  RETURN_IF_ERROR(call.Outcome(status, /*repeatable=*/true));
  return response;
}

}  // namespace

Monitor::Monitor(const Client& client)
    : options_(client.options()),
      line_(std::make_unique<Line>(options_,
                                   wire::ChannelCredentials(options_.tls))) {}

Monitor::~Monitor() = default;

absl::StatusOr<v1::Activity> Monitor::GetActivity(const CallOptions& options) {
  ASSIGN_OR_RETURN(auto response,
                   Ask(*line_, &MonitoringStub::GetActivity, options));
  return std::move(*response.mutable_activity());
}

absl::StatusOr<v1::CheckPeersResponse> Monitor::CheckPeers(
    const CallOptions& options) {
  return Ask(*line_, &MonitoringStub::CheckPeers, options);
}

}  // namespace peercopy
