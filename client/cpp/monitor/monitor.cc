#include "client/cpp/monitor/monitor.h"

#include <memory>
#include <utility>

#include "client/cpp/line.h"
#include "lib/base/status.h"
#include "lib/wire/tls.h"
#include "peercopy/v1/monitoring.grpc.pb.h"

namespace peercopy {

Monitor::Monitor(const Client& client)
    : options_(client.options()),
      line_(std::make_unique<Line>(options_,
                                   wire::ChannelCredentials(options_.tls))) {}

Monitor::~Monitor() = default;

absl::StatusOr<v1::Activity> Monitor::GetActivity(const CallOptions& options) {
  RETURN_IF_ERROR(line_->AwaitOpen(options));
  Call call(*line_, options);
  v1::GetActivityResponse response;
  const grpc::Status status = v1::MonitoringService::Stub(line_->channel())
                                  .GetActivity(call.context(), {}, &response);
  RETURN_IF_ERROR(call.Outcome(status, /*repeatable=*/true));
  return std::move(*response.mutable_activity());
}

}  // namespace peercopy
