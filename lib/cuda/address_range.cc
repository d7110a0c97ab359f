#include "lib/cuda/address_range.h"

#include "absl/memory/memory.h"
#include "lib/base/status.h"

namespace peercopy::cuda {

absl::StatusOr<std::unique_ptr<AddressRange>> AddressRange::Reserve(
    const Driver& driver, uint64_t size) {
  CUdeviceptr address = 0;
  RETURN_IF_ERROR(
      CUDA_CALL(driver, cuMemAddressReserve, &address, size, 0, 0, 0));
  return absl::WrapUnique(new AddressRange(driver, address, size));
}

AddressRange::~AddressRange() {
  CUdeviceptr next = address_;
  for (const uint64_t size : mapped_) {
    LogIfError(CUDA_CALL(driver_, cuMemUnmap, next, size));
    next += size;
  }
  LogIfError(CUDA_CALL(driver_, cuMemAddressFree, address_, size_));
}

absl::Status AddressRange::Append(CUmemGenericAllocationHandle handle,
                                  uint64_t size) {
  RETURN_IF_ERROR(CUDA_CALL(driver_, cuMemMap, end_, size, 0, handle, 0));
  end_ += mapped_.emplace_back(size);
  return absl::OkStatus();
}

absl::Status AddressRange::AppendImported(int fd, uint64_t size) {
  CUmemGenericAllocationHandle handle;
  RETURN_IF_ERROR(CUDA_CALL(driver_, cuMemImportFromShareableHandle, &handle,
                            reinterpret_cast<void*>(static_cast<intptr_t>(fd)),
                            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  absl::Status mapped = Append(handle, size);
  LogIfError(CUDA_CALL(driver_, cuMemRelease, handle));
  return mapped;
}

absl::Status AddressRange::Grant(CUdevice device, bool writable) {
  const CUmemAccessDesc access{
      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
      .flags = writable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                        : CU_MEM_ACCESS_FLAGS_PROT_READ};
  return CUDA_CALL(driver_, cuMemSetAccess, address_, size_, &access, 1);
}

}  // namespace peercopy::cuda
