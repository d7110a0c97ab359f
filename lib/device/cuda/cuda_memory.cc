#include "lib/device/cuda/cuda_memory.h"

#include <utility>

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

class DeviceMemory final : public Memory {
 public:
  DeviceMemory(const Driver& driver, CUcontext context,
               CUmemGenericAllocationHandle handle)
      : driver_(driver), context_(context), handle_(handle) {}

  ~DeviceMemory() override {
    ScopedContext scope(driver_, context_);
    range_.reset();
    LogIfError(CUDA_CALL(driver_, cuMemRelease, handle_));
  }

  absl::Status Map(CUdevice owner, uint64_t size) {
    ASSIGN_OR_RETURN(range_, AddressRange::Reserve(driver_, size));
    RETURN_IF_ERROR(range_->Append(handle_, size));
    return range_->Grant(owner, /*writable=*/true);
  }

  Address address() const override { return range_->address(); }
  bool zeroed() const override { return false; }

  absl::Status GrantAccess(const Device& peer) override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    return range_->Grant(peer.traits().ordinal, /*writable=*/true);
  }

  absl::StatusOr<UniqueFd> Export() const override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    int fd = -1;
    const absl::Status exported =
        CUDA_CALL(driver_, cuMemExportToShareableHandle, &fd, handle_,
                  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    if (!exported.ok()) {
      return MakeError(Reason::kCannotShare, exported.message());
    }
    return UniqueFd(fd);
  }

 private:
  const Driver& driver_;
  const CUcontext context_;
  const CUmemGenericAllocationHandle handle_;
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
  absl::StatusOr<UniqueFd> Export() const override {
    return Error(Reason::kCannotShare, "lent memory cannot be mapped");
  }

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
    ScopedContext scope(driver_, context_);
    LogIfError(CUDA_CALL(driver_, cuMemHostUnregister, memory_.data()));
  }

  Address address() const override { return AddressOf(memory_.data()); }
  bool zeroed() const override { return true; }
  absl::Status GrantAccess(const Device& /*peer*/) override {
    return absl::OkStatus();
  }

  absl::StatusOr<UniqueFd> Export() const override { return memory_.Export(); }

 private:
  const Driver& driver_;
  const CUcontext context_;
  SharedMemory memory_;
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
  auto memory = std::make_unique<DeviceMemory>(driver, context, handle);
  RETURN_IF_ERROR(memory->Map(device, size));
  return memory;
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
  ScopedContext scope(driver, context);
  RETURN_IF_ERROR(scope.status());
  const CUresult result = driver.cuMemHostRegister(
      memory.data(), size,
      CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  const absl::Status status = driver.ToStatus(result, "cuMemHostRegister");
  // The driver reports pages that it cannot lock in any of these ways.
  if (result == CUDA_ERROR_OUT_OF_MEMORY ||
      result == CUDA_ERROR_OPERATING_SYSTEM ||
      result == CUDA_ERROR_INVALID_VALUE) {
    return Error(Reason::kOutOfHostMemory, "cannot pin %s of host memory: %s",
                 FormatSize(size), status.message());
  }
  RETURN_IF_ERROR(status);
  return std::make_unique<PinnedMemory>(driver, context, std::move(memory));
}

}  // namespace peercopy::cuda
