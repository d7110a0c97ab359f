#include "lib/device/cuda/cuda_stream.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "lib/base/status.h"
#include "lib/device/cuda/cublas.h"
#include "lib/device/cuda/gather.h"

namespace peercopy::cuda {
namespace {

// Fences are polled. Callbacks would not run after an error, and plain copies
// and memsets return before their bytes have landed.
class CudaStream final : public Stream {
 public:
  CudaStream(const Driver& driver, CUcontext context, CUfunction gather)
      : driver_(driver), context_(context), gather_(gather) {}

  absl::Status Open() {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    RETURN_IF_ERROR(
        CUDA_CALL(driver_, cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING));
    if (gather_ == nullptr) return absl::OkStatus();
    RETURN_IF_ERROR(CUDA_CALL(driver_, cuMemHostAlloc,
                              reinterpret_cast<void**>(&flag_), sizeof *flag_,
                              CU_MEMHOSTALLOC_DEVICEMAP));
    *flag_ = 0;
    RETURN_IF_ERROR(
        CUDA_CALL(driver_, cuMemAlloc, &blocks_done_, sizeof(uint32_t)));
    return CUDA_CALL(driver_, cuMemsetD8Async, blocks_done_, 0,
                     sizeof(uint32_t), stream_);
  }

  ~CudaStream() override {
    ScopedContext scope(driver_, context_);
    cublas_.reset();
    for (const Mark& mark : marks_) {
      if (mark.event != nullptr) spare_.push_back(mark.event);
    }
    for (CUevent event : spare_) {
      LogIfError(CUDA_CALL(driver_, cuEventDestroy, event));
    }
    if (stream_ != nullptr) {
      LogIfError(CUDA_CALL(driver_, cuStreamDestroy, stream_));
    }
    if (blocks_done_ != 0) {
      LogIfError(CUDA_CALL(driver_, cuMemFree, blocks_done_));
    }
    if (flag_ != nullptr) LogIfError(CUDA_CALL(driver_, cuMemFreeHost, flag_));
  }

  absl::Status Copy(Address destination, Address source,
                    uint64_t size) override {
    return Queue([&] {
      return CUDA_CALL(driver_, cuMemcpyAsync, destination, source, size,
                       stream_);
    });
  }

  // The driver gives a copy to an engine, however short, if it has two rows.
  absl::Status UploadByEngine(Address destination, Address source,
                              uint64_t size) override {
    if (size < 2) return Copy(destination, source, size);
    // The last two bytes again, for the one that two equal rows leave over.
    if (size % 2 != 0) {
      RETURN_IF_ERROR(
          UploadByEngine(destination + size - 2, source + size - 2, 2));
    }
    const CUDA_MEMCPY2D rows{.srcMemoryType = CU_MEMORYTYPE_HOST,
                             .srcHost = HostPointer(source),
                             .srcPitch = size / 2,
                             .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                             .dstDevice = destination,
                             .dstPitch = size / 2,
                             .WidthInBytes = size / 2,
                             .Height = 2};
    return Queue(
        [&] { return CUDA_CALL(driver_, cuMemcpy2DAsync, &rows, stream_); });
  }

  absl::Status Fill(Address destination, uint8_t value,
                    uint64_t size) override {
    return Queue([&] {
      return CUDA_CALL(driver_, cuMemsetD8Async, destination, value, size,
                       stream_);
    });
  }

  absl::Status PrepareToMultiply() override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    ASSIGN_OR_RETURN(cublas_, Cublas::Open(stream_));
    return absl::OkStatus();
  }

  absl::Status Multiply(const Gemm& gemm) override {
    return Queue([&] { return cublas_->Multiply(gemm); });
  }

