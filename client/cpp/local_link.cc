#include "client/cpp/local_link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/strip.h"
#include "client/cpp/waiting.h"
#include "lib/base/endpoint.h"
#include "lib/base/network.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "lib/wire/local_socket.h"
#include "peercopy/errors.h"

namespace peercopy {
namespace {

absl::StatusOr<UniqueFd> ConnectLocally(const ClientOptions& client) {
  return ConnectToSocket(
      LocalSocketPath(std::string(absl::StripPrefix(client.endpoint, "unix:"))),
      SOCK_SEQPACKET);
}

absl::Status Lost(const ClientOptions& client) {
  return Error(Reason::kUnreachable, "lost the daemon at %s", client.endpoint);
}

absl::Status NoWorker(const ClientOptions& client) {
  return Error(Reason::kUnreachable,
               "no worker of the daemon at %s has answered in %g seconds",
               client.endpoint, Seconds(kPatience));
}

}  // namespace

LocalLink::LocalLink(ClientOptions client, UniqueFd socket, SharedMemory memory)
    : client_(std::move(client)),
      socket_(std::move(socket)),
      ring_(std::move(memory)) {}

absl::StatusOr<std::shared_ptr<LocalLink>> LocalLink::Open(
    const ClientOptions& client, const CallOptions& options) {
  ASSIGN_OR_RETURN(UniqueFd socket, ConnectLocally(client));
  ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Create(wire::kRingBytes));
  std::shared_ptr<LocalLink> link(
      new LocalLink(client, std::move(socket), std::move(memory)));
  RETURN_IF_ERROR(link->Greet({}, [&] {
    bool answered = false;
    const Instant give_up = Clock().Now() + kPatience;
    RETURN_IF_ERROR(WaitInSlices(options, [&](Duration slice) {
      answered = AwaitDescriptor(link->socket_.get(), POLLIN,
                                 std::min(slice, kPatience));
      return answered || Clock().Now() >= give_up;
    }));
    return answered ? absl::OkStatus() : NoWorker(client);
  }));
  return link;
}

absl::Status LocalLink::Greet(local::v1::Open open,
                              absl::FunctionRef<absl::Status()> await_answer) {
  open.set_version(wire::kLocalVersion);
  open.set_tenant(client_.tenant);
  // Should this fail, so does what follows.
  if (!wire::SendPacket(socket_.get(), open, {ring_.memory_fd()}).ok()) {
    shutdown(socket_.get(), SHUT_RDWR);
  }
  RETURN_IF_ERROR(await_answer());
  local::v1::Hello hello;
  absl::StatusOr<std::vector<UniqueFd>> descriptors =
      wire::ReceivePacket(socket_.get(), hello);
  if (!descriptors.ok()) {
    return Error(Reason::kRecovering,
                 "the daemon's worker closed the connection");
  }
  if (hello.has_error()) return wire::FromProto(hello.error());
  if (descriptors->size() != 1) {
    return absl::ResourceExhaustedError(
        "this process is out of file descriptors");
  }
  lease_id_ = hello.lease_id();
  ring_.Resume(std::move(descriptors->front()));
  return absl::OkStatus();
}

TicketPtr LocalLink::Release(uint64_t id, std::shared_ptr<void> keep_alive) {
  return ring_.Submit(wire::RingKind::kRelease, {.source = BufferRef(id)}, {},
                      std::move(keep_alive));
}

absl::StatusOr<LocalLink::Reply> LocalLink::Call(
    const local::v1::Request& request, const CallOptions& options,
    std::shared_ptr<void> keep_alive) {
  Pending* pending = nullptr;
  const auto answered = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (pending == nullptr && pending_.size() < wire::kMaxSocketRequests) {
      pending = &(pending_[++last_tag_] = {request});
      pending->request.set_tag(last_tag_);
      if (connected_) Send(*pending);
    }
    return closed_ || (pending != nullptr && pending->reply);
  };
  const absl::Status waited = WaitUntil(mutex_, changed_, answered, options);
  MutexLock lock(mutex_);
  if (pending == nullptr) return waited.ok() ? Lost(client_) : waited;
  if (!pending->reply) {
    pending->abandoned = true;
    pending->keep_alive = std::move(keep_alive);
    return waited.ok() ? Lost(client_) : waited;
  }
  changed_.NotifyAll();
  return *std::move(pending_.extract(pending->request.tag()).mapped().reply);
}

