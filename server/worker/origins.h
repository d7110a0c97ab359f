#ifndef PEERCOPY_SERVER_WORKER_ORIGINS_H_
#define PEERCOPY_SERVER_WORKER_ORIGINS_H_

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "lib/base/status.h"

namespace peercopy {

// Where in the config file the settings of one table are, for the checks that
// come after it has been read. A setting that a flag gave has no origin.
class Origins {
 public:
  void Add(std::string name, std::string origin) {
    origins_[std::move(name)] = std::move(origin);
  }

  // `status`, with the origin of the first of these settings that has one.
  absl::Status Blame(std::initializer_list<std::string_view> names,
                     const absl::Status& status) const {
    for (const std::string_view name : names) {
      const auto found = origins_.find(name);
      if (found != origins_.end()) return Annotate(status, found->second);
    }
    return status;
  }

 private:
  std::map<std::string, std::string, std::less<>> origins_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_ORIGINS_H_
