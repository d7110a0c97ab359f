#include "lib/device/cuda/cuda_memory.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "lib/base/byte_range.h"
#include "lib/base/shared_memory.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/cuda/address_range.h"

namespace peercopy::cuda {
namespace {

CUmemAllocationProp Exportable(CUdevice device) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
          .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

// It keeps the first descriptor, since an imported handle cannot be exported.
class DeviceMemory final : public Memory {
 public:
  DeviceMemory(const Driver& driver, CUcontext context, UniqueFd fd,
               std::unique_ptr<AddressRange> range)
      : driver_(driver),
        context_(context),
        fd_(std::move(fd)),
        range_(std::move(range)) {}

  ~DeviceMemory() override {
    ScopedContext scope(driver_, context_);
    range_.reset();
  }

  Address address() const override { return range_->address(); }
  bool zeroed() const override { return false; }

  absl::Status GrantAccess(const Device& peer) override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    return range_->Grant(peer.traits().ordinal, /*writable=*/true);
  }

  int fd() const override { return fd_.get(); }

 private:
  const Driver& driver_;
  const CUcontext context_;
  const UniqueFd fd_;
  std::unique_ptr<AddressRange> range_;
};

class BorrowedMemory final : public Memory {
 public:
  BorrowedMemory(const Driver& driver, CUcontext context, CUdeviceptr base,
                 uint64_t offset)
      : driver_(driver), context_(context), base_(base), offset_(offset) {}

  ~BorrowedMemory() override {
    ScopedContext scope(driver_, context_);
    LogIfError(CUDA_CALL(driver_, cuIpcCloseMemHandle, base_));
  }

  Address address() const override { return base_ + offset_; }
  bool zeroed() const override { return false; }
  // The links were tested with the daemon's own kind of memory only.
  absl::Status GrantAccess(const Device& /*peer*/) override {
    return Error(Reason::kCannotShare,
                 "lent memory takes no peer writes, unlike the pool's");
  }
  int fd() const override { return -1; }

 private:
  const Driver& driver_;
  const CUcontext context_;
  const CUdeviceptr base_;
  const uint64_t offset_;
};

class PinnedMemory final : public Memory {
 public:
  PinnedMemory(const Driver& driver, CUcontext context, SharedMemory memory)
      : driver_(driver), context_(context), memory_(std::move(memory)) {}

  ~PinnedMemory() override {
    if (!pinned_) return;
    ScopedContext scope(driver_, context_);
    LogIfError(CUDA_CALL(driver_, cuMemHostUnregister, memory_.data()));
  }

  Address address() const override { return AddressOf(memory_.data()); }
  bool zeroed() const override { return true; }
  absl::Status GrantAccess(const Device& /*peer*/) override {
    return absl::OkStatus();
  }

  int fd() const override { return memory_.fd(); }

  absl::Status Pin() override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    const CUresult result = driver_.cuMemHostRegister(
        memory_.data(), memory_.size(),
        CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    absl::Status status = driver_.ToStatus(result, "cuMemHostRegister");
    // The driver reports pages that it cannot lock in any of these ways.
    if (result == CUDA_ERROR_OUT_OF_MEMORY ||
        result == CUDA_ERROR_OPERATING_SYSTEM ||
        result == CUDA_ERROR_INVALID_VALUE) {
      return Error(Reason::kOutOfHostMemory, "cannot pin %s of host memory: %s",
                   FormatSize(memory_.size()), status.message());
    }
    pinned_ = status.ok();
    return status;
  }

 private:
  const Driver& driver_;
  const CUcontext context_;
  SharedMemory memory_;
  bool pinned_ = false;
};

}  // namespace

