#include "client/cpp/windows.h"

#include <algorithm>
#include <utility>

#include "absl/memory/memory.h"
#include "client/cpp/waiting.h"
#include "lib/base/status.h"

namespace peercopy {

absl::StatusOr<WindowPtr> Window::Open(const Client& client,
                                       std::shared_ptr<LocalChannel> channel,
                                       const CallOptions& options,
                                       uint64_t size) {
  ASSIGN_OR_RETURN(ScopedBuffer buffer,
                   client.AllocateScoped(size, "", Location::kHost, options));
  ASSIGN_OR_RETURN(Mapping mapping,
                   client.Map(buffer.ref(), MapAccess::kReadWrite, options));
  return absl::WrapUnique(
      new Window(std::move(channel), std::move(buffer), std::move(mapping)));
}

void Window::StartUpload(int pane, CopySpec spec) {
  spec.source = buffer_.ref();
  spec.source_offset = pane * kPaneBytes;
  copies_[pane] = channel_->ring().Submit(wire::RingKind::kCopy, spec);
}

void Window::StartDownload(int pane, CopySpec spec) {
  spec.destination = buffer_.ref();
  spec.destination_offset = pane * kPaneBytes;
  copies_[pane] = channel_->ring().Submit(wire::RingKind::kCopy, spec);
}

absl::Status Window::Finish(int pane, const CallOptions& options) {
  if (copies_[pane] == nullptr) return absl::OkStatus();
  absl::Status status =
      channel_->ring().Finish(*copies_[pane], options).status();
  if (copies_[pane]->done()) copies_[pane] = nullptr;
  return status;
}

void Window::Abandon() {
  for (int pane = 0; pane < kPanes; ++pane) {
    Finish(pane, CallOptions::Timeout({})).IgnoreError();
  }
}

bool Window::reusable() const {
  return !channel_->ring().closed() &&
         std::ranges::all_of(
             copies_, [](const TicketPtr& copy) { return copy == nullptr; });
}

WindowPtr WindowPool::Take(uint64_t size) {
  while (true) {
    WindowPtr window;
    {
      MutexLock lock(mutex_);
      if (idle_.empty()) return nullptr;
      window = std::move(idle_.back());
      idle_.pop_back();
    }
    if (window->reusable() && window->bytes().size() >= size) return window;
  }
}

void WindowPool::Return(WindowPtr window) {
  constexpr size_t kMaxIdle = 16;
  window->Abandon();
  MutexLock lock(mutex_);
  if (window->reusable() && idle_.size() < kMaxIdle) {
    idle_.push_back(std::move(window));
  }
}

}  // namespace peercopy
