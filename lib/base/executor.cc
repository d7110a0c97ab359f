#include "lib/base/executor.h"

#include <utility>

namespace peercopy {

void ThreadPool::Post(Task task) {
  {
    MutexLock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() > idle_ && threads_.size() < max_threads_ && !stopping_) {
      threads_.emplace_back([this] {
        while (Task next = Take()) next();
      });
    }
  }
  changed_.NotifyOne();
}

void ThreadPool::Stop() {
  std::vector<std::jthread> joined;
  MutexLock lock(mutex_);
  stopping_ = true;
  joined.swap(threads_);
  changed_.NotifyAll();
}

Task ThreadPool::Take() {
  MutexLock lock(mutex_);
  ++idle_;
  while (tasks_.empty() && !stopping_) changed_.Wait(mutex_);
  --idle_;
  if (tasks_.empty()) return nullptr;
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

void ExecutorShare::Post(Task task) {
  MutexLock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (running_ == at_once_) return;
  ++running_;
  shared_.Post([this] {
    while (Task next = Take()) next();
  });
}

Task ExecutorShare::Take() {
  MutexLock lock(mutex_);
  if (tasks_.empty()) {
    --running_;
    return nullptr;
  }
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

}  // namespace peercopy
