#include "lib/base/shared_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <bitset>
#include <cerrno>
#include <cstring>
#include <numeric>
#include <utility>

#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy {
namespace {

// Containers often deny this call, which costs only speed.
void PreferNode(void* data, uint64_t size, int node) {
  std::bitset<1024> nodes;
  if (node < 0 || static_cast<size_t>(node) >= nodes.size()) return;
  nodes.set(node);
  syscall(SYS_mbind, data, size, MPOL_PREFERRED, &nodes, nodes.size(), 0);
}

}  // namespace

absl::StatusOr<SharedMemory> SharedMemory::Create(uint64_t size,
                                                  int numa_node) {
  const auto failed = [size](const char* call) {
    const int error = errno;
    return Error(error == EMFILE || error == ENFILE ? Reason::kLimitReached
                                                    : Reason::kOutOfHostMemory,
                 "cannot get %s of host memory: %s: %s", FormatSize(size), call,
                 std::strerror(error));
  };
  UniqueFd fd(memfd_create("peercopy", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid()) return failed("memfd_create");
  if (ftruncate(fd.get(), size) != 0) return failed("ftruncate");
  if (fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) !=
      0) {
    return failed("fcntl");
  }
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* data = mmap(nullptr, size, kAccess, MAP_SHARED, fd.get(), 0);
  if (data == MAP_FAILED) return failed("mmap");
  SharedMemory memory(std::move(fd), static_cast<char*>(data), size);

  PreferNode(data, size, numa_node);
  if (TEMP_FAILURE_RETRY(fallocate(memory.fd(), 0, 0, size)) != 0) {
    return failed("fallocate");
  }
  // Takes the page faults now, in bulk, and not during the first copy.
  if (mmap(data, size, kAccess, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
           memory.fd(), 0) == MAP_FAILED) {
    return failed("mmap");
  }
  return memory;
}

absl::StatusOr<SharedMemory> SharedMemory::Import(
    absl::Span<const UniqueFd> fds, absl::Span<const uint64_t> sizes,
    bool writable) {
  const uint64_t total = std::reduce(sizes.begin(), sizes.end());
  void* data = mmap(nullptr, total, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, "mmap");
  SharedMemory memory({}, static_cast<char*>(data), total);
  char* next = memory.data();
  for (size_t i = 0; i < sizes.size(); next += sizes[i++]) {
    if (mmap(next, sizes[i], PROT_READ | (writable ? PROT_WRITE : 0),
             MAP_SHARED | MAP_FIXED, fds[i].get(), 0) == MAP_FAILED) {
      return absl::ErrnoToStatus(errno, "mmap");
    }
  }
  return memory;
}

absl::StatusOr<SharedMemory> SharedMemory::Adopt(UniqueFd fd, uint64_t size) {
  struct stat file;
  struct statfs system;
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      fstatfs(fd.get(), &system) != 0 || system.f_type != TMPFS_MAGIC ||
      fstat(fd.get(), &file) != 0 || !std::cmp_equal(file.st_size, size)) {
    return Error(Reason::kInvalidRequest,
                 "the descriptor is not %d bytes of sealed memory", size);
  }
  ASSIGN_OR_RETURN(SharedMemory memory, Import({&fd, 1}, {size}, true));
  memory.fd_ = std::move(fd);
  return memory;
}

void SharedMemory::Unmap::operator()(char* data) const { munmap(data, size); }

}  // namespace peercopy
