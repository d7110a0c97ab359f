#ifndef PEERCOPY_CLIENT_FORMATS_DETECT_H_
#define PEERCOPY_CLIENT_FORMATS_DETECT_H_

// Which format a file has.

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/formats/input_file.h"

namespace peercopy::formats {

enum class Format { kSafetensors, kIndex, kNpy, kText };

std::optional<Format> FormatOfName(std::string_view path);

// What the name of a text file puts between columns: a comma, a tab or a space.
char SeparatorOfName(std::string_view path);

// Trusts the first bytes over the name. A file of no format is refused by what
// it seems to be instead.
absl::StatusOr<Format> DetectFormat(const InputFile& file);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_DETECT_H_