// The receiving thread notices a failure.
void LocalLink::Send(const Pending& pending) {
  if (!wire::SendPacket(socket_.get(), pending.request).ok()) {
    shutdown(socket_.get(), SHUT_WR);
  }
}

void LocalLink::Receive() {
  do {
    while (true) {
      local::v1::Response response;
      absl::StatusOr<std::vector<UniqueFd>> descriptors =
          wire::ReceivePacket(socket_.get(), response);
      if (!descriptors.ok()) break;
      Deliver({std::move(response), *std::move(descriptors)});
    }
  } while (Reconnect());
  ring_.Close(Lost(client_));
  Close();
}

void LocalLink::Close() {
  MutexLock lock(mutex_);
  closed_ = true;
  shutdown(socket_.get(), SHUT_RDWR);
  changed_.NotifyAll();
}

void LocalLink::Deliver(Reply reply) {
  std::shared_ptr<void> keep_alive;
  {
    MutexLock lock(mutex_);
    const auto found = pending_.find(reply.response.tag());
    if (found == pending_.end()) return;
    changed_.NotifyAll();
    if (!found->second.abandoned) {
      found->second.reply = std::move(reply);
      return;
    }
    keep_alive = std::move(found->second.keep_alive);
    pending_.erase(found);
  }
  if (reply.response.id() != 0) {
    Release(reply.response.id(), std::move(keep_alive));
  }
}

bool LocalLink::Reconnect() {
  local::v1::Open open;
  open.set_resume_lease_id(lease_id_);
  const RingClient::Counts counts = ring_.Suspend();
  open.set_requests(counts.requests);
  open.set_outcomes(counts.outcomes);
  {
    MutexLock lock(mutex_);
    connected_ = false;
    for (const auto& [tag, pending] : pending_) {
      if (!pending.reply) open.add_lost_tags(tag);
    }
  }

  // Calls give up in time, but the lease and its mappings are worth any wait.
  Instant give_up = Clock().Now() + kPatience;
  const auto await_answer = [&] {
    do {
      if (Clock().Now() < give_up) continue;
      ring_.GiveUp(NoWorker(client_));
      FailCalls(NoWorker(client_));
      give_up = Clock().Now() + kPatience;
    } while (!AwaitDescriptor(socket_.get(), POLLIN, std::chrono::seconds(1)));
    return absl::OkStatus();
  };
  while (true) {
    if (!ReplaceSocket().ok()) return false;
    const absl::Status greeted = Greet(open, await_answer);
    if (greeted.ok()) break;
    if (ReasonOf(greeted) != Reason::kRecovering) return false;
    std::this_thread::sleep_for(kRetryPause);
  }

  // The new worker has taken back whatever these were granted.
  std::vector<std::shared_ptr<void>> dropped;
  MutexLock lock(mutex_);
  connected_ = true;
  for (auto& [tag, pending] : pending_) {
    dropped.push_back(std::move(pending.keep_alive));
    if (!pending.abandoned && !pending.reply) Send(pending);
  }
  std::erase_if(pending_,
                [](const auto& entry) { return entry.second.abandoned; });
  changed_.NotifyAll();
  return true;
}

absl::Status LocalLink::ReplaceSocket() {
  MutexLock lock(mutex_);
  if (closed_) return Lost(client_);
  ASSIGN_OR_RETURN(const UniqueFd socket, ConnectLocally(client_));
  return dup3(socket.get(), socket_.get(), O_CLOEXEC) < 0 ? Lost(client_)
                                                          : absl::OkStatus();
}

void LocalLink::FailCalls(const absl::Status& why) {
  MutexLock lock(mutex_);
  for (auto& [tag, pending] : pending_) {
    if (!pending.reply) pending.reply = why;
  }
  changed_.NotifyAll();
}

}  // namespace peercopy
