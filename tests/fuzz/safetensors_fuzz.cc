#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "client/formats/safetensors.h"
#include "lib/base/byte_range.h"
#include "lib/base/layout.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  peercopy::formats::ParseShardIndex(file).IgnoreError();
  const auto set = peercopy::formats::ParseSafetensors(file, size);
  if (!set.ok()) return 0;
  for (const peercopy::TensorInfo& tensor : set->tensors) {
    const uint64_t span = peercopy::SpanOf(tensor.layout).value();
    if (!peercopy::Fits(tensor.offset, span, size)) std::abort();
  }
  // Whatever was read can be saved.
  if (!peercopy::formats::PlanSafetensors(*set).ok()) std::abort();
  return 0;
}