  absl::Status Gather(absl::Span<const Segment> segments,
                      uint64_t bytes) override {
    if (gather_ == nullptr) {
      for (const Segment& segment : segments) {
        RETURN_IF_ERROR(
            Copy(segment.destination, segment.source, segment.size));
      }
      return absl::OkStatus();
    }
    // Enough to fill the largest GPUs. More would only add fences.
    constexpr uint64_t kMaxBlocks = 1024;
    const uint64_t warps_per_segment =
        (bytes / segments.size() + kGatherPiece - 1) / kGatherPiece;
    GatherArguments arguments{
        .table = segments.size() > 1 ? segments.data() : nullptr,
        .only = segments.front(),
        .count = static_cast<uint32_t>(segments.size()),
        .warps_per_segment = static_cast<uint32_t>(warps_per_segment),
        .blocks_done = reinterpret_cast<uint32_t*>(blocks_done_),
        .flag = flag_,
        .serial = ++gathers_};
    const uint64_t warps = segments.size() * warps_per_segment;
    const uint64_t blocks =
        std::min((warps + kGatherWarps - 1) / kGatherWarps, kMaxBlocks);
    void* parameters[] = {&arguments};
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    ends_with_gather_ = true;
    return CUDA_CALL(driver_, cuLaunchKernel, gather_, blocks, 1, 1,
                     kGatherThreads, 1, 1, 0, stream_, parameters, nullptr);
  }

  absl::Status Fence() override {
    if (ends_with_gather_) {
      marks_.push_back({.gather = gathers_});
      return absl::OkStatus();
    }
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    if (spare_.empty()) {
      CUevent event;
      RETURN_IF_ERROR(
          CUDA_CALL(driver_, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
      spare_.push_back(event);
    }
    RETURN_IF_ERROR(CUDA_CALL(driver_, cuEventRecord, spare_.back(), stream_));
    marks_.push_back({.event = spare_.back()});
    spare_.pop_back();
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Poll() override {
    for (; !marks_.empty(); marks_.pop_front(), ++fences_passed_) {
      ASSIGN_OR_RETURN(const bool passed, Passed(marks_.front()));
      if (!passed) break;
      if (marks_.front().event != nullptr) {
        spare_.push_back(marks_.front().event);
      }
    }
    return fences_passed_;
  }

 private:
  // A recorded event, or else the gather whose flag stands in for one.
  struct Mark {
    CUevent event = nullptr;
    uint64_t gather = 0;
  };

  // For any work but a gather.
  absl::Status Queue(absl::FunctionRef<absl::Status()> call) {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    ends_with_gather_ = false;
    return call();
  }

  absl::StatusOr<bool> Passed(const Mark& mark) {
    if (mark.event == nullptr) {
      if (std::atomic_ref(*flag_).load(std::memory_order_acquire) >=
          mark.gather) {
        flag_polls_ = 0;
        return true;
      }
      // A failed gather sets no flag. Asking the driver is slow, so it is rare.
      constexpr uint64_t kPollsPerQuery = 1024;
      if (++flag_polls_ % kPollsPerQuery != 0) return false;
    }
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    const CUresult result = mark.event ? driver_.cuEventQuery(mark.event)
                                       : driver_.cuStreamQuery(stream_);
    if (result == CUDA_ERROR_NOT_READY) return false;
    RETURN_IF_ERROR(driver_.ToStatus(result, "device work"));
    return true;
  }

  const Driver& driver_;
  const CUcontext context_;
  const CUfunction gather_;
  CUstream stream_ = nullptr;
  std::unique_ptr<Cublas> cublas_;
  std::deque<Mark> marks_;
  std::vector<CUevent> spare_;
  uint64_t fences_passed_ = 0;

  uint64_t* flag_ = nullptr;
  CUdeviceptr blocks_done_ = 0;
  uint64_t gathers_ = 0;
  uint64_t flag_polls_ = 0;
  bool ends_with_gather_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> CreateCudaStream(const Driver& driver,
                                                         CUcontext context,
                                                         CUfunction gather) {
  auto stream = std::make_unique<CudaStream>(driver, context, gather);
  RETURN_IF_ERROR(stream->Open());
  return stream;
}

}  // namespace peercopy::cuda
