#ifndef PEERCOPY_CLIENT_FORMATS_NUMBERS_H_
#define PEERCOPY_CLIENT_FORMATS_NUMBERS_H_

// One element as text. An element is given by its bits, in the low end of a
// uint64_t.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peercopy/tensors.h"

namespace peercopy::formats {

// The rest are for types that pass this.
absl::Status CheckTextType(ElementType type);

// Floats round to the nearest, and integers must be exact. An error's message
// is to follow the text, as "is not a number" does.
absl::StatusOr<uint64_t> ParseNumber(ElementType type, std::string_view text);

// The fewest digits that read back as `bits`, but for a NaN's payload.
void AppendNumber(ElementType type, uint64_t bits, std::string& out);

bool IsNan(ElementType type, uint64_t bits);
// Whether it is a NaN that neither "nan" nor "-nan" reads as.
bool HasNanPayload(ElementType type, uint64_t bits);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_NUMBERS_H_
