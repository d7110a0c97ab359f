#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "client/formats/npy.h"
#include "lib/base/layout.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const auto header = peercopy::formats::ParseNpy(file, size);
  if (!header.ok()) return 0;
  const uint64_t span = peercopy::SpanOf(header->layout).value();
  if (header->data_offset + span != size || span % header->swap_bytes != 0) {
    std::abort();
  }
  return 0;
}
