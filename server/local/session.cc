#include "server/local/session.h"

#include <sys/socket.h>

#include <future>

#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "lib/wire/local_socket.h"

namespace peercopy {
namespace {

using local::v1::Request;
using local::v1::Response;

static_assert(verbs::kMaxMappedBlocks <= kMaxDescriptors);

// The door sees this, and ends the session.
void HangUp(const UniqueFd& socket) { shutdown(socket.get(), SHUT_RDWR); }

// A client that lets its socket fill up is dropped, not waited for.
void Send(const SocketPtr& socket, const google::protobuf::MessageLite& message,
          absl::Span<const int> descriptors = {}) {
  if (!wire::SendPacket(socket->get(), message, descriptors).ok()) {
    HangUp(*socket);
  }
}

// Sends the descriptors along, or else an error that says why not.
template <typename Message>
void Send(const SocketPtr& socket, Message message, DescriptorLedger& ledger,
          absl::Span<const int> descriptors) {
  const absl::Status sent = ledger.Send(
      socket, descriptors.size(), [&] { Send(socket, message, descriptors); });
  if (sent.ok()) return;
  wire::ToProto(sent, message.mutable_error());
  Send(socket, message);
}

}  // namespace

// Answers one request with the result of its verb.
class LocalSession::Replier {
 public:
  Replier(SocketPtr socket, Tenant& tenant, uint64_t tag)
      : socket_(std::move(socket)), tenant_(&tenant), tag_(tag) {}

  template <typename Result>
  void operator()(const absl::StatusOr<Result>& result) const {
    Response response;
    response.set_tag(tag_);
    if (result.ok()) return Grant(*result, response);
    wire::ToProto(result.status(), response.mutable_error());
    Send(socket_, response);
  }

 private:
  void Grant(const BufferInfo& buffer, Response& response) const {
    response.set_id(buffer.id);
    wire::ToProto(buffer, response.mutable_buffer());
    Send(socket_, response);
  }

  void Grant(const verbs::OpenedLease& lease, Response& response) const {
    response.set_id(lease.id);
    if (lease.held) wire::ToProto(*lease.held, response.mutable_buffer());
    Send(socket_, response);
  }

  void Grant(const verbs::Mapped& mapped, Response& response) const {
    response.set_id(mapped.id);
    wire::ToProto(mapped.buffer, response.mutable_buffer());
    response.set_on_gpu(tenant_->engine.fabric().platform().has_gpus &&
                        mapped.buffer.location == Location::kDevice);
    std::vector<int> descriptors;
    for (const BlockPtr& block : mapped.storage) {
      descriptors.push_back(block->fd());
      response.add_block_sizes(block->size());
    }
    Send(socket_, std::move(response), tenant_->unread, descriptors);
  }

