#ifndef PEERCOPY_LIB_BASE_EXECUTOR_H_
#define PEERCOPY_LIB_BASE_EXECUTOR_H_

#include <deque>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "lib/base/mutex.h"

namespace peercopy {

using Task = absl::AnyInvocable<void()>;

// Runs tasks later, in any order, and never inside Post().
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void Post(Task task) = 0;
  // Finishes the tasks at hand. Later ones are never run.
  virtual void Stop() = 0;
};

// Starts threads as they are needed, up to a limit.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(size_t max_threads) : max_threads_(max_threads) {}
  ~ThreadPool() override { Stop(); }

  void Post(Task task) override;
  void Stop() override;

 private:
  // Waits for a task. Empty means stop.
  Task Take();

  const size_t max_threads_;
  Mutex mutex_;
  CondVar changed_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);
  size_t idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

// Runs a few tasks at a time on an executor that others use too, and which must
// be stopped before this is destroyed.
class ExecutorShare final : public Executor {
 public:
  ExecutorShare(Executor& shared, size_t at_once)
      : shared_(shared), at_once_(at_once) {}

  void Post(Task task) override;
  void Stop() override { shared_.Stop(); }

 private:
  // Empty means that there is none, and ends a run of tasks.
  Task Take();

  Executor& shared_;
  const size_t at_once_;
  Mutex mutex_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_EXECUTOR_H_
