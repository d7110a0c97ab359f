#include <dlfcn.h>

#include <cstring>

#include "absl/log/check.h"
#include "client/bench/scatter.h"
#include "lib/base/units.h"
#include "lib/device/cuda/cuda_platform.h"
#include "tests/benchmarks/baselines.h"

namespace peercopy::bench {
namespace {

// Two buffers, and fresh segments between them for each run.
class Scattered {
 public:
  Scattered(uint64_t size, Location from, Location to)
      : size_(size),
        scatter_(size),
        source_(Allocate(from)),
        destination_(Allocate(to)) {
    std::memcpy(HostPointer(pinned_->address()), bytes_.span().data(), bytes());
    CHECK_OK(stream_->Copy(source_->address(), pinned_->address(), bytes()));
    Await();
  }

  // Seconds for each segment, with the driver's batch call.
  double TimeDriver() {
    const auto copy = reinterpret_cast<PFN_cuMemcpyBatchAsync_v13000>(
        dlsym(dlopen(cuda::kDriverLibrary, RTLD_NOW), "cuMemcpyBatchAsync_v2"));
    CHECK(copy != nullptr) << "cuMemcpyBatchAsync needs a CUDA 13 driver";
    CUcontext context;
    CHECK_OK(CUDA_CALL(driver_, cuDevicePrimaryCtxRetain, &context, 0));
    const cuda::ScopedContext scope(driver_, context);
    CUstream stream;
    CHECK_OK(
        CUDA_CALL(driver_, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    std::vector<CUdeviceptr> to(scatter_.count());
    std::vector<CUdeviceptr> from(scatter_.count());
    std::vector<size_t> sizes(scatter_.count(), size_);
    CUmemcpyAttributes attributes{.srcAccessOrder =
                                      CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t first = 0;
    return Time([&] {
      for (size_t i = 0; i < to.size(); ++i) {
        to[i] = table()[i].destination;
        from[i] = table()[i].source;
      }
      CHECK_EQ(copy(to.data(), from.data(), sizes.data(), to.size(),
                    &attributes, &first, 1, stream),
               CUDA_SUCCESS);
      CHECK_OK(CUDA_CALL(driver_, cuStreamSynchronize, stream));
    });
  }

  // The same with one launch of the gather device function, and no checks.
  double TimeGather() {
    return Time([&] {
      CHECK_OK(stream_->Gather(table(), scatter_.count() * size_));
      Await();
    });
  }

 private:
  uint64_t bytes() const { return scatter_.buffer_bytes(); }
  absl::Span<Segment> table() const {
    return {reinterpret_cast<Segment*>(pinned_->address()), scatter_.count()};
  }

  std::unique_ptr<Memory> Allocate(Location location) const {
    return platform_.devices[0]
        ->Allocate(
            location,
            RoundUp(bytes() + scatter_.count() * sizeof(Segment), 2 * kMiB))
        .value();
  }

  void Await() {
    CHECK_OK(stream_->Fence());
    for (++fences_; stream_->Poll().value() < fences_;) {
    }
  }

  double Time(absl::FunctionRef<void()> run) {
    const auto shuffle = [&] {
      scatter_.Shuffle();
      for (size_t i = 0; i < scatter_.count(); ++i) {
        table()[i] = {
            destination_->address() + scatter_.destinations[i] * size_,
            source_->address() + scatter_.sources[i] * size_, size_};
      }
      return absl::OkStatus();
    };
    const double seconds = *MedianSeconds(
        [&] {
          run();
          return absl::OkStatus();
        },
        shuffle);
    CHECK_OK(stream_->Fill(destination_->address(), 0, bytes()));
    Await();
    run();
    CHECK_OK(
        stream_->Copy(pinned_->address(), destination_->address(), bytes()));
    Await();
    const uint64_t expected = scatter_.ExpectedHash(bytes_);
    std::memcpy(bytes_.span().data(), HostPointer(pinned_->address()), bytes());
    CHECK_EQ(bytes_.Hash(), expected);
    return seconds / scatter_.count();
  }

  const cuda::Driver driver_ = cuda::Driver::Load().value();
  const Platform platform_ = cuda::OpenPlatform(driver_, {"0"}).value();
  const uint64_t size_;
  Scatter scatter_;
  const RandomBytes bytes_{bytes()};
  const std::unique_ptr<Memory> source_;
  const std::unique_ptr<Memory> destination_;
  const std::unique_ptr<Memory> pinned_ = Allocate(Location::kHost);
  const std::unique_ptr<Context> context_ =
      platform_.devices[0]->OpenContext(false).value();
  const std::unique_ptr<Stream> stream_ = context_->CreateStream().value();
  uint64_t fences_ = 0;
};

}  // namespace

double DriverBatch(uint64_t size, Location from, Location to) {
  return Scattered(size, from, to).TimeDriver();
}

double BareGather(uint64_t size, Location from, Location to) {
  return Scattered(size, from, to).TimeGather();
}

}  // namespace peercopy::bench
