#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "grpcpp/support/client_callback.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"

namespace peercopy {

// The open stream that is a lease. The caller's deadline and stop token apply
// only to opening it.
class LeaseCall final : public grpc::ClientReadReactor<v1::OpenLeaseResponse> {
 public:
  LeaseCall(std::shared_ptr<Connection> connection, const BufferRef& hold)
      : connection_(std::move(connection)), call_(*connection_, {}) {
    wire::ToProto(hold, request_.mutable_hold());
    connection_->stub().async()->OpenLease(call_.context(), &request_, this);
    StartRead(&response_);
    StartCall();
  }

  ~LeaseCall() override {
    call_.context()->TryCancel();
    MutexLock lock(mutex_);
    while (!ended_) changed_.Wait(mutex_);
  }

  absl::Status AwaitOpening(const CallOptions& options) {
    RETURN_IF_ERROR(WaitUntil(
        mutex_, changed_,
        [this]()
            ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return opened_ || ended_; },
        options));
    MutexLock lock(mutex_);
    if (!opened_) return call_.Outcome(*ended_);
    if (response_.has_held()) held_ = wire::FromProto(response_.held());
    return absl::OkStatus();
  }

  uint64_t id() const { return response_.lease_id(); }
  const std::optional<BufferInfo>& held() const { return held_; }

 private:
  void OnReadDone(bool ok) override {
    MutexLock lock(mutex_);
    opened_ = ok;
    changed_.NotifyAll();
  }
  void OnDone(const grpc::Status& status) override {
    MutexLock lock(mutex_);
    ended_ = status;
    changed_.NotifyAll();
  }

  const std::shared_ptr<Connection> connection_;
  Call call_;
  v1::OpenLeaseRequest request_;
  v1::OpenLeaseResponse response_;
  std::optional<BufferInfo> held_;
  Mutex mutex_;
  CondVar changed_;
  bool opened_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<grpc::Status> ended_ ABSL_GUARDED_BY(mutex_);
};

void Lease::Close::operator()(LeaseCall* call) const {
  if (!Forked()) delete call;
}

uint64_t Lease::id() const { return call_->id(); }
const std::optional<BufferInfo>& Lease::held() const { return call_->held(); }

absl::StatusOr<Lease> Client::OpenLease(const BufferRef& hold,
                                        const CallOptions& options) const {
  if (!hold.empty()) RETURN_IF_ERROR(CheckRef(hold));
  RETURN_IF_ERROR(CheckCall(options));
  RETURN_IF_ERROR(connection_->CatchUp(options));
  Lease lease(new LeaseCall(connection_, hold));
  RETURN_IF_ERROR(lease.call_->AwaitOpening(options));
  return lease;
}

}  // namespace peercopy
