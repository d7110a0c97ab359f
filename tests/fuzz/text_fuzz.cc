#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "client/formats/text.h"
#include "lib/base/layout.h"

// Whatever is read must be the same once saved and read again.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace formats = peercopy::formats;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  for (const char separator : {' ', ',', '\t'}) {
    const auto array = formats::ParseText(text, separator, std::nullopt);
    if (!array.ok()) continue;
    if (peercopy::SpanOf(array->layout).value() != array->bytes.size()) {
      std::abort();
    }
    const formats::OutputPiece piece =
        formats::PlanText({.layout = array->layout}, separator).value();
    std::string saved = piece.header;
    const auto write = [&](std::string_view more) {
      saved.append(more);
      return absl::OkStatus();
    };
    if (piece.convert) piece.convert(array->bytes, write).IgnoreError();
    const formats::TextArray again =
        formats::ParseText(saved, separator, std::nullopt).value();
    if (again.layout != array->layout || again.bytes != array->bytes) {
      std::abort();
    }
  }
  return 0;
}
