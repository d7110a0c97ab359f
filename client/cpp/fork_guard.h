// Neither gRPC, CUDA nor the library's threads survive fork(). In a child,
// calls fail and destructors leave everything alone.

#ifndef PEERCOPY_CLIENT_CPP_FORK_GUARD_H_
#define PEERCOPY_CLIENT_CPP_FORK_GUARD_H_

#include <memory>

#include "absl/status/status.h"

namespace peercopy {

// Called before anything is made that a child could not use.
void WatchForForks();

bool Forked();
absl::Status CheckNotForked();

// A child closes `fd` at once, so that the daemon notices when the parent goes.
class ClosedInChild {
 public:
  explicit ClosedInChild(int fd);
  ~ClosedInChild();
  ClosedInChild(const ClosedInChild&) = delete;
  ClosedInChild& operator=(const ClosedInChild&) = delete;

 private:
  const int fd_;
};

template <typename T>
std::shared_ptr<T> LeakedInChild(T* object) {
  return {object, [](T* last) {
            if (!Forked()) delete last;
          }};
}

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_FORK_GUARD_H_
