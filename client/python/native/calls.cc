#include "client/python/native/calls.h"

#include <cxxabi.h>
#include <nanobind/stl/pair.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "absl/base/no_destructor.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"

namespace peercopy::python {
namespace {

unsigned long main_thread = 0;
nb::handle current_streams;

Mutex mutex;
absl::NoDestructor<std::vector<Task>> deferred ABSL_GUARDED_BY(mutex);
bool sweep_planned ABSL_GUARDED_BY(mutex) = false;
std::atomic<bool> any_deferred = false;
// Set at exit and in a forked child. From then on nothing asks for the GIL.
std::atomic<bool> winding_down = false;
// Runs what was deferred if no call comes by to do it.
absl::NoDestructor<ThreadPool> sweeper(1);

void RunDeferred() {
  if (!any_deferred || winding_down) return;
  std::vector<Task> tasks;
  {
    MutexLock lock(mutex);
    tasks.swap(*deferred);
    any_deferred = false;
  }
  for (Task& task : tasks) task();
}

void Sweep() {
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  {
    MutexLock lock(mutex);
    sweep_planned = false;
  }
  if (!any_deferred || winding_down) return;
  const nb::gil_scoped_acquire gil;
  RunDeferred();
}

void AtExit() {
  if (winding_down.exchange(true)) return;
  CallOptions options = Options(/*timeout=*/30);
  WithoutGil([&] {
    WaitForAllCopies(options).IgnoreError();
    sweeper->Stop();
  });
}

void Release(absl::FunctionRef<void()> work) {
  PyThreadState* const state = PyEval_SaveThread();
  work();
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    // An exiting interpreter ends its daemon threads here, which unwinding
    // further would turn into an abort.
    while (true) pause();
  }
}

bool Interrupted() {
  const nb::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

CudaStream StreamOf(nb::handle stream) {
  uintptr_t handle = 0;
  if (PyLong_CheckExact(stream.ptr()) && nb::try_cast(stream, handle)) {
    return {reinterpret_cast<void*>(handle)};
  }
  // PyTorch's names, and CuPy's.
  for (const auto& [handle_name, device_name] :
       {std::pair("cuda_stream", "device_index"),
        std::pair("ptr", "device_id")}) {
    if (!nb::try_cast(nb::getattr(stream, handle_name, nb::none()), handle)) {
      continue;
    }
    CudaStream found{reinterpret_cast<void*>(handle)};
    if (handle == 0) {
      nb::try_cast(nb::getattr(stream, device_name, nb::none()), found.device);
    }
    return found;
  }
  throw nb::type_error(
      "stream must be a PyTorch or CuPy stream, a stream's handle, None or "
      "False");
}

}  // namespace

void PrepareCalls() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  current_streams =
      nb::getattr(nb::module_::import_("peercopy._streams"), "current_streams")
          .release();
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(AtExit));
  pthread_atfork(nullptr, nullptr, [] { winding_down = true; });
}

void Raise(const absl::Status& status) {
  // A path in the message need not be UTF-8.
  const nb::bytes message(status.message().data(), status.message().size());
  const nb::object error =
      nb::module_::import_("peercopy.errors")
          .attr("_from_status")(absl::StatusCodeToString(status.code()),
                                ReasonName(ReasonOf(status)), message);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

CallOptions Options(Timeout timeout) {
  CallOptions options;
  if (timeout) {
    if (!(*timeout >= 0)) {
      Raise(Error(Reason::kInvalidRequest,
                  "%g is not a timeout: give seconds from 0 up", *timeout));
    }
    constexpr double kAsGoodAsNever = 1e9;
    options = CallOptions::Timeout(std::chrono::nanoseconds(
        static_cast<int64_t>(std::min(*timeout, kAsGoodAsNever) * 1e9)));
  }
  // Python handles signals on no other thread.
  if (PyThread_get_thread_ident() == main_thread) {
    options.interrupted = Interrupted;
  }
  return options;
}

CallOptions Options(Timeout timeout, nb::handle stream) {
  CallOptions options = Options(timeout);
  if (stream.is(Py_False)) {
    options.after.emplace();
  } else if (!stream.is_none()) {
    options.after.emplace().push_back(StreamOf(stream));
  } else {
    for (const nb::handle found : current_streams(CudaDevicesInUse())) {
      const auto [handle, device] = nb::cast<std::pair<uintptr_t, int>>(found);
      if (!options.after) options.after.emplace();
      options.after->push_back({reinterpret_cast<void*>(handle), device});
    }
  }
  return options;
}

void WithoutGil(absl::FunctionRef<void()> work) {
  Release(work);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  RunDeferred();
}

void WithoutGilFromAnywhere(absl::FunctionRef<void()> work) {
  if (winding_down) return work();
  const nb::gil_scoped_acquire held;
  Release(work);
}

void WhenGilIsHeld(Task task) {
  if (winding_down) return;
  MutexLock lock(mutex);
  deferred->push_back(std::move(task));
  any_deferred = true;
  if (!std::exchange(sweep_planned, true)) sweeper->Post(Sweep);
}

}  // namespace peercopy::python
