// Shared with device code, and so free of other headers.

#ifndef PEERCOPY_LIB_DEVICE_SEGMENT_H_
#define PEERCOPY_LIB_DEVICE_SEGMENT_H_

#include <cstdint>

namespace peercopy {

// One of many independent copies.
struct Segment {
  uint64_t destination;
  uint64_t source;
  uint64_t size;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_DEVICE_SEGMENT_H_
