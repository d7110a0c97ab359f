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

void Window::StartUpload(int pane, CopySpec spec, bool repeatable) {
  spec.source = buffer_.ref();
  spec.source_offset = pane * kPaneBytes;
  Start(copies_[pane] = {std::move(spec), repeatable});
}

void Window::StartDownload(int pane, CopySpec spec) {
  spec.destination = buffer_.ref();
  spec.destination_offset = pane * kPaneBytes;
  Start(copies_[pane] = {std::move(spec), true});
}

absl::Status Window::Finish(int pane, Connection& connection,
                            const CallOptions& options) {
  Copy& copy = copies_[pane];
  if (copy.ticket == nullptr) return absl::OkStatus();
  return connection.Persist(options, [&] {
    if (copy.ticket == nullptr) Start(copy);
    return copy.repeatable ? Repeatable(Await(copy, options))
                           : Await(copy, options);
  });
}

absl::Status Window::Await(Copy& copy, const CallOptions& options) {
  absl::Status status = channel_->ring().Finish(*copy.ticket, options).status();
  if (copy.ticket->done()) copy.ticket = nullptr;
  return status;
}

void Window::Abandon() {
  for (Copy& copy : copies_) {
    if (copy.ticket != nullptr) {
      Await(copy, CallOptions::Timeout({})).IgnoreError();
    }
  }
}

bool Window::reusable() const {
  return !channel_->ring().closed() &&
         std::ranges::all_of(
             copies_, [](const Copy& copy) { return copy.ticket == nullptr; });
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
