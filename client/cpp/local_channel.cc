#include "client/cpp/local_channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <optional>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_map.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/waiting.h"
#include "lib/base/endpoint.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/wire/convert.h"
#include "lib/wire/local_socket.h"
#include "peercopy/handles.h"

namespace peercopy {

namespace {

Mutex channels_mutex;
absl::NoDestructor<std::vector<std::weak_ptr<LocalChannel>>> channels
    ABSL_GUARDED_BY(channels_mutex);

std::shared_ptr<LocalChannel> Register(std::shared_ptr<LocalChannel> channel) {
  MutexLock lock(channels_mutex);
  std::erase_if(*channels, std::mem_fn(&std::weak_ptr<LocalChannel>::expired));
  channels->push_back(channel);
  return channel;
}

}  // namespace

absl::Status WaitForAllCopies(const CallOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  std::vector<std::weak_ptr<LocalChannel>> all;
  {
    MutexLock lock(channels_mutex);
    all = *channels;
  }
  for (const auto& next : all) {
    if (const std::shared_ptr<LocalChannel> channel = next.lock()) {
      RETURN_IF_ERROR(channel->ring().AwaitIdle(options));
    }
  }
  return absl::OkStatus();
}

class LocalChannel::Shared {
 public:
  Shared(std::string path, UniqueFd socket, SharedMemory memory,
         UniqueFd doorbell)
      : path_(std::move(path)),
        socket_(std::move(socket)),
        ring_(std::move(memory), std::move(doorbell)) {}

  const std::string& path() const { return path_; }
  RingClient& ring() { return ring_; }
  void HangUp() const { shutdown(socket_.get(), SHUT_RDWR); }

  TicketPtr Release(uint64_t id, std::shared_ptr<void> keep_alive) {
    return ring_.Submit(wire::RingKind::kRelease, {.source = BufferRef(id)}, {},
                        std::move(keep_alive));
  }

  absl::StatusOr<Reply> Call(local::v1::Request request,
                             const CallOptions& options,
                             std::shared_ptr<void> keep_alive)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    Pending* pending = nullptr;
    {
      MutexLock lock(mutex_);
      request.set_tag(++last_tag_);
      pending = &pending_[last_tag_];
    }
    if (!wire::SendPacket(socket_.get(), request).ok()) HangUp();
    const absl::Status waited = WaitUntil(
        mutex_, replied_,
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return pending->reply || lost_;
        },
        options);
    MutexLock lock(mutex_);
    if (!pending->reply) {
      pending->abandoned = true;
      pending->keep_alive = std::move(keep_alive);
      return waited.ok() ? Lost() : waited;
    }
    return *std::move(pending_.extract(request.tag()).mapped().reply);
  }

  void Receive() ABSL_LOCKS_EXCLUDED(mutex_) {
    while (true) {
      local::v1::Response response;
      absl::StatusOr<std::vector<UniqueFd>> descriptors =
          wire::ReceivePacket(socket_.get(), response);
      if (!descriptors.ok()) break;
      Deliver({std::move(response), *std::move(descriptors)});
    }
    ring_.Close(Lost());
    MutexLock lock(mutex_);
    lost_ = true;
    replied_.NotifyAll();
  }

 private:
  struct Pending {
    std::optional<Reply> reply;
    bool abandoned = false;
    std::shared_ptr<void> keep_alive;
  };

  absl::Status Lost() const {
    return Error(Reason::kUnreachable, "lost the daemon at unix:%s", path_);
  }

  void Deliver(Reply reply) ABSL_LOCKS_EXCLUDED(mutex_) {
    std::shared_ptr<void> keep_alive;
    {
      MutexLock lock(mutex_);
      const auto found = pending_.find(reply.response.tag());
      if (found == pending_.end()) return;
      if (!found->second.abandoned) {
        found->second.reply = std::move(reply);
        return replied_.NotifyAll();
      }
      keep_alive = std::move(found->second.keep_alive);
      pending_.erase(found);
    }
    if (reply.response.id() != 0) {
      Release(reply.response.id(), std::move(keep_alive));
    }
  }

  const std::string path_;
  const UniqueFd socket_;
  const ClosedInChild closed_in_child_{socket_.get()};
  RingClient ring_;

  Mutex mutex_;
  CondVar replied_;
  uint64_t last_tag_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::node_hash_map<uint64_t, Pending> pending_ ABSL_GUARDED_BY(mutex_);
  bool lost_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::StatusOr<std::shared_ptr<LocalChannel>> LocalChannel::Open(
    const std::string& path, const CallOptions& options) {
  ASSIGN_OR_RETURN(UniqueFd socket,
                   ConnectToSocket(LocalSocketPath(path), SOCK_SEQPACKET));
  RETURN_IF_ERROR(WaitInSlices(options, [&](Duration slice) {
    pollfd readable{.fd = socket.get(), .events = POLLIN};
    return poll(&readable, 1,
                std::chrono::ceil<std::chrono::milliseconds>(slice).count()) >
           0;
  }));
  local::v1::Hello hello;
  ASSIGN_OR_RETURN(std::vector<UniqueFd> descriptors,
                   wire::ReceivePacket(socket.get(), hello));
  if (hello.has_error()) return wire::FromProto(hello.error());
  if (hello.version() != wire::kLocalVersion) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the daemon's local channel has version %d and this library's has %d",
        hello.version(), wire::kLocalVersion));
  }
  if (descriptors.size() != 2) {
    return absl::ResourceExhaustedError(
        "this process is out of file descriptors");
  }
  ASSIGN_OR_RETURN(SharedMemory memory,
                   SharedMemory::Import(
                       {descriptors.data(), 1},
                       {RoundUp(sizeof(wire::RingMemory), kPageBytes)}, true));
  return Register(LeakedInChild(new LocalChannel(
      std::make_shared<Shared>(path, std::move(socket), std::move(memory),
                               std::move(descriptors[1])),
      hello.lease_id())));
}

LocalChannel::LocalChannel(std::shared_ptr<Shared> shared, uint64_t lease_id)
    : shared_(std::move(shared)),
      lease_id_(lease_id),
      receiver_([shared = shared_] { shared->Receive(); }),
      tender_([shared = shared_] { shared->ring().Tend(); }) {}

LocalChannel::~LocalChannel() {
  ring()
      .AwaitIdle(CallOptions::Timeout(std::chrono::seconds(30)))
      .IgnoreError();
  shared_->HangUp();
  for (std::thread* thread : {&receiver_, &tender_}) {
    const bool on_it = std::this_thread::get_id() == thread->get_id();
    on_it ? thread->detach() : thread->join();
  }
}

const std::string& LocalChannel::path() const { return shared_->path(); }

RingClient& LocalChannel::ring() const { return shared_->ring(); }

absl::StatusOr<LocalChannel::Reply> LocalChannel::Call(
    local::v1::Request request, const CallOptions& options,
    std::shared_ptr<void> keep_alive) const {
  ASSIGN_OR_RETURN(Reply reply, shared_->Call(std::move(request), options,
                                              std::move(keep_alive)));
  if (!reply.response.has_error()) return reply;
  if (reply.response.id() != 0) Release(reply.response.id());
  return wire::FromProto(reply.response.error());
}

TicketPtr LocalChannel::Release(uint64_t id,
                                std::shared_ptr<void> keep_alive) const {
  return shared_->Release(id, std::move(keep_alive));
}

}  // namespace peercopy