  SocketPtr socket_;
  Tenant* tenant_;
  uint64_t tag_;
};

LocalSession::LocalSession(Tenants& tenants, std::string_view tenant,
                           UniqueFd socket, absl::Status refusal)
    : tenants_(tenants),
      entrance_(tenant),
      refusal_(std::move(refusal)),
      socket_(std::make_shared<const UniqueFd>(std::move(socket))) {}

LocalSession::~LocalSession() {
  HangUp(*socket_);
  if (ring_ == nullptr) return;
  ring_->Close();
  tenant_->engine.fabric().WakeForInlets();
  tenant_->unread.Close(socket_);
}

absl::Status LocalSession::Receive() {
  if (ring_ == nullptr) {
    local::v1::Open open;
    ASSIGN_OR_RETURN(std::vector<UniqueFd> descriptors,
                     wire::ReceivePacket(socket_->get(), open));
    absl::Status opened = Open(open, std::move(descriptors));
    local::v1::Hello hello;
    hello.set_lease_id(lease_);
    if (opened.ok()) {
      Send(socket_, hello, tenant_->unread, {ring_->doorbell()});
    } else {
      wire::ToProto(opened, hello.mutable_error());
      Send(socket_, hello);
    }
    return opened;
  }
  Request request;
  RETURN_IF_ERROR(wire::ReceivePacket(socket_->get(), request).status());
  ASSIGN_OR_RETURN(VerbPtr verb, MakeVerb(request, Replier(socket_, *tenant_,
                                                           request.tag())));
  tenant_->engine.Submit({lease_, request.tag()}, std::move(verb));
  return absl::OkStatus();
}

void LocalSession::TakeNoMore() {
  if (ring_ != nullptr) ring_->TakeNoMore();
}

absl::Status LocalSession::Open(const local::v1::Open& open,
                                std::vector<UniqueFd> descriptors) {
  const bool resumes = open.resume_lease_id() != 0;
  if (!resumes) RETURN_IF_ERROR(refusal_);
  if (open.version() != wire::kLocalVersion) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the daemon's local channel has version %d and this library's has %d",
        wire::kLocalVersion, open.version()));
  }
  if (descriptors.size() != 1) {
    return Error(Reason::kInvalidRequest, "the ring's memory did not arrive");
  }
  ASSIGN_OR_RETURN(tenant_, tenants_.Find(entrance_, open.tenant()));
  Engine& engine = tenant_->engine;
  ASSIGN_OR_RETURN(
      SharedMemory memory,
      SharedMemory::Adopt(std::move(descriptors.front()), wire::kRingBytes));

  std::promise<absl::StatusOr<verbs::OpenedLease>> opened;
  auto future = opened.get_future();
  auto done = [opened = std::move(opened)](auto lease) mutable {
    opened.set_value(std::move(lease));
  };
  engine.Submit({}, resumes ? verbs::ResumeLease(open.resume_lease_id(),
                                                 {open.lost_tags().begin(),
                                                  open.lost_tags().end()},
                                                 std::move(done))
                            : verbs::OpenLease({}, std::move(done)));
  ASSIGN_OR_RETURN(const verbs::OpenedLease lease, future.get());
  lease_ = lease.id;
  closer_.emplace(engine, lease_);

  // A client that was here before is not turned away for a quota that has since
  // been lowered.
  Budget& budget = engine.account().host_budget();
  Budget::Charge charge = resumes ? budget.Force(wire::kRingBytes)
                                  : budget.Reserve(wire::kRingBytes);
  if (!charge) {
    return Error(Reason::kOutOfHostMemory,
                 "the host memory budget has no room for a ring");
  }
  ASSIGN_OR_RETURN(std::shared_ptr<RingServer> ring,
                   RingServer::Create(engine, {lease_},
                                      {std::move(memory), std::move(charge),
                                       open.requests(), open.outcomes()},
                                      [socket = socket_] { HangUp(*socket); }));
  RETURN_IF_ERROR(engine.fabric().AddInlet(ring));
  ring_ = std::move(ring);
  return absl::OkStatus();
}

absl::StatusOr<VerbPtr> LocalSession::MakeVerb(const Request& request,
                                               const Replier& reply) const {
  switch (request.kind_case()) {
    case Request::kMap:
      return verbs::Map(wire::FromProto(request.map().buffer()),
                        request.map().writable(), reply);
    case Request::kLend: {
      const local::v1::Lend& lend = request.lend();
      return verbs::Lend(lend.device_uuid(),
                         {lend.handle(), lend.offset(), lend.size()}, reply);
    }
    case Request::kAllocate: {
      ASSIGN_OR_RETURN(NewBuffer buffer,
                       wire::FromProto(request.allocate().buffer()));
      return verbs::Allocate(std::move(buffer), request.allocate().size(),
                             reply);
    }
    case Request::kHold:
      return verbs::OpenLease(wire::FromProto(request.hold().buffer()), reply);
    default:
      return absl::InvalidArgumentError("an empty request");
  }
}

}  // namespace peercopy
