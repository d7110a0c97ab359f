#ifndef PEERCOPY_LIB_MEMORY_REAPER_H_
#define PEERCOPY_LIB_MEMORY_REAPER_H_

#include <memory>
#include <vector>

#include "lib/base/executor.h"
#include "lib/base/mutex.h"

namespace peercopy {

// Destroys driver objects in the background, so that dropping the last
// reference to one never stalls a device loop or a thread that holds a lock.
class Reaper {
 public:
  // `executor` must be stopped before this is destroyed.
  explicit Reaper(Executor& executor) : executor_(executor) {}
  ~Reaper() { Drain(); }

  template <typename T>
  std::shared_ptr<T> Adopt(std::unique_ptr<T> object) {
    return {object.release(),
            [this](T* dead) { Bury([dead] { delete dead; }); }};
  }

  // Returns once all that has been dropped so far is destroyed. Slow.
  void Drain() ABSL_LOCKS_EXCLUDED(draining_, mutex_);

 private:
  void Bury(Task destroy) ABSL_LOCKS_EXCLUDED(mutex_);

  Executor& executor_;
  Mutex draining_ ABSL_ACQUIRED_BEFORE(mutex_);
  Mutex mutex_;
  std::vector<Task> dead_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_REAPER_H_
