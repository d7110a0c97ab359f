#include "lib/base/host_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace peercopy {

uint64_t HostMemoryLimit(const std::filesystem::path& root) {
  uint64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // Each line is "id:controllers:path"; version 2 lists no controllers.
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const bool v2 = fields[1].empty();
    if (!v2 && !absl::StrContains(fields[1], "memory")) continue;
    const auto mount = root / (v2 ? "sys/fs/cgroup" : "sys/fs/cgroup/memory");
    auto group = std::filesystem::path(fields[2]).relative_path();
    for (;; group = group.parent_path()) {
      std::ifstream file(mount / group /
                         (v2 ? "memory.max" : "memory.limit_in_bytes"));
      if (uint64_t bytes = 0; file >> bytes) limit = std::min(limit, bytes);
      if (group.empty()) break;
    }
  }
  return limit;
}

int UsableCores() {
  cpu_set_t cores;
  // The call fails only on a host with more cores than the set can hold.
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                         : CPU_SETSIZE;
}

}  // namespace peercopy
