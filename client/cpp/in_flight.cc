#include "client/cpp/in_flight.h"

#include <utility>

#include "client/cpp/fork_guard.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "peercopy/handles.h"

namespace peercopy {
namespace {

class RingCopy final : public CopyInFlight {
 public:
  RingCopy(std::shared_ptr<LocalChannel> channel, TicketPtr ticket)
      : channel_(std::move(channel)), ticket_(std::move(ticket)) {}

  bool Done() override {
    if (Forked()) return true;
    channel_->ring().Collect();
    return ticket_->done();
  }
  absl::StatusOr<CopyResult> Wait(const CallOptions& options) override {
    RETURN_IF_ERROR(channel_->ring().Await(*ticket_, options));
    return ticket_->outcome();
  }
  absl::StatusOr<CopyResult> Cancel(const CallOptions& options) override {
    RETURN_IF_ERROR(CheckNotForked());
    channel_->ring().Cancel(*ticket_);
    return Wait(options);
  }

 private:
  const std::shared_ptr<LocalChannel> channel_;
  const TicketPtr ticket_;
};

class GrpcCopy final : public CopyInFlight {
 public:
  GrpcCopy(std::shared_ptr<Connection> connection, uint64_t id,
           std::shared_ptr<void> keep_alive)
      : connection_(std::move(connection)),
        id_(id),
        keep_alive_(std::move(keep_alive)) {}

  bool Done() override {
    const auto response = connection_->Unary(
        &Stub::AsyncGetOperation, About<v1::GetOperationRequest>(), {});
    return !response.ok() || response->operation().done();
  }

  absl::StatusOr<CopyResult> Wait(const CallOptions& options) override {
    if (!options.progress) {
      ASSIGN_OR_RETURN(
          const auto response,
          connection_->Unary(&Stub::AsyncWaitOperation,
                             About<v1::WaitOperationRequest>(), options));
      return OutcomeOf(response.operation());
    }
    RETURN_IF_ERROR(connection_->line().AwaitOpen(options));
    Call call(connection_->line(), options);
    const auto reports = connection_->line().stub().WatchOperation(
        call.context(), About<v1::WatchOperationRequest>());
    v1::Operation latest;
    for (v1::WatchOperationResponse report; reports->Read(&report);) {
      latest = report.operation();
      options.progress(latest.bytes_done(), latest.bytes_total());
      if (options.interrupted && options.interrupted()) {
        call.Cancel();
      }
    }
    const absl::Status watched =
        call.Outcome(reports->Finish(), /*repeatable=*/true);
    // The next worker says what is known of it.
    if (ReasonOf(watched) == Reason::kRecovering) {
      return Wait(ForSteps(options));
    }
    RETURN_IF_ERROR(watched);
    return OutcomeOf(latest);
  }

  absl::StatusOr<CopyResult> Cancel(const CallOptions& options) override {
    ASSIGN_OR_RETURN(
        const auto response,
        connection_->Unary(&Stub::AsyncCancelOperation,
                           About<v1::CancelOperationRequest>(), options));
    return OutcomeOf(response.operation());
  }

 private:
  template <typename Request>
  Request About() const {
    Request request;
    request.set_id(id_);
    return request;
  }

  static absl::StatusOr<CopyResult> OutcomeOf(const v1::Operation& operation) {
    if (operation.has_error()) return wire::FromProto(operation.error());
    return wire::FromProto(operation.result());
  }

  const std::shared_ptr<Connection> connection_;
  const uint64_t id_;
  const std::shared_ptr<void> keep_alive_;
};

}  // namespace

std::shared_ptr<CopyInFlight> CopyInFlight::InRing(
    std::shared_ptr<LocalChannel> channel, TicketPtr ticket) {
  return std::make_shared<RingCopy>(std::move(channel), std::move(ticket));
}

std::shared_ptr<CopyInFlight> CopyInFlight::OverGrpc(
    std::shared_ptr<Connection> connection, uint64_t operation,
    std::shared_ptr<void> keep_alive) {
  return std::make_shared<GrpcCopy>(std::move(connection), operation,
                                    std::move(keep_alive));
}

bool PendingCopy::done() const { return copy_->Done(); }

absl::StatusOr<CopyResult> PendingCopy::Wait(const CallOptions& options) const {
  return copy_->Wait(options);
}

absl::StatusOr<CopyResult> PendingCopy::Cancel(
    const CallOptions& options) const {
  return copy_->Cancel(options);
}

}  // namespace peercopy
