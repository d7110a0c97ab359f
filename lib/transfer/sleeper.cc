#include "lib/transfer/sleeper.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <iterator>

#include "absl/log/check.h"
#include "absl/time/time.h"

namespace peercopy {

Sleeper::Sleeper()
    : doorbells_(epoll_create1(EPOLL_CLOEXEC)),
      own_doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  QCHECK_OK(AddDoorbell(own_doorbell_.get()));
}

absl::Status Sleeper::AddDoorbell(int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET};
  if (epoll_ctl(doorbells_.get(), EPOLL_CTL_ADD, fd, &event) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "epoll_ctl");
}

void Sleeper::RemoveDoorbell(int fd) {
  epoll_ctl(doorbells_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

void Sleeper::Sleep(std::optional<Duration> timeout) {
  // epoll_wait() alone cannot wait for less than a millisecond.
  pollfd any{.fd = doorbells_.get(), .events = POLLIN};
  const timespec limit =
      absl::ToTimespec(absl::FromChrono(timeout.value_or(Duration())));
  if (ppoll(&any, 1, timeout ? &limit : nullptr, nullptr) > 0) {
    epoll_event rung[64];
    epoll_wait(doorbells_.get(), rung, std::size(rung), 0);
  }
  ready_ = false;
}

void Sleeper::Wake() {
  if (ready_ && ready_.exchange(false)) eventfd_write(own_doorbell_.get(), 1);
}

}  // namespace peercopy
