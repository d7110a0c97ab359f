#include "server/door.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "absl/log/check.h"
#include "absl/memory/memory.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

UniqueFd Accept(const UniqueFd& socket) {
  UniqueFd client(
      accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  // Out of descriptors, the same client would be reported again at once.
  if (!client.valid()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return client;
}

ino_t InodeOf(int fd) {
  struct stat status;
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// New tenants lower the limit on connections, but not for clients that come
// back to their leases. No entrance had more of those than it would if alone.
uint64_t LimitWithReturning(const ServerOptions& options) {
  return options.max_connections() +
         ServerOptions{.descriptors = options.descriptors}.max_connections();
}

// Whether a lease may be waiting for a client of this entrance.
bool AwaitsClients(const Tenants& tenants, const Entrance& entrance) {
  if (tenants.options().worker_restarts == 0) return false;
  const auto awaits = [&](const Engine* engine) {
    // The network's clients, and the operator's, may be any tenant's.
    return (entrance.tenant.empty() || entrance.tenant == kOperator ||
            entrance.tenant == engine->account().name()) &&
           engine->Inspect([](const Catalog& catalog) {
             return std::ranges::any_of(catalog.ListLeases(),
                                        &LeaseRecord::awaited);
           });
  };
  const std::vector<Engine*> engines = tenants.engines();
  return engines.empty() || std::ranges::any_of(engines, awaits);
}

}  // namespace

Door::Door(Entrance entrance, Tenants& tenants)
    : entrance_(std::move(entrance)),
      tenants_(tenants),
      watched_(epoll_create1(EPOLL_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

absl::StatusOr<std::unique_ptr<Door>> Door::Create(Entrance entrance,
                                                   Tenants& tenants) {
  auto door = absl::WrapUnique(new Door(std::move(entrance), tenants));
  ASSIGN_OR_RETURN(door->grpc_,
                   GrpcServer::Start(tenants, door->entrance_.tenant));
  RETURN_IF_ERROR(door->Watch(door->stop_.get()));
  door->thread_ = std::thread(&Door::Run, door.get());
  return door;
}

void Door::Open(bool serving) {
  grpc_->SetServing(serving);
  QCHECK_OK(Watch(entrance_.grpc.get()));
  if (serving && entrance_.local.valid()) {
    QCHECK_OK(Watch(entrance_.local.get()));
  }
}

void Door::TakeNoMore() {
  StopThread();
  for (const auto& [fd, session] : sessions_) session->TakeNoMore();
}

void Door::Close(std::chrono::system_clock::time_point deadline) {
  StopThread();
  sessions_.clear();
  grpc_->Shutdown(deadline);
  if (overflow_ != nullptr) overflow_->Shutdown(deadline);
}

absl::Status Door::Watch(int fd) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  if (epoll_ctl(watched_.get(), EPOLL_CTL_ADD, fd, &event) == 0 ||
      errno == EEXIST) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "epoll_ctl");
}

void Door::StopThread() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void Door::Run() {
  while (true) {
    epoll_event event;
    if (epoll_wait(watched_.get(), &event, 1, -1) != 1) continue;
    const int fd = event.data.fd;
    if (fd == stop_.get()) return;
    if (fd == entrance_.local.get()) {
      AcceptLocal();
    } else if (fd == entrance_.grpc.get()) {
      AcceptGrpc();
    } else if (!sessions_.at(fd)->Receive().ok()) {
      epoll_ctl(watched_.get(), EPOLL_CTL_DEL, fd, nullptr);
      sessions_.erase(fd);
    }
  }
}

void Door::AcceptGrpc() {
  UniqueFd client = Accept(entrance_.grpc);
  if (!client.valid()) return;
  if (entrance_.local.valid()) {
    // A Unix socket's buffer does not grow by itself, and the default one stops
    // a large reply five times a mebibyte. The system's limit may cut this
    // down.
    const int bytes = 2 * kMiB;
    setsockopt(client.get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  } else {
    const int on = 1;
    setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  if (HasRoomForGrpc()) {
    grpc_connections_[client.get()] = InodeOf(client.get());
    return grpc_->Serve(std::move(client));
  }
  if (overflow_ == nullptr) {
    overflow_ =
        GrpcServer::Start(tenants_, entrance_.tenant, TooManyConnections())
            .value_or(nullptr);
  }
  if (overflow_ != nullptr) overflow_->Serve(std::move(client));
}

bool Door::HasRoomForGrpc() {
  const uint64_t limit = tenants_.options().max_connections();
  if (grpc_connections_.size() >= limit) {
    absl::erase_if(grpc_connections_, [](const auto& connection) {
      return InodeOf(connection.first) != connection.second;
    });
  }
  // What a connection is for cannot be seen from here.
  return grpc_connections_.size() < limit ||
         (grpc_connections_.size() < LimitWithReturning(tenants_.options()) &&
          AwaitsClients(tenants_, entrance_));
}

void Door::AcceptLocal() {
  UniqueFd client = Accept(entrance_.local);
  if (!client.valid()) return;
  const uint64_t limit = tenants_.options().max_connections();
  if (sessions_.size() >= limit) {
    // Only its first packet tells whether a client is coming back, so the one
    // that has been silent for longest makes room. The library tries again.
    std::vector<std::pair<Instant, int>> on_trial;
    for (const auto& [fd, session] : sessions_) {
      if (session->on_trial()) on_trial.emplace_back(session->accepted(), fd);
    }
    if (std::ssize(on_trial) >= GrpcServer::kMaxRefused) {
      const int oldest = std::ranges::min(on_trial).second;
      epoll_ctl(watched_.get(), EPOLL_CTL_DEL, oldest, nullptr);
      sessions_.erase(oldest);
    }
    if (sessions_.size() >=
        LimitWithReturning(tenants_.options()) + GrpcServer::kMaxRefused) {
      return;
    }
  }
  const int fd = client.get();
  if (!Watch(fd).ok()) return;
  const absl::Status refusal =
      sessions_.size() < limit ? absl::OkStatus() : TooManyConnections();
  sessions_[fd] = std::make_unique<LocalSession>(tenants_, entrance_.tenant,
                                                 std::move(client), refusal);
}

absl::Status Door::TooManyConnections() const {
  return Error(Reason::kLimitReached,
               "there are %d connections to this socket, which is the limit",
               tenants_.options().max_connections());
}

}  // namespace peercopy
