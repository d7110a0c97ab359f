#include <stop_token>
#include <thread>

#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"

namespace peercopy {

struct LeaseState {
  virtual ~LeaseState() = default;

  void Describe(uint64_t lease, const v1::Buffer& buffer) {
    id = lease;
    if (buffer.id() != 0) held = wire::FromProto(buffer);
  }

  uint64_t id = 0;
  std::optional<BufferInfo> held;
};

namespace {

// A lease within the local channel's, which costs no call and comes back with
// that.
class LocalLease final : public LeaseState {
 public:
  LocalLease(std::shared_ptr<LocalChannel> channel,
             const local::v1::Response& granted)
      : channel_(std::move(channel)) {
    Describe(granted.id(), granted.buffer());
  }
  ~LocalLease() override { channel_->Release(id); }

 private:
  const std::shared_ptr<LocalChannel> channel_;
};

class LeaseStream final
    : public grpc::ClientReadReactor<v1::OpenLeaseResponse> {
 public:
  // The caller's deadline and stop token apply only to opening it.
  static absl::StatusOr<std::unique_ptr<LeaseStream>> Open(
      Connection& connection, const v1::OpenLeaseRequest& request,
      const CallOptions& options) {
    return connection.Persist(
        options, [&]() -> absl::StatusOr<std::unique_ptr<LeaseStream>> {
          RETURN_IF_ERROR(connection.line().AwaitOpen(options));
          auto stream =
              std::make_unique<LeaseStream>(connection.line(), request);
          RETURN_IF_ERROR(stream->AwaitOpening(options));
          return stream;
        });
  }

  LeaseStream(const Line& line, v1::OpenLeaseRequest request)
      : call_(line, {}), request_(std::move(request)) {
    line.stub().async()->OpenLease(call_.context(), &request_, this);
    StartRead(&response_);
    StartCall();
  }

  ~LeaseStream() override {
    call_.Cancel();
    AwaitEnd({});
  }

  void AwaitEnd(const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [this] { call_.Cancel(); });
    MutexLock lock(mutex_);
    while (!ended_) changed_.Wait(mutex_);
  }

  const v1::OpenLeaseResponse& response() const { return response_; }

 private:
  absl::Status AwaitOpening(const CallOptions& options) {
    RETURN_IF_ERROR(WaitUntil(
        mutex_, changed_,
        [this]()
            ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return opened_ || ended_; },
        options));
    MutexLock lock(mutex_);
    return opened_ ? absl::OkStatus()
                   : call_.Outcome(*ended_, /*repeatable=*/true);
  }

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

  Call call_;
  const v1::OpenLeaseRequest request_;
  v1::OpenLeaseResponse response_;
  Mutex mutex_;
  CondVar changed_;
  bool opened_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<grpc::Status> ended_ ABSL_GUARDED_BY(mutex_);
};

// An open stream, which a thread opens again under each new worker.
class GrpcLease final : public LeaseState {
 public:
  GrpcLease(std::shared_ptr<Connection> connection,
            std::unique_ptr<LeaseStream> stream)
      : connection_(std::move(connection)), stream_(std::move(stream)) {
    Describe(stream_->response().lease_id(), stream_->response().held());
    resumer_ =
        std::jthread([this](const std::stop_token& stop) { Resume(stop); });
  }

 private:
  void Resume(const std::stop_token& stop) {
    v1::OpenLeaseRequest request;
    request.set_resume_lease_id(id);
    request.set_linger(connection_->patient());
    while (true) {
      stream_->AwaitEnd(stop);
      absl::StatusOr<std::unique_ptr<LeaseStream>> next =
          LeaseStream::Open(*connection_, request, {.stop = stop});
      if (next.ok()) {
        stream_ = *std::move(next);
      } else if (!absl::IsUnavailable(next.status()) ||
                 !ProbeDaemon(connection_->options().endpoint).ok()) {
        return;
      }
    }
  }

  const std::shared_ptr<Connection> connection_;
  std::unique_ptr<LeaseStream> stream_;
  std::jthread resumer_;
};

}  // namespace

void Lease::Close::operator()(LeaseState* state) const {
  if (!Forked()) delete state;
}

uint64_t Lease::id() const { return state_->id; }

const std::optional<BufferInfo>& Lease::held() const { return state_->held; }

absl::StatusOr<Lease> Client::OpenLease(const BufferRef& hold,
                                        const CallOptions& options) const {
  if (!hold.empty()) RETURN_IF_ERROR(CheckRef(hold));
  RETURN_IF_ERROR(CheckCall(options));
  if (std::shared_ptr<LocalChannel> channel =
          connection_->Local(options).value_or(nullptr)) {
    local::v1::Request request;
    wire::ToProto(hold, request.mutable_hold()->mutable_buffer());
    ASSIGN_OR_RETURN(const LocalChannel::Reply reply,
                     connection_->Ask(*channel, request, options));
    return Lease(new LocalLease(std::move(channel), reply.response));
  }
  v1::OpenLeaseRequest request;
  wire::ToProto(hold, request.mutable_hold());
  request.set_linger(connection_->patient());
  ASSIGN_OR_RETURN(std::unique_ptr<LeaseStream> stream,
                   LeaseStream::Open(*connection_, request, options));
  return Lease(new GrpcLease(connection_, std::move(stream)));
}

}  // namespace peercopy
