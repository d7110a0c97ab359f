#ifndef PEERCOPY_CLIENT_CLI_OUTPUT_H_
#define PEERCOPY_CLIENT_CLI_OUTPUT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "nlohmann/json.hpp"
#include "peercopy/types.h"

namespace indicators {
class ProgressBar;
}

namespace peercopy::cli {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

// Columns padded to line up.
std::string Table(const std::vector<Row>& rows);

// Such as "1 GiB in 21.4 ms, 50.2 GB/s".
std::string Speed(uint64_t bytes, double seconds);

// Such as "gpu0" or "gpu0 (host memory)".
std::string Where(const BufferInfo& buffer);

// Such as "float32[2,3]" or "12 tensors". Empty for plain bytes.
std::string Holds(const BufferInfo& buffer);

Json ToJson(const Layout& layout);
Json ToJson(const BufferInfo& buffer);
Json ToJson(const KernelInfo& kernel);
Json ToJson(const CopyResult& result);

// A line about a copy. A new buffer's name and place stand in for `label`.
std::string Summary(const std::string& label, const CopyResult& result);

// Results go to standard output; progress and errors to standard error.
class Output {
 public:
  explicit Output(bool json);
  ~Output();

  // Prints whichever of the two was asked for. Empty text prints nothing.
  void Print(const Json& json, std::string_view text);
  // Prints the buffer, or gives the error back.
  absl::Status Print(const absl::StatusOr<BufferInfo>& buffer);
  void PrintError(const absl::Status& status);
  // Leaves standard output to the data.
  void PrintToStderr() { to_stderr_ = true; }

  // Draws a bar if standard error is a terminal and the work has taken a while.
  void ShowProgress(uint64_t done, uint64_t total);

 private:
  void ClearProgress();

  const bool json_;
  bool to_stderr_ = false;
  const Instant started_ = Clock().Now();
  Instant next_drawing_;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_OUTPUT_H_
