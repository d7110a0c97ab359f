#include "lib/device/cuda/cuda_memory.h"

#include <utility>

#include "lib/base/shared_memory.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::cuda {
namespace {

CUmemAllocationProp Exportable(CUdevice device) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
          .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

class DeviceMemory final : public Memory {
 public:
  DeviceMemory(const Driver& driver, CUcontext context, uint64_t size,
               CUmemGenericAllocationHandle handle)
      : driver_(driver), context_(context), size_(size), handle_(handle) {}

  ~DeviceMemory() override {
    ScopedContext scope(driver_, context_);
    if (mapped_) LogIfError(CUDA_CALL(driver_, cuMemUnmap, address_, size_));
    if (address_ != 0) {
      LogIfError(CUDA_CALL(driver_, cuMemAddressFree, address_, size_));
    }
    LogIfError(CUDA_CALL(driver_, cuMemRelease, handle_));
  }

  absl::Status Map(CUdevice owner) {
    RETURN_IF_ERROR(
        CUDA_CALL(driver_, cuMemAddressReserve, &address_, size_, 0, 0, 0));
    RETURN_IF_ERROR(
        CUDA_CALL(driver_, cuMemMap, address_, size_, 0, handle_, 0));
    mapped_ = true;
    return Grant(owner);
  }

  Address address() const override { return address_; }
  bool zeroed() const override { return false; }
  absl::Status GrantAccess(const Device& peer) override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    return Grant(peer.traits().ordinal);
  }

 private:
  // cuCtxEnablePeerAccess does not cover this kind of memory.
  absl::Status Grant(CUdevice device) {
    const CUmemAccessDesc access{.location = Exportable(device).location,
                                 .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return CUDA_CALL(driver_, cuMemSetAccess, address_, size_, &access, 1);
  }

  const Driver& driver_;
  const CUcontext context_;
  const uint64_t size_;
  const CUmemGenericAllocationHandle handle_;
  CUdeviceptr address_ = 0;
  bool mapped_ = false;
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
  auto memory = std::make_unique<DeviceMemory>(driver, context, size, handle);
  RETURN_IF_ERROR(memory->Map(device));
  return memory;
}

absl::StatusOr<std::unique_ptr<Memory>> AllocatePinned(const Driver& driver,
                                                       CUcontext context,
                                                       uint64_t size,
                                                       int numa_node) {
  ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Create(size, numa_node));
  ScopedContext scope(driver, context);
  RETURN_IF_ERROR(scope.status());
  const CUresult result = driver.cuMemHostRegister(memory.data(), size,
                                                   CU_MEMHOSTREGISTER_PORTABLE);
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
