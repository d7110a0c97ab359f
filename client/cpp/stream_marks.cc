#include "client/cpp/stream_marks.h"

#include <bit>
#include <thread>

#include "client/cpp/fork_guard.h"
#include "client/cpp/own_gpus.h"
#include "client/cpp/waiting.h"
#include "lib/base/spin.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

absl::Status AboutStream(const absl::Status& status) {
  return status.ok() ? status
                     : Error(Reason::kInvalidRequest,
                             "cannot wait for the caller's CUDA stream: %s",
                             status.message());
}

bool IsDefault(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY ||
         stream == CU_STREAM_PER_THREAD;
}

// Null if there is none, and so no work to wait for.
absl::StatusOr<CUcontext> ContextOf(const cuda::Driver& driver,
                                    const CudaStream& stream) {
  CUcontext context = nullptr;
  const auto handle = static_cast<CUstream>(stream.handle);
  if (!IsDefault(handle)) {
    RETURN_IF_ERROR(
        AboutStream(CUDA_CALL(driver, cuStreamGetCtx, handle, &context)));
    return context;
  }
  if (stream.device >= 0) return UseDevice(stream.device);
  return driver.cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

}  // namespace

absl::StatusOr<StreamMarks> StreamMarks::Take(const CallOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  StreamMarks marks;
  const cuda::Driver* driver =
      options.after && options.after->empty() ? nullptr : LoadedDriver();
  if (driver == nullptr) return marks;
  static constexpr CudaStream kDefault;
  for (const CudaStream& stream : options.after
                                      ? absl::MakeConstSpan(*options.after)
                                      : absl::MakeConstSpan(&kDefault, 1)) {
    const auto handle = static_cast<CUstream>(stream.handle);
    ASSIGN_OR_RETURN(CUcontext context, ContextOf(*driver, stream));
    RETURN_IF_ERROR(marks.Mark(*driver, context, handle));
    if (!IsDefault(handle) || stream.device >= 0) continue;
    // Nothing says whose default stream is meant.
    for (uint64_t rest = DevicesInUse(); rest != 0; rest &= rest - 1) {
      ASSIGN_OR_RETURN(CUcontext primary, UseDevice(std::countr_zero(rest)));
      if (primary != context) {
        RETURN_IF_ERROR(marks.Mark(*driver, primary, handle));
      }
    }
  }
  return marks;
}

absl::Status StreamMarks::Await(const CallOptions& options) {
  ASSIGN_OR_RETURN(StreamMarks marks, Take(options));
  if (marks.empty()) return absl::OkStatus();
  absl::Status status;
  Spinner spinner(std::chrono::milliseconds(1));
  RETURN_IF_ERROR(WaitInSlices(options, [&](Duration slice) {
    const Instant end = Clock().Now() + slice;
    while ((status = marks.Poll()).ok() && !marks.empty()) {
      if (Clock().Now() >= end) return false;
      if (!spinner.Spin()) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
    return true;
  }));
  return status;
}

absl::Status StreamMarks::Mark(const cuda::Driver& driver, CUcontext context,
                               CUstream stream) {
  if (context == nullptr) return absl::OkStatus();
  cuda::ScopedContext scope(driver, context);
  RETURN_IF_ERROR(AboutStream(scope.status()));
  const CUresult result = driver.cuStreamQuery(stream);
  if (result != CUDA_ERROR_NOT_READY) {
    return AboutStream(driver.ToStatus(result, "cuStreamQuery"));
  }
  CUevent event;
  RETURN_IF_ERROR(AboutStream(
      CUDA_CALL(driver, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING)));
  events_.emplace_back(event);
  return AboutStream(CUDA_CALL(driver, cuEventRecord, event, stream));
}

absl::Status StreamMarks::Poll() {
  for (; !empty(); events_.pop_back()) {
    const cuda::Driver& driver = *LoadedDriver();
    const CUresult result = driver.cuEventQuery(events_.back().get());
    if (result == CUDA_ERROR_NOT_READY) break;
    RETURN_IF_ERROR(AboutStream(driver.ToStatus(result, "its work")));
  }
  return absl::OkStatus();
}

void StreamMarks::Destroy::operator()(CUevent event) const {
  LoadedDriver()->cuEventDestroy(event);
}

}  // namespace peercopy
