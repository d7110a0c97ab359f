#ifndef PEERCOPY_LIB_CUDA_ADDRESS_RANGE_H_
#define PEERCOPY_LIB_CUDA_ADDRESS_RANGE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/cuda/driver.h"

namespace peercopy::cuda {

// Device addresses, with allocations mapped into them one after the other.
class AddressRange {
 public:
  static absl::StatusOr<std::unique_ptr<AddressRange>> Reserve(
      const Driver& driver, uint64_t size);
  ~AddressRange();

  CUdeviceptr address() const { return address_; }

  // The mapping keeps the allocation alive, even once `handle` is released.
  absl::Status Append(CUmemGenericAllocationHandle handle, uint64_t size);
  // The same for an allocation that another process exported as `fd`.
  absl::Status AppendImported(int fd, uint64_t size);
  // cuCtxEnablePeerAccess does not cover this kind of memory, so each device
  // needs a grant, the owner too.
  absl::Status Grant(CUdevice device, bool writable);

 private:
  AddressRange(const Driver& driver, CUdeviceptr address, uint64_t size)
      : driver_(driver), address_(address), size_(size), end_(address) {}

  const Driver& driver_;
  const CUdeviceptr address_;
  const uint64_t size_;
  CUdeviceptr end_;
  std::vector<uint64_t> mapped_;
};

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_CUDA_ADDRESS_RANGE_H_
