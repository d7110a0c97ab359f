#include "client/cpp/own_gpus.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <atomic>

#include "absl/base/no_destructor.h"
#include "lib/base/status.h"
#include "peercopy/handles.h"

namespace peercopy {
namespace {

constexpr int kMaxDevices = 64;
std::array<std::atomic<CUcontext>, kMaxDevices> primary_contexts;
std::atomic<uint64_t> devices_in_use = 0;

const absl::StatusOr<cuda::Driver>& OpenedDriver() {
  static const absl::NoDestructor<absl::StatusOr<cuda::Driver>> driver(
      cuda::Driver::Open());
  return *driver;
}

uint64_t LibrariesEverLoaded() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* first, size_t /*size*/, void* out) {
        *static_cast<uint64_t*>(out) = first->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

}  // namespace

absl::StatusOr<const cuda::Driver*> StartedDriver() {
  const absl::StatusOr<cuda::Driver>& driver = OpenedDriver();
  RETURN_IF_ERROR(driver.status());
  RETURN_IF_ERROR(CUDA_CALL(*driver, cuInit, 0));
  return &*driver;
}

const cuda::Driver* LoadedDriver() {
  static std::atomic<bool> loaded = false;
  // dlopen() searches the disk, so it is asked only when something was loaded.
  static std::atomic<uint64_t> asked_at = 0;
  if (!loaded) {
    const uint64_t libraries = LibrariesEverLoaded();
    if (asked_at == libraries) return nullptr;
    if (dlopen(cuda::kDriverLibrary, RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
      asked_at = libraries;
      return nullptr;
    }
    loaded = true;
  }
  return OpenedDriver().ok() ? &*OpenedDriver() : nullptr;
}

absl::StatusOr<std::string> UuidOfDevice(int device) {
  ASSIGN_OR_RETURN(const cuda::Driver* driver, StartedDriver());
  CUdevice handle;
  RETURN_IF_ERROR(CUDA_CALL(*driver, cuDeviceGet, &handle, device));
  return driver->Uuid(handle);
}

absl::StatusOr<int> DeviceWithUuid(std::string_view uuid) {
  absl::StatusOr<std::string> candidate;
  for (int device = 0; (candidate = UuidOfDevice(device)).ok(); ++device) {
    if (*candidate == uuid) return device;
  }
  const absl::Status driver = StartedDriver().status();
  return Error(Reason::kCannotShare,
               "this process cannot see %s%s; copy the buffer to a GPU that it "
               "does see, or to host memory",
               uuid,
               driver.ok() ? "" : absl::StrFormat(" (%s)", driver.message()));
}

absl::StatusOr<CUcontext> UseDevice(int device) {
  if (device >= kMaxDevices) {
    return Error(Reason::kDeviceNotFound, "there is no cuda:%d", device);
  }
  CUcontext context = primary_contexts[device];
  if (context != nullptr) return context;
  ASSIGN_OR_RETURN(const cuda::Driver* driver, StartedDriver());
  // Kept for the life of the process, as the CUDA runtime keeps it.
  RETURN_IF_ERROR(
      CUDA_CALL(*driver, cuDevicePrimaryCtxRetain, &context, device));
  primary_contexts[device] = context;
  devices_in_use |= uint64_t{1} << device;
  return context;
}

uint64_t DevicesInUse() { return devices_in_use; }

std::vector<int> CudaDevicesInUse() {
  std::vector<int> devices;
  for (int device = 0; device < kMaxDevices; ++device) {
    if ((devices_in_use >> device & 1) != 0) devices.push_back(device);
  }
  return devices;
}

}  // namespace peercopy