absl::StatusOr<uint64_t> Granule(const Driver& driver, CUdevice device) {
  const CUmemAllocationProp properties = Exportable(device);
  size_t granule = 0;
  RETURN_IF_ERROR(CUDA_CALL(driver, cuMemGetAllocationGranularity, &granule,
                            &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  return granule;
}

absl::StatusOr<std::unique_ptr<Memory>> AllocateOnDevice(const Driver& driver,
                                                         CUcontext context,
                                                         CUdevice device,
                                                         uint64_t size) {
  ScopedContext scope(driver, context);
  RETURN_IF_ERROR(scope.status());
  const CUmemAllocationProp properties = Exportable(device);
  CUmemGenericAllocationHandle handle;
  const CUresult result = driver.cuMemCreate(&handle, size, &properties, 0);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0;
    size_t total = 0;
    RETURN_IF_ERROR(CUDA_CALL(driver, cuMemGetInfo, &free, &total));
    return Error(Reason::kOutOfDeviceMemory,
                 "out of GPU memory: %s is needed and GPU %d has %s free of %s",
                 FormatSize(size), device, FormatSize(free), FormatSize(total));
  }
  RETURN_IF_ERROR(driver.ToStatus(result, "cuMemCreate"));
  const absl::Cleanup release = [&] {
    LogIfError(CUDA_CALL(driver, cuMemRelease, handle));
  };
  int exported = -1;
  RETURN_IF_ERROR(CUDA_CALL(driver, cuMemExportToShareableHandle, &exported,
                            handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                            0));
  UniqueFd fd(exported);
  ASSIGN_OR_RETURN(auto range, AddressRange::Reserve(driver, size));
  RETURN_IF_ERROR(range->Append(handle, size));
  RETURN_IF_ERROR(range->Grant(device, /*writable=*/true));
  return std::make_unique<DeviceMemory>(driver, context, std::move(fd),
                                        std::move(range));
}

absl::StatusOr<std::unique_ptr<Memory>> AdoptOnDevice(const Driver& driver,
                                                      CUcontext context,
                                                      CUdevice device,
                                                      UniqueFd fd,
                                                      uint64_t size) {
  ScopedContext scope(driver, context);
  RETURN_IF_ERROR(scope.status());
  ASSIGN_OR_RETURN(auto range, AddressRange::Reserve(driver, size));
  RETURN_IF_ERROR(range->AppendImported(fd.get(), size));
  RETURN_IF_ERROR(range->Grant(device, /*writable=*/true));
  return std::make_unique<DeviceMemory>(driver, context, std::move(fd),
                                        std::move(range));
}

absl::StatusOr<std::unique_ptr<Memory>> OpenForeign(
    const Driver& driver, CUcontext context, const ForeignMemory& memory) {
  CUipcMemHandle handle;
  if (memory.handle.size() != sizeof handle.reserved || memory.size == 0) {
    return Error(Reason::kInvalidRequest,
                 "a loan needs an IPC handle and at least one byte");
  }
  memory.handle.copy(handle.reserved, sizeof handle.reserved);
  ScopedContext scope(driver, context);
  RETURN_IF_ERROR(scope.status());
  CUdeviceptr base = 0;
  absl::Status status = CUDA_CALL(driver, cuIpcOpenMemHandle, &base, handle,
                                  CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (!status.ok()) {
    return Error(Reason::kCannotShare,
                 "the daemon cannot open the memory, as happens when it has "
                 "the same process id as the client: %s",
                 status.message());
  }
  auto borrowed =
      std::make_unique<BorrowedMemory>(driver, context, base, memory.offset);
  // The client's word for the size is not enough.
  size_t size = 0;
  status = CUDA_CALL(driver, cuMemGetAddressRange, nullptr, &size, base);
  if (!status.ok()) return MakeError(Reason::kCannotShare, status.message());
  RETURN_IF_ERROR(
      Annotate(CheckRange({memory.offset, memory.size}, size).status(),
               "the lent allocation"));
  return borrowed;
}

absl::StatusOr<std::unique_ptr<Memory>> AllocatePinned(const Driver& driver,
                                                       CUcontext context,
                                                       uint64_t size,
                                                       int numa_node) {
  ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Create(size, numa_node));
  auto pinned =
      std::make_unique<PinnedMemory>(driver, context, std::move(memory));
  RETURN_IF_ERROR(pinned->Pin());
  return pinned;
}

absl::StatusOr<std::unique_ptr<Memory>> AdoptUnpinned(const Driver& driver,
                                                      CUcontext context,
                                                      UniqueFd fd,
                                                      uint64_t size) {
  ASSIGN_OR_RETURN(SharedMemory memory,
                   SharedMemory::Adopt(std::move(fd), size));
  return std::make_unique<PinnedMemory>(driver, context, std::move(memory));
}

}  // namespace peercopy::cuda
