#ifndef PEERCOPY_TESTS_SIM_MEMORY_KEEPER_H_
#define PEERCOPY_TESTS_SIM_MEMORY_KEEPER_H_

#include <fcntl.h>

#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/keeper.h"
#include "lib/base/mutex.h"
#include "lib/base/unique_fd.h"

namespace peercopy::test {

// A keeper in this process.
class MemoryKeeper final : public Keeper {
 public:
  void Erase(std::string_view key) override {
    MutexLock lock(mutex_);
    entries_.erase(std::string(key));
  }

  absl::StatusOr<KeptMap> List(std::string_view prefix) override {
    MutexLock lock(mutex_);
    KeptMap found;
    for (const auto& [key, kept] : entries_) {
      if (key.starts_with(prefix)) {
        found[key.substr(prefix.size())] = {kept.text,
                                            Duplicate(kept.fd.get())};
      }
    }
    return found;
  }

 private:
  static UniqueFd Duplicate(int fd) {
    return UniqueFd(fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0));
  }

  absl::Status Store(std::string_view key, std::string_view text,
                     int fd) override {
    MutexLock lock(mutex_);
    entries_[std::string(key)] = {std::string(text), Duplicate(fd)};
    return absl::OkStatus();
  }

  Mutex mutex_;
  KeptMap entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy::test

#endif  // PEERCOPY_TESTS_SIM_MEMORY_KEEPER_H_
