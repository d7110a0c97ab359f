#ifndef PEERCOPY_CLIENT_FORMATS_ELEMENTS_H_
#define PEERCOPY_CLIENT_FORMATS_ELEMENTS_H_

#include "absl/status/status.h"
#include "peercopy/tensors.h"

namespace peercopy::formats {

// Checks that two layouts are well formed and of one shape, and that their
// types are the same or are float32 and float64.
absl::Status CheckConvertible(const Layout& from, const Layout& to);

// Copies each element to its place in `destination`, leaving any gaps as they
// are. The layouts have passed the check above. The two arrays may have any
// alignment and must not overlap.
void ConvertElements(const Layout& from, const char* source, const Layout& to,
                     char* destination);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_ELEMENTS_H_
