#ifndef PEERCOPY_LIB_BASE_SHARED_MEMORY_H_
#define PEERCOPY_LIB_BASE_SHARED_MEMORY_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

inline constexpr uint64_t kPageBytes = 4096;

// Zeroed host memory in a memfd. Its size is sealed and its pages reserved, so
// no access can end in SIGBUS, and it does not count against /dev/shm.
class SharedMemory {
 public:
  // Prefers `numa_node` unless that is negative.
  static absl::StatusOr<SharedMemory> Create(uint64_t size, int numa_node = -1);

  // Maps memory that another process created, as one range. It keeps no
  // descriptor. Each size is a multiple of the page.
  static absl::StatusOr<SharedMemory> Import(absl::Span<const UniqueFd> fds,
                                             absl::Span<const uint64_t> sizes,
                                             bool writable);

  // Takes over what Create() made in another process. It checks that `fd` is
  // such a thing, so that may come from a client.
  static absl::StatusOr<SharedMemory> Adopt(UniqueFd fd, uint64_t size);

  char* data() const { return mapping_.get(); }
  uint64_t size() const { return mapping_.get_deleter().size; }
  int fd() const { return fd_.get(); }

 private:
  struct Unmap {
    void operator()(char* data) const;
    uint64_t size;
  };

  SharedMemory(UniqueFd fd, char* data, uint64_t size)
      : fd_(std::move(fd)), mapping_(data, Unmap{size}) {}

  UniqueFd fd_;
  std::unique_ptr<char, Unmap> mapping_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_SHARED_MEMORY_H_
