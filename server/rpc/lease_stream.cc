#include <atomic>
#include <optional>

#include "lib/wire/convert.h"
#include "lib/wire/transport.h"
#include "server/lease_closer.h"
#include "server/rpc/gate.h"
#include "server/rpc/request_log.h"
#include "server/rpc/streams.h"

namespace peercopy {
namespace {

class LeaseStream final
    : public grpc::ServerWriteReactor<v1::OpenLeaseResponse> {
 public:
  LeaseStream(Engine& engine, LingeringLeases& lingering,
              grpc::CallbackServerContext& context,
              const v1::OpenLeaseRequest& request)
      : lingering_(lingering) {
    // The daemon may not have noticed yet that the last stream is broken.
    if (request.linger() && lingering.AttachAgain(request.resume_lease_id())) {
      Announce({request.resume_lease_id()});
      return;
    }
    const auto opened = [this, &engine, &context, linger = request.linger()](
                            absl::StatusOr<verbs::OpenedLease> lease) {
      if (!lease.ok()) return Finish(wire::ToGrpc(lease.status(), context));
      if (linger) {
        lingering_.Attach(lease->id);
      } else {
        closer_.emplace(engine, lease->id);
      }
      Announce(*lease);
    };
    engine.Submit(
        {}, request.resume_lease_id() != 0
                ? verbs::ResumeLease(request.resume_lease_id(), {}, opened)
                : verbs::OpenLease(wire::FromProto(request.hold()), opened));
  }

 private:
  void Announce(const verbs::OpenedLease& lease) {
    message_.set_lease_id(lease.id);
    if (lease.held) wire::ToProto(*lease.held, message_.mutable_held());
    StartWrite(&message_);
  }

  // It ends once it has been both announced and dropped, in either order.
  void EndIfLast() {
    if (--awaited_ == 0) Finish(grpc::Status::CANCELLED);
  }
  void OnWriteDone(bool /*ok*/) override { EndIfLast(); }
  void OnCancel() override { EndIfLast(); }
  void OnDone() override {
    if (!closer_) lingering_.Detach(message_.lease_id());
    delete this;
  }

  LingeringLeases& lingering_;

  v1::OpenLeaseResponse message_;
  std::optional<LeaseCloser> closer_;
  std::atomic<int> awaited_ = 2;
};

}  // namespace

grpc::ServerWriteReactor<v1::OpenLeaseResponse>* ServeLease(
    Engine& engine, LingeringLeases& lingering,
    grpc::CallbackServerContext& context, const v1::OpenLeaseRequest& request) {
  return new LeaseStream(engine, lingering, context, request);
}

}  // namespace peercopy
