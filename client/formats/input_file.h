#ifndef PEERCOPY_CLIENT_FORMATS_INPUT_FILE_H_
#define PEERCOPY_CLIENT_FORMATS_INPUT_FILE_H_

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/unique_fd.h"

namespace peercopy::formats {

// An open regular file. Its errors do not name it.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::string& path);

  const std::string& path() const { return path_; }
  // When it was opened.
  uint64_t size() const { return opened_.st_size; }

  // Fills `into`, which lies within size(). Thread safe.
  absl::Status ReadAt(uint64_t offset, absl::Span<char> into) const;
  absl::StatusOr<std::string> ReadStart(uint64_t most_bytes) const;
  absl::Status CheckUnchanged() const;

 private:
  InputFile(std::string path, UniqueFd fd, const struct stat& opened)
      : path_(std::move(path)), fd_(std::move(fd)), opened_(opened) {}

  std::string path_;
  UniqueFd fd_;
  struct stat opened_;
};

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_INPUT_FILE_H_
