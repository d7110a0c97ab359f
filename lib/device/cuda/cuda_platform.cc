#include "lib/device/cuda/cuda_platform.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/device/cuda/cuda_context.h"
#include "lib/device/cuda/cuda_memory.h"
#include "lib/device/selection.h"

namespace peercopy::cuda {
namespace {

int NumaNode(std::string_view pci_bus_id) {
  std::ifstream file(absl::StrCat("/sys/bus/pci/devices/",
                                  absl::AsciiStrToLower(pci_bus_id),
                                  "/numa_node"));
  int node = 0;
  return file >> node ? node : -1;
}

absl::StatusOr<DeviceTraits> Describe(const Driver& driver, CUdevice device) {
  DeviceTraits traits{.ordinal = device,
                      .local_chunk = 256 * kMiB,
                      .peer_chunk = 32 * kMiB,
                      // Long enough to still be awake for a client's next call.
                      .spin = std::chrono::milliseconds(1),
                      .tile_edge = 4096};
  DeviceInfo& info = traits.info;
  char text[256];
  RETURN_IF_ERROR(
      CUDA_CALL(driver, cuDeviceGetName, text, sizeof text, device));
  info.name = text;
  RETURN_IF_ERROR(
      CUDA_CALL(driver, cuDeviceGetPCIBusId, text, sizeof text, device));
  info.pci_bus_id = text;
  info.numa_node = NumaNode(info.pci_bus_id);
  info.kernel = absl::StrCat("gpu", device);
  ASSIGN_OR_RETURN(info.uuid, driver.Uuid(device));
  RETURN_IF_ERROR(
      CUDA_CALL(driver, cuDeviceTotalMem, &info.memory_bytes, device));

  for (const CUdevice_attribute needed :
       {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
        CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED}) {
    int supported = 0;
    RETURN_IF_ERROR(
        CUDA_CALL(driver, cuDeviceGetAttribute, &supported, needed, device));
    if (supported == 0) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "GPU %d (%s, %s) lacks CUDA's virtual memory API with shareable "
          "allocations; leave it out with --devices",
          device, info.name, info.uuid));
    }
  }
  ASSIGN_OR_RETURN(traits.granule, Granule(driver, device));
  return traits;
}

class CudaDevice final : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<CudaDevice>> Open(const Driver& driver,
                                                          int ordinal) {
    CUdevice handle;
    RETURN_IF_ERROR(CUDA_CALL(driver, cuDeviceGet, &handle, ordinal));
    auto device = std::make_unique<CudaDevice>(driver);
    ASSIGN_OR_RETURN(device->traits_, Describe(driver, handle));
    ASSIGN_OR_RETURN(device->primary_,
                     CudaContext::Open(device->driver_, handle, false));
    return device;
  }

  explicit CudaDevice(const Driver& driver) : driver_(driver) {}

  const DeviceTraits& traits() const override { return traits_; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(Location location,
                                                   uint64_t size) override {
    // Pinning ends with its context, so it is done in the one that stays.
    return location == Location::kHost
               ? AllocatePinned(driver_, primary_->handle(), size,
                                traits_.info.numa_node)
               : AllocateOnDevice(driver_, primary_->handle(), traits_.ordinal,
                                  size);
  }

  absl::StatusOr<std::unique_ptr<Memory>> Adopt(Location location, UniqueFd fd,
                                                uint64_t size) override {
    return location == Location::kHost
               ? AdoptUnpinned(driver_, primary_->handle(), std::move(fd), size)
               : AdoptOnDevice(driver_, primary_->handle(), traits_.ordinal,
                               std::move(fd), size);
  }

  absl::StatusOr<std::unique_ptr<Context>> OpenContext(
      bool dedicated) override {
    return CudaContext::Open(driver_, traits_.ordinal, dedicated);
  }

  absl::StatusOr<std::unique_ptr<Memory>> Borrow(
      const ForeignMemory& memory) override {
    return OpenForeign(driver_, primary_->handle(), memory);
  }

  const absl::Status& gather_status() const {
    return primary_->gather_status();
  }

  bool CanAccess(const Device& peer) const override {
    int can = 0;
    LogIfError(CUDA_CALL(driver_, cuDeviceCanAccessPeer, &can, traits_.ordinal,
                         peer.traits().ordinal));
    return can != 0;
  }

 private:
  const Driver driver_;
  DeviceTraits traits_;
  std::unique_ptr<CudaContext> primary_;
};

}  // namespace

absl::StatusOr<Platform> OpenPlatform(const Driver& driver,
                                      absl::Span<const std::string> devices) {
  int version = 0;
  RETURN_IF_ERROR(CUDA_CALL(driver, cuDriverGetVersion, &version));
  int count = 0;
  RETURN_IF_ERROR(CUDA_CALL(driver, cuDeviceGetCount, &count));
  if (count == 0) {
    return absl::FailedPreconditionError("the driver sees no GPU");
  }
  std::vector<std::string> uuids(std::min(count, kMaxDevices));
  for (size_t i = 0; i < uuids.size(); ++i) {
    ASSIGN_OR_RETURN(uuids[i], driver.Uuid(i));
  }
  ASSIGN_OR_RETURN(std::vector<int> ordinals, SelectDevices(devices, uuids));
  if (ordinals.empty()) {
    ordinals.resize(uuids.size());
    std::iota(ordinals.begin(), ordinals.end(), 0);
  }

  Platform platform{
      .name = "cuda",
      .detail = absl::StrFormat("driver for CUDA %d.%d", version / 1000,
                                version % 1000 / 10),
      .has_gpus = true};
  for (const int ordinal : ordinals) {
    ASSIGN_OR_RETURN(std::unique_ptr<CudaDevice> device,
                     CudaDevice::Open(driver, ordinal));
    if (!device->gather_status().ok()) {
      absl::StrAppendFormat(&platform.detail,
                            "; small copies on GPU %d are slower, because %s",
                            ordinal, device->gather_status().message());
    }
    platform.devices.push_back(std::move(device));
  }
  return platform;
}

}  // namespace peercopy::cuda
