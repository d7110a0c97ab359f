// Pinned host buffers, mapped here, through which bulk data goes.

#ifndef PEERCOPY_CLIENT_CPP_WINDOWS_H_
#define PEERCOPY_CLIENT_CPP_WINDOWS_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cpp/connection.h"
#include "client/cpp/local_channel.h"
#include "lib/base/mutex.h"
#include "lib/base/units.h"
#include "peercopy/client.h"

namespace peercopy {

// Two panes: the daemon copies one while a thread works on the other.
class Window {
 public:
  static constexpr int kPanes = 2;
  // Smaller ones lose speed on the link; larger ones take longer to pin.
  static constexpr uint64_t kPaneBytes = 2 * kMiB;

  static absl::StatusOr<std::unique_ptr<Window>> Open(
      const Client& client, std::shared_ptr<LocalChannel> channel,
      const CallOptions& options, uint64_t size = kPanes * kPaneBytes);

  BufferRef buffer() const { return buffer_.ref(); }
  absl::Span<char> bytes() const {
    return {static_cast<char*>(mapping_.data()), mapping_.size()};
  }
  absl::Span<char> pane(int index) const {
    return bytes().subspan(index * kPaneBytes, kPaneBytes);
  }

  // Each starts a copy. `spec` gives its other end and its size. A download may
  // always run twice.
  void StartUpload(int pane, CopySpec spec, bool repeatable);
  void StartDownload(int pane, CopySpec spec);
  // Waits for the pane's copy, if it has one.
  absl::Status Finish(int pane, Connection& connection,
                      const CallOptions& options);
  // After a failure: cancels what is left, and waits for it to stop.
  void Abandon();

  bool reusable() const;

 private:
  Window(std::shared_ptr<LocalChannel> channel, ScopedBuffer buffer,
         Mapping mapping)
      : channel_(std::move(channel)),
        buffer_(std::move(buffer)),
        mapping_(std::move(mapping)) {}

  struct Copy {
    CopySpec spec;
    bool repeatable = false;
    TicketPtr ticket;
  };

  void Start(Copy& copy) {
    copy.ticket = channel_->ring().Submit(wire::RingKind::kCopy, copy.spec);
  }
  absl::Status Await(Copy& copy, const CallOptions& options);

  const std::shared_ptr<LocalChannel> channel_;
  const ScopedBuffer buffer_;
  const Mapping mapping_;
  Copy copies_[kPanes];
};
using WindowPtr = std::unique_ptr<Window>;

// Keeps windows between calls, because pinning one takes milliseconds. Thread
// safe.
class WindowPool {
 public:
  // Null if there is none of that size or more.
  WindowPtr Take(uint64_t size = 0) ABSL_LOCKS_EXCLUDED(mutex_);
  void Return(WindowPtr window) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Mutex mutex_;
  std::vector<WindowPtr> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_WINDOWS_H_
