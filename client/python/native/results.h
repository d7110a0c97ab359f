#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_RESULTS_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_RESULTS_H_

// What Python gets back from calls that move bytes.

#include "peercopy/client.h"

namespace peercopy::python {

// Python's CopyResult.
struct Copied {
  Client client;
  CopyResult result;
};

// Python's Stored.
struct Loaded : Moved {
  Client client;
  BufferInfo buffer;
};

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_RESULTS_H_
