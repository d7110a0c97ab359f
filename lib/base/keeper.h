#ifndef PEERCOPY_LIB_BASE_KEEPER_H_
#define PEERCOPY_LIB_BASE_KEEPER_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

// A short note, and perhaps a descriptor.
struct Kept {
  std::string text;
  UniqueFd fd;
};
using KeptMap = std::map<std::string, Kept, std::less<>>;

// Under these keys are the verdicts on links, which include that one killed its
// tester.
inline constexpr std::string_view kLinkKeys = "link/";

// Holds what must outlive this process. Calls are thread safe and slow, and
// have taken effect when they return.
class Keeper {
 public:
  virtual ~Keeper() = default;

  // Replaces what `key` had. The keeper takes a duplicate of `fd`.
  absl::Status Put(std::string_view key, std::string_view text, int fd = -1) {
    return Store(key, text, fd);
  }
  virtual void Erase(std::string_view key) = 0;
  // What is under the keys that start with `prefix`, by the rest of each key.
  virtual absl::StatusOr<KeptMap> List(std::string_view prefix) = 0;

  // Empty if there is none.
  absl::StatusOr<Kept> Get(std::string_view key) {
    absl::StatusOr<KeptMap> found = List(key);
    if (!found.ok()) return found.status();
    return std::move((*found)[""]);
  }

 private:
  virtual absl::Status Store(std::string_view key, std::string_view text,
                             int fd) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_KEEPER_H_
