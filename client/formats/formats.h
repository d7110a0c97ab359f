#ifndef PEERCOPY_CLIENT_FORMATS_FORMATS_H_
#define PEERCOPY_CLIENT_FORMATS_FORMATS_H_

// Files of arrays as the bytes of a buffer, and back. docs/files.md describes
// the formats.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/byte_range.h"
#include "peercopy/tensors.h"

namespace peercopy::formats {

// What a buffer holds. At most one of `layout` and `set` is given; neither
// means plain bytes, which are saved as a uint8 vector.
struct Contents {
  uint64_t size = 0;
  std::optional<Layout> layout;
  std::optional<TensorSet> set;
};

// A file, or a model's shards, as the bytes of a buffer.
class Input {
 public:
  // `text_type` is the element type for a text file, which otherwise has the
  // one it declares, or float64. Giving it for another format is an error.
  static absl::StatusOr<std::unique_ptr<Input>> Open(
      const std::string& path, std::optional<ElementType> text_type);

  virtual ~Input() = default;

  const Contents& contents() const { return contents_; }

  // Thread safe. The padding between tensors reads as zeros.
  virtual absl::Status ReadAt(uint64_t offset, absl::Span<char> into) const = 0;

  // Fails if a file changed while it was read.
  virtual absl::Status Finish() const = 0;

 protected:
  explicit Input(Contents contents) : contents_(std::move(contents)) {}

 private:
  Contents contents_;
};

using Writer = absl::FunctionRef<absl::Status(std::string_view)>;

// A file is its pieces, one after the other.
struct OutputPiece {
  // Written first; may be empty.
  std::string header;
  // Then these bytes of the buffer; may be empty.
  ByteRange range;
  // If set, the range is not written as it is: this gets all of its bytes and
  // writes what stands for them, a few MiB at a time. Never set for an empty
  // range.
  std::function<absl::Status(std::string_view bytes, Writer write)> convert;
};

// Picks the format by the extension, and opens nothing. Every refusal comes
// from here, before anything is written.
absl::StatusOr<std::vector<OutputPiece>> PlanOutput(const std::string& path,
                                                    const Contents& contents);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_FORMATS_H_
