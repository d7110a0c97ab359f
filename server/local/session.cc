#include "server/local/session.h"

#include <sys/socket.h>

#include <future>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/convert.h"
#include "lib/wire/local_socket.h"

namespace peercopy {
namespace {

using local::v1::Response;

static_assert(verbs::kMaxMappedBlocks <= wire::kMaxDescriptors);

// The listener sees this, and ends the session.
void HangUp(const UniqueFd& socket) { shutdown(socket.get(), SHUT_RDWR); }

// A client that lets its socket fill up is dropped, not waited for.
void Send(const UniqueFd& socket, Response response, const absl::Status& status,
          absl::Span<const int> descriptors = {}) {
  if (!status.ok()) wire::ToProto(status, response.mutable_error());
  if (!wire::SendPacket(socket.get(), response, descriptors).ok()) {
    HangUp(socket);
  }
}

void SendMapping(const UniqueFd& socket, Response response,
                 const verbs::Mapped& mapped) {
  response.set_id(mapped.id);
  wire::ToProto(mapped.buffer, response.mutable_buffer());
  std::vector<UniqueFd> owned;
  std::vector<int> descriptors;
  for (const BlockPtr& block : mapped.storage) {
    absl::StatusOr<UniqueFd> exported = block->Export();
    if (!exported.ok()) {
      return Send(socket, std::move(response), exported.status());
    }
    descriptors.push_back(owned.emplace_back(*std::move(exported)).get());
    response.add_block_sizes(block->size());
  }
  Send(socket, std::move(response), absl::OkStatus(), descriptors);
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalSession>> LocalSession::Open(
    Engine& engine, UniqueFd socket) {
  auto session = absl::WrapUnique(new LocalSession(engine, std::move(socket)));
  absl::Status greeted = session->Greet();
  if (greeted.ok()) return session;
  local::v1::Hello refusal;
  wire::ToProto(greeted, refusal.mutable_error());
  wire::SendPacket(session->socket(), refusal).IgnoreError();
  return greeted;
}

LocalSession::~LocalSession() {
  HangUp(*socket_);
  if (ring_ == nullptr) return;
  ring_->Close();
  engine_.fabric().WakeForInlets();
}

absl::Status LocalSession::Greet() {
  std::promise<absl::StatusOr<verbs::OpenedLease>> opened;
  auto future = opened.get_future();
  engine_.Submit({}, verbs::OpenLease(
                         {}, [opened = std::move(opened)](auto lease) mutable {
                           opened.set_value(std::move(lease));
                         }));
  ASSIGN_OR_RETURN(const verbs::OpenedLease lease, future.get());
  caller_.lease = lease.id;
  closer_.emplace(engine_, lease.id);
  ASSIGN_OR_RETURN(ring_,
                   RingServer::Create(engine_, caller_,
                                      [socket = socket_] { HangUp(*socket); }));
  RETURN_IF_ERROR(engine_.fabric().AddInlet(ring_));

  local::v1::Hello hello;
  hello.set_version(wire::kLocalVersion);
  hello.set_lease_id(lease.id);
  return wire::SendPacket(socket(), hello,
                          {ring_->memory_fd(), ring_->doorbell()});
}

absl::Status LocalSession::Receive() {
  local::v1::Request request;
  RETURN_IF_ERROR(wire::ReceivePacket(socket(), request).status());
  if (!request.has_map() && !request.has_lend()) {
    return absl::InvalidArgumentError("an empty request");
  }
  engine_.Submit(caller_, request.has_map() ? Map(request) : Lend(request));
  return absl::OkStatus();
}

VerbPtr LocalSession::Map(const local::v1::Request& request) const {
  Response response;
  response.set_tag(request.tag());
  return verbs::Map(
      wire::FromProto(request.map().buffer()), request.map().writable(),
      [&fabric = engine_.fabric(), socket = socket_,
       response](absl::StatusOr<verbs::Mapped> mapped) mutable {
        if (!mapped.ok()) {
          return Send(*socket, std::move(response), mapped.status());
        }
        response.set_on_gpu(fabric.platform().has_gpus &&
                            mapped->buffer.location == Location::kDevice);
        // Exporting is a driver call.
        fabric.brief_executor().Post([socket, response = std::move(response),
                                      mapped = *std::move(mapped)] {
          SendMapping(*socket, response, mapped);
        });
      });
}

VerbPtr LocalSession::Lend(const local::v1::Request& request) const {
  const local::v1::Lend& lend = request.lend();
  return verbs::Lend(
      lend.device_uuid(), {lend.handle(), lend.offset(), lend.size()},
      [socket = socket_,
       tag = request.tag()](const absl::StatusOr<BufferInfo>& buffer) {
        Response response;
        response.set_tag(tag);
        if (buffer.ok()) {
          response.set_id(buffer->id);
          wire::ToProto(*buffer, response.mutable_buffer());
        }
        Send(*socket, std::move(response), buffer.status());
      });
}

}  // namespace peercopy
