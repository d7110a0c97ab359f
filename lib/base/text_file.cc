#include "lib/base/text_file.h"

#include <cerrno>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "peercopy/errors.h"

namespace peercopy {

absl::StatusOr<std::string> ReadTextFile(const std::string& path,
                                         uint64_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char piece[64 * kKiB];
       file.read(piece, sizeof piece) || file.gcount() > 0;) {
    text.append(piece, file.gcount());
    if (text.size() > most_bytes) {
      return Error(Reason::kInvalidRequest, "it is over %s, which is the limit",
                   FormatSize(most_bytes));
    }
  }
  if (!file.eof()) return absl::ErrnoToStatus(errno, "cannot read it");
  if (absl::StrContains(text, '\0')) {
    return Error(Reason::kInvalidRequest,
                 "it is UTF-16 or not text; save it as UTF-8");
  }
  return absl::StrReplaceAll(
      text,
      {{"\r\n", "\n"}, {"\r", "\n"}, {"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}});
}

}  // namespace peercopy
