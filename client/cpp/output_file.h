#ifndef PEERCOPY_CLIENT_CPP_OUTPUT_FILE_H_
#define PEERCOPY_CLIENT_CPP_OUTPUT_FILE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/byte_io.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

// Writes a regular file beside its path and moves it there at Commit(), so that
// a failure leaves no partial file. Pipes and devices are written directly.
class OutputFile {
 public:
  static absl::StatusOr<std::unique_ptr<OutputFile>> Open(
      const std::string& path);
  ~OutputFile();

  ByteSink sink() const;
  absl::Status Commit();

 private:
  OutputFile(UniqueFd fd, std::string path, std::string draft)
      : fd_(std::move(fd)), path_(std::move(path)), draft_(std::move(draft)) {}

  UniqueFd fd_;
  const std::string path_;
  // Empty if the path is written directly, or once committed.
  std::string draft_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_OUTPUT_FILE_H_
