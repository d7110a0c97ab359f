#include "server/local/listener.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "absl/memory/memory.h"
#include "lib/base/endpoint.h"
#include "lib/base/status.h"
#include "server/local/session.h"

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

}  // namespace

LocalListener::LocalListener(Engine& engine, std::string path,
                             ServeGrpc serve_grpc)
    : engine_(engine),
      path_(std::move(path)),
      serve_grpc_(std::move(serve_grpc)),
      watched_(epoll_create1(EPOLL_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

absl::StatusOr<UniqueFd> LocalListener::Listen(const std::string& path,
                                               int type) {
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un address = SocketAddress(path);
  unlink(path.c_str());
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&address),
           sizeof address) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen on " + path);
  }
  RETURN_IF_ERROR(Watch(fd.get()));
  return fd;
}

absl::StatusOr<std::unique_ptr<LocalListener>> LocalListener::Start(
    Engine& engine, const std::string& path, ServeGrpc serve_grpc) {
  auto listener =
      absl::WrapUnique(new LocalListener(engine, path, std::move(serve_grpc)));
  // In this order, so that whoever finds the second also finds the first.
  ASSIGN_OR_RETURN(listener->local_socket_,
                   listener->Listen(LocalSocketPath(path), SOCK_SEQPACKET));
  ASSIGN_OR_RETURN(listener->grpc_socket_, listener->Listen(path, SOCK_STREAM));
  RETURN_IF_ERROR(listener->Watch(listener->stop_.get()));
  listener->thread_ = std::thread(&LocalListener::Run, listener.get());
  return listener;
}

LocalListener::~LocalListener() {
  unlink(path_.c_str());
  unlink(LocalSocketPath(path_).c_str());
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

absl::Status LocalListener::Watch(int fd) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  if (epoll_ctl(watched_.get(), EPOLL_CTL_ADD, fd, &event) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "epoll_ctl");
}

void LocalListener::Run() {
  while (true) {
    epoll_event event;
    if (epoll_wait(watched_.get(), &event, 1, -1) != 1) continue;
    const int fd = event.data.fd;
    if (fd == stop_.get()) return;
    if (fd == local_socket_.get()) {
      AcceptLocal();
    } else if (fd == grpc_socket_.get()) {
      AcceptGrpc();
    } else if (!sessions_.at(fd)->Receive().ok()) {
      epoll_ctl(watched_.get(), EPOLL_CTL_DEL, fd, nullptr);
      sessions_.erase(fd);
    }
  }
}

void LocalListener::AcceptGrpc() {
  UniqueFd client = Accept(grpc_socket_);
  if (!client.valid()) return;
  // A Unix socket's buffer does not grow by itself, and the default one stops a
  // large reply five times a mebibyte. The system's limit may cut this down.
  const int bytes = 2 * kMiB;
  setsockopt(client.get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  serve_grpc_(std::move(client));
}

void LocalListener::AcceptLocal() {
  UniqueFd client = Accept(local_socket_);
  if (!client.valid()) return;
  absl::StatusOr<std::unique_ptr<LocalSession>> session =
      LocalSession::Open(engine_, std::move(client));
  if (!session.ok()) return;
  const int fd = (*session)->socket();
  if (Watch(fd).ok()) sessions_[fd] = *std::move(session);
}

}  // namespace peercopy
