#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/placement.h"
#include "lib/base/names.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"

namespace peercopy {

class CopyInFlight {
 public:
  virtual ~CopyInFlight() = default;
  virtual bool Done() = 0;
  virtual absl::StatusOr<CopyResult> Wait(const CallOptions& options) = 0;
  virtual absl::StatusOr<CopyResult> Cancel(const CallOptions& options) = 0;
};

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
    RETURN_IF_ERROR(CheckNotForked());
    Call call(*connection_, options);
    const auto reports = connection_->stub().WatchOperation(
        call.context(), About<v1::WatchOperationRequest>());
    v1::Operation latest;
    for (v1::WatchOperationResponse report; reports->Read(&report);) {
      latest = report.operation();
      options.progress(latest.bytes_done(), latest.bytes_total());
      if (options.interrupted && options.interrupted()) {
        call.context()->TryCancel();
      }
    }
    RETURN_IF_ERROR(call.Outcome(reports->Finish()));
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

// Gives `spec`, or `resolved` where its new buffer's kernel needed resolving.
absl::StatusOr<const CopySpec*> Check(const CopySpec& spec,
                                      std::optional<CopySpec>& resolved) {
  if (spec.source_lease_id == 0) RETURN_IF_ERROR(CheckRef(spec.source));
  if (!spec.raise_counter.empty()) {
    RETURN_IF_ERROR(CheckName(spec.raise_counter));
  }
  if (!spec.new_buffer) {
    RETURN_IF_ERROR(CheckRef(spec.destination));
    return &spec;
  }
  if (!spec.destination.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a copy takes a destination or a new buffer, not both");
  }
  ASSIGN_OR_RETURN(resolved.emplace(spec).new_buffer,
                   Resolve(*spec.new_buffer));
  return &*resolved;
}

// Null where the call needs what only gRPC has, or there is no ring. Only the
// ring learns when a copy that nobody waits for has ended.
std::shared_ptr<LocalChannel> RingFor(Connection& connection,
                                      const CallOptions& options) {
  if (options.keep_alive == nullptr &&
      (options.progress || !options.request_id.empty())) {
    return nullptr;
  }
  return connection.Local(options).value_or(nullptr);
}

}  // namespace

bool PendingCopy::done() const { return copy_->Done(); }
absl::StatusOr<CopyResult> PendingCopy::Wait(const CallOptions& options) const {
  return copy_->Wait(options);
}
absl::StatusOr<CopyResult> PendingCopy::Cancel(
    const CallOptions& options) const {
  return copy_->Cancel(options);
}

absl::StatusOr<PendingCopy> Client::StartCopy(
    const CopySpec& spec, const CallOptions& options) const {
  std::optional<CopySpec> resolved;
  ASSIGN_OR_RETURN(const CopySpec* checked, Check(spec, resolved));
  if (std::shared_ptr<LocalChannel> channel = RingFor(*connection_, options)) {
    RETURN_IF_ERROR(channel->ring().AwaitRoom(options));
    ASSIGN_OR_RETURN(StreamMarks marks, StreamMarks::Take(options));
    TicketPtr ticket = channel->ring().Submit(
        wire::RingKind::kCopy, *checked, std::move(marks), options.keep_alive);
    return PendingCopy(
        std::make_shared<RingCopy>(std::move(channel), std::move(ticket)));
  }
  RETURN_IF_ERROR(StreamMarks::Await(options));
  RETURN_IF_ERROR(CheckCall(options));
  v1::StartCopyRequest request;
  wire::ToProto(*checked, request.mutable_copy());
  // A stop during this call would leave a copy that we have no id to cancel.
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncStartCopy, request,
                                      {.deadline = options.deadline,
                                       .request_id = options.request_id}));
  return PendingCopy(std::make_shared<GrpcCopy>(
      connection_, response.operation().id(), options.keep_alive));
}

absl::StatusOr<CopyResult> Client::Copy(const CopySpec& spec,
                                        const CallOptions& options) const {
  std::optional<CopySpec> resolved;
  ASSIGN_OR_RETURN(const CopySpec* checked, Check(spec, resolved));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  if (const std::shared_ptr<LocalChannel> channel =
          RingFor(*connection_, options)) {
    RingClient& ring = channel->ring();
    return ring.Finish(
        *ring.Submit(wire::RingKind::kCopy, *checked, {}, options.keep_alive),
        options);
  }
  if (!options.progress && !options.stop.stop_possible()) {
    v1::CopyRequest request;
    wire::ToProto(*checked, request.mutable_copy());
    ASSIGN_OR_RETURN(const auto response,
                     connection_->Unary(&Stub::AsyncCopy, request, options));
    return wire::FromProto(response.result());
  }
  ASSIGN_OR_RETURN(const PendingCopy copy, StartCopy(*checked, options));
  absl::StatusOr<CopyResult> result = copy.Wait(options);
  // An error without a reason is the wait's, not the copy's.
  if (result.ok() || ReasonOf(result.status()) != Reason::kNone) return result;
  absl::StatusOr<CopyResult> last = copy.Cancel(ForCleanUp());
  return last.ok() || absl::IsCancelled(result.status()) ? last : result;
}

}  // namespace peercopy
