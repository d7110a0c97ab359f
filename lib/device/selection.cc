#include "lib/device/selection.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy {

std::string CanonicalUuid(std::string_view uuid) {
  if (uuid.size() > 4 && uuid[3] == '-') uuid.remove_prefix(4);
  return absl::AsciiStrToLower(uuid);
}

absl::StatusOr<std::vector<int>> SelectDevices(
    absl::Span<const std::string> wanted, absl::Span<const std::string> uuids) {
  std::vector<int> selected;
  for (const std::string& item : wanted) {
    size_t index = 0;
    if (!absl::SimpleAtoi(item, &index)) {
      index = std::ranges::find(uuids,
                                CanonicalUuid(absl::StripAsciiWhitespace(item)),
                                CanonicalUuid) -
              uuids.begin();
    }
    if (index >= uuids.size()) {
      return Error(Reason::kDeviceNotFound,
                   "there is no device %s; give a UUID or a number below %d",
                   Quote(item), uuids.size());
    }
    if (absl::c_linear_search(selected, static_cast<int>(index))) {
      return Error(Reason::kInvalidRequest, "device %s is listed twice",
                   Quote(item));
    }
    selected.push_back(index);
  }
  return selected;
}

}  // namespace peercopy
