#include "client/cpp/batch_store.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "client/cpp/waiting.h"
#include "lib/base/status.h"
#include "lib/wire/batch_format.h"

namespace peercopy {

absl::StatusOr<BatchStore::Entry> BatchStore::Store(
    const Client& client, const std::shared_ptr<LocalChannel>& channel,
    const BatchSpec& spec, const CallOptions& options) {
  const uint64_t size = wire::EncodedSize(spec.parts);
  std::shared_ptr<Window> window;
  uint64_t offset = 0;
  {
    MutexLock lock(mutex_);
    // With no batch left in it, its start is the likeliest to be in a cache.
    if (current_.use_count() == 1) used_ = 0;
    std::atomic_thread_fence(std::memory_order_acquire);
    if (current_ != nullptr && current_->reusable() &&
        size <= current_->bytes().size() - used_) {
      window = current_;
      offset = std::exchange(used_, used_ + size);
    }
  }
  if (window == nullptr) {
    WindowPtr fresh = spare_->Take(size);
    if (fresh == nullptr) {
      ASSIGN_OR_RETURN(fresh,
                       Window::Open(client, channel, ForSteps(options),
                                    std::max(std::bit_ceil(size), 2 * kMiB)));
    }
    window.reset(fresh.release(), [spare = spare_](Window* unused) {
      spare->Return(WindowPtr(unused));
    });
    std::shared_ptr<Window> previous;
    MutexLock lock(mutex_);
    previous = std::exchange(current_, window);
    used_ = size;
  }
  wire::EncodeParts(spec.parts, window->bytes().data() + offset);
  return Entry{{.source = window->buffer(),
                .source_offset = offset,
                .size = size,
                .route = spec.route,
                .raise_counter = spec.raise_counter},
               window};
}

}  // namespace peercopy
