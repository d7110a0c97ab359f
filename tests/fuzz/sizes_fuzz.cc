// Sizes, names and addresses, as users type them.

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lib/base/names.h"
#include "lib/base/network.h"
#include "lib/base/units.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const auto safe = [](std::string_view message) {
    return std::ranges::none_of(message, absl::ascii_iscntrl);
  };
  const absl::StatusOr<uint64_t> bytes = peercopy::ParseSize(text);
  CHECK(safe(bytes.status().message()));
  if (bytes.ok()) {
    CHECK_EQ(peercopy::ParseSize(absl::StrCat(*bytes)).value(), *bytes);
  }
  const absl::Status name = peercopy::CheckName(text);
  CHECK(safe(name.ok() ? text : name.message()));
  CHECK(safe(peercopy::SplitHostPort(text).status().message()));
  return 0;
}
