#include "client/cpp/fork_guard.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "absl/base/no_destructor.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

// Written only in a child, while that has one thread.
bool forked = false;
Mutex mutex;
absl::NoDestructor<std::set<int>> descriptors ABSL_GUARDED_BY(mutex);

void BeforeFork() ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) { mutex.Lock(); }
void InParent() ABSL_UNLOCK_FUNCTION(mutex) { mutex.Unlock(); }
void InChild() ABSL_UNLOCK_FUNCTION(mutex) {
  if (!forked) {
    for (const int fd : *descriptors) close(fd);
  }
  forked = true;
  mutex.Unlock();
}

}  // namespace

void WatchForForks() {
  static std::once_flag once;
  std::call_once(once, pthread_atfork, BeforeFork, InParent, InChild);
}

bool Forked() { return forked; }

absl::Status CheckNotForked() {
  if (!forked) return absl::OkStatus();
  return Error(Reason::kForked,
               "peercopy cannot be used in a child that was forked after its "
               "parent connected; "
               "start the child with exec (multiprocessing's \"spawn\")");
}

ClosedInChild::ClosedInChild(int fd) : fd_(fd) {
  MutexLock lock(mutex);
  descriptors->insert(fd_);
}

ClosedInChild::~ClosedInChild() {
  MutexLock lock(mutex);
  descriptors->erase(fd_);
}

}  // namespace peercopy
