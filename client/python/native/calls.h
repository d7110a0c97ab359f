// How a call from Python is made: without the GIL, open to Ctrl-C, and with
// exceptions for errors.

#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_CALLS_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_CALLS_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "lib/base/executor.h"
#include "peercopy/client.h"

namespace peercopy::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

using Timeout = std::optional<double>;

// Once, on import.
void PrepareCalls();

[[noreturn]] void Raise(const absl::Status& status);

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

CallOptions Options(Timeout timeout = {});

// The same for a call that is held back behind the streams that `stream` means.
CallOptions Options(Timeout timeout, nb::handle stream);

// Raises what a signal handler raised meanwhile.
void WithoutGil(absl::FunctionRef<void()> work);

// Gives the value of `call`, which returns a status or a StatusOr.
template <typename Call>
auto Run(Call call) {
  decltype(call()) result;
  WithoutGil([&] { result = call(); });
  if constexpr (std::is_same_v<decltype(result), absl::Status>) {
    if (!result.ok()) Raise(result);
  } else {
    return ValueOrRaise(std::move(result));
  }
}

// The same for a destructor, on any thread, whether or not that holds the GIL.
void WithoutGilFromAnywhere(absl::FunctionRef<void()> work);

// Runs `task` soon, with the GIL. Any thread may call this, and it never waits.
void WhenGilIsHeld(Task task);

// Holds Python objects for the library, whose threads must not wait for the
// GIL.
template <typename T>
std::shared_ptr<void> KeepAlive(T objects) {
  return {new T(std::move(objects)),
          [](T* last) { WhenGilIsHeld([last] { delete last; }); }};
}

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_CALLS_H_
