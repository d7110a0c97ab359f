#include "lib/memory/reaper.h"

#include <utility>

namespace peercopy {

void Reaper::Bury(Task destroy) {
  MutexLock lock(mutex_);
  dead_.push_back(std::move(destroy));
  if (dead_.size() == 1) executor_.Post([this] { Drain(); });
}

void Reaper::Drain() {
  MutexLock one_at_a_time(draining_);
  // Destroying one object can drop the last reference to another.
  while (true) {
    std::vector<Task> dead;
    {
      MutexLock lock(mutex_);
      dead.swap(dead_);
    }
    if (dead.empty()) return;
    for (Task& destroy : dead) destroy();
  }
}

}  // namespace peercopy
