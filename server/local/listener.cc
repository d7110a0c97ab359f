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

LocalListener::LocalListener(Engine& engine, std::string path)
    : engine_(engine),
      path_(std::move(path)),
      socket_(
          socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      watched_(epoll_create1(EPOLL_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

absl::StatusOr<std::unique_ptr<LocalListener>> LocalListener::Start(
    Engine& engine, const std::string& path) {
  auto listener = absl::WrapUnique(new LocalListener(engine, path));
  const int fd = listener->socket_.get();
  const sockaddr_un address = SocketAddress(path);
  unlink(path.c_str());
  if (bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) !=
          0 ||
      listen(fd, SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen on " + path);
  }
  RETURN_IF_ERROR(listener->Watch(fd));
  RETURN_IF_ERROR(listener->Watch(listener->stop_.get()));
  listener->thread_ = std::thread(&LocalListener::Run, listener.get());
  return listener;
}

LocalListener::~LocalListener() {
  unlink(path_.c_str());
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
    if (fd == socket_.get()) {
      Accept();
    } else if (!sessions_.at(fd)->Receive().ok()) {
      epoll_ctl(watched_.get(), EPOLL_CTL_DEL, fd, nullptr);
      sessions_.erase(fd);
    }
  }
}

void LocalListener::Accept() {
  UniqueFd client(
      accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!client.valid()) {
    // Out of descriptors, the same client would be reported again at once.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return;
  }
  absl::StatusOr<std::unique_ptr<LocalSession>> session =
      LocalSession::Open(engine_, std::move(client));
  if (!session.ok()) return;
  const int fd = (*session)->socket();
  if (Watch(fd).ok()) sessions_[fd] = *std::move(session);
}

}  // namespace peercopy
