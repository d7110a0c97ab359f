#ifndef PEERCOPY_CLIENT_CPP_BATCH_STORE_H_
#define PEERCOPY_CLIENT_CPP_BATCH_STORE_H_

#include <cstdint>
#include <memory>

#include "client/cpp/windows.h"

namespace peercopy {

// Puts batches' descriptions where the daemon can read them, one after the
// other in a window. Thread safe.
class BatchStore {
 public:
  struct Entry {
    // Says where the description is.
    CopySpec pointer;
    // Must be kept until the daemon has finished with the batch.
    std::shared_ptr<void> window;
  };

  absl::StatusOr<Entry> Store(const Client& client,
                              const std::shared_ptr<LocalChannel>& channel,
                              const BatchSpec& spec, const CallOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Windows come back here when their last batch has ended.
  const std::shared_ptr<WindowPool> spare_ = std::make_shared<WindowPool>();
  Mutex mutex_;
  std::shared_ptr<Window> current_ ABSL_GUARDED_BY(mutex_);
  uint64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_BATCH_STORE_H_
