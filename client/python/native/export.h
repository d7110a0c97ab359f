// Hands a view to other libraries, through DLPack or the buffer protocol.

#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_EXPORT_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_EXPORT_H_

#include <nanobind/stl/pair.h>

#include <utility>

#include "client/python/native/view.h"

namespace peercopy::python {

using IntPair = std::pair<int, int>;

IntPair DlpackDevice(const View& view);

nb::object ToDlpack(const View& view, std::optional<IntPair> max_version,
                    std::optional<IntPair> device, std::optional<bool> copy);

// The buffer protocol's two slots. `view` may throw.
int GetBuffer(PyObject* owner, absl::FunctionRef<const View&()> view,
              Py_buffer* out, int flags);
void ReleaseBuffer(PyObject* owner, Py_buffer* buffer);

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_EXPORT_H_
