#include "lib/device/host/host_platform.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "lib/base/executor.h"
#include "lib/base/shared_memory.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/device/host/host_gemm.h"
#include "lib/device/selection.h"

namespace peercopy {
namespace {

// Less than this is done sooner than a thread wakes.
constexpr uint64_t kInlineBytes = 128 * kKiB;

std::string HostUuid(int ordinal) {
  return absl::StrFormat("CPU-00000000-0000-0000-0000-%012x", ordinal);
}

class HostMemory final : public Memory {
 public:
  explicit HostMemory(SharedMemory memory) : memory_(std::move(memory)) {}

  Address address() const override { return AddressOf(memory_.data()); }
  bool zeroed() const override { return true; }
  absl::Status GrantAccess(const Device& /*peer*/) override {
    return absl::OkStatus();
  }

  int fd() const override { return memory_.fd(); }

 private:
  SharedMemory memory_;
};

class HostStream final : public Stream {
 public:
  explicit HostStream(bool threaded) : threaded_(threaded) {}

  absl::Status Copy(Address destination, Address source,
                    uint64_t size) override {
    return Run(size, [=] {
      std::memcpy(HostPointer(destination), HostPointer(source), size);
    });
  }
  absl::Status Fill(Address destination, uint8_t value,
                    uint64_t size) override {
    return Run(size,
               [=] { std::memset(HostPointer(destination), value, size); });
  }
  absl::Status Gather(absl::Span<const Segment> segments,
                      uint64_t bytes) override {
    if (segments.size() == 1) {
      return Copy(segments[0].destination, segments[0].source, bytes);
    }
    return Run(bytes, [segments] { GatherOnHost(segments); });
  }
  absl::Status Multiply(const Gemm& gemm) override {
    return Run(gemm.m * gemm.n * gemm.k, [gemm] { MultiplyOnHost(gemm); });
  }

  absl::Status Fence() override {
    return Run(0, [this] { ++fences_passed_; });
  }
  absl::StatusOr<uint64_t> Poll() override { return fences_passed_.load(); }

 private:
  template <typename Work>
  absl::Status Run(uint64_t size, Work work) {
    if (!threaded_ || (size <= kInlineBytes && queued_ == 0)) {
      work();
    } else {
      ++queued_;
      worker_.Post([this, work = std::move(work)] {
        work();
        --queued_;
      });
    }
    return absl::OkStatus();
  }

  const bool threaded_;
  std::atomic<uint64_t> queued_ = 0;
  std::atomic<uint64_t> fences_passed_ = 0;
  ThreadPool worker_{1};  // One thread keeps the order.
};

class HostContext final : public Context {
 public:
  explicit HostContext(bool threaded) : threaded_(threaded) {}

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return std::make_unique<HostStream>(threaded_);
  }

 private:
  const bool threaded_;
};

class HostDevice final : public Device {
 public:
  HostDevice(int ordinal, const HostPlatformOptions& options)
      : traits_{.info = {.uuid = HostUuid(ordinal),
                         .name = "CPU memory",
                         .kernel = absl::StrCat("cpu", ordinal),
                         .memory_bytes = options.memory_bytes},
                .ordinal = ordinal,
                .granule = kPageBytes,
                .uses_host_memory = true,
                .local_chunk = 16 * kMiB,
                .peer_chunk = 16 * kMiB,
                // The streams need the cores themselves.
                .spin = std::chrono::microseconds(200),
                .tile_edge = 512},
        threaded_(options.threads) {}

  const DeviceTraits& traits() const override { return traits_; }
  absl::StatusOr<std::unique_ptr<Memory>> Allocate(Location /*location*/,
                                                   uint64_t size) override {
    ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Create(size));
    return std::make_unique<HostMemory>(std::move(memory));
  }
  absl::StatusOr<std::unique_ptr<Memory>> Adopt(Location /*location*/,
                                                UniqueFd fd,
                                                uint64_t size) override {
    ASSIGN_OR_RETURN(SharedMemory memory,
                     SharedMemory::Adopt(std::move(fd), size));
    return std::make_unique<HostMemory>(std::move(memory));
  }

  absl::StatusOr<std::unique_ptr<Context>> OpenContext(
      bool /*dedicated*/) override {
    return std::make_unique<HostContext>(threaded_);
  }
  absl::StatusOr<std::unique_ptr<Memory>> Borrow(
      const ForeignMemory& /*memory*/) override {
    return Error(Reason::kCannotShare,
                 "the host back end cannot reach a GPU's memory");
  }
  bool CanAccess(const Device& /*peer*/) const override { return true; }

 private:
  const DeviceTraits traits_;
  const bool threaded_;
};

}  // namespace

absl::StatusOr<Platform> OpenHostPlatform(const HostPlatformOptions& options) {
  std::vector<std::string> uuids(kMaxDevices);
  for (int i = 0; i < kMaxDevices; ++i) uuids[i] = HostUuid(i);
  ASSIGN_OR_RETURN(std::vector<int> ordinals,
                   SelectDevices(options.devices, uuids));
  if (ordinals.empty()) ordinals = {0, 1};

  Platform platform{.name = "host", .detail = "buffers are in CPU memory"};
  for (const int ordinal : ordinals) {
    platform.devices.push_back(std::make_unique<HostDevice>(ordinal, options));
  }
  return platform;
}

}  // namespace peercopy
