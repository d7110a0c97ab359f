#ifndef PEERCOPY_CLIENT_FORMATS_STRICT_JSON_H_
#define PEERCOPY_CLIENT_FORMATS_STRICT_JSON_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace peercopy::formats {

// Refuses deep nesting, and duplicate keys, of which the library would keep the
// last.
absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view text);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_STRICT_JSON_H_
