#include "lib/cuda/driver.h"

#include <dlfcn.h>

#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace peercopy::cuda {

absl::StatusOr<Driver> Driver::Load(const char* library) {
  ASSIGN_OR_RETURN(Driver driver, Open(library));
  RETURN_IF_ERROR(CUDA_CALL(driver, cuInit, 0));
  return driver;
}

absl::StatusOr<Driver> Driver::Open(const char* library) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string error = dlerror();
    // A missing dependency of the driver is reported under its own name.
    const bool absent = absl::StartsWith(
        error, absl::StrCat(library, ": cannot open shared object file"));
    return absent ? absl::NotFoundError(error)
                  : absl::FailedPreconditionError(error);
  }
  const auto look_up = reinterpret_cast<PFN_cuGetProcAddress_v12000>(
      dlsym(handle, "cuGetProcAddress_v2"));
  if (look_up == nullptr) {
    return absl::FailedPreconditionError(
        "the driver is older than CUDA 12.0 (release 525)");
  }

  Driver driver;
  const auto resolve = [look_up]<typename Function>(
                           const char* name, int version, Function& function) {
    void* address = nullptr;
    // A missing symbol gives success and a null pointer.
    if (look_up(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                nullptr) != CUDA_SUCCESS ||
        address == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("the driver lacks ", name));
    }
    function = reinterpret_cast<Function>(address);
    return absl::OkStatus();
  };
#define PEERCOPY_RESOLVE(name, version) \
  RETURN_IF_ERROR(resolve(#name, version, driver.name));
  PEERCOPY_CUDA_FUNCTIONS(PEERCOPY_RESOLVE)
#undef PEERCOPY_RESOLVE
  return driver;
}

absl::Status Driver::ToError(CUresult result, std::string_view call) const {
  const char* text = nullptr;
  if (cuGetErrorString(result, &text) != CUDA_SUCCESS) text = "unknown error";
  return Error(result == CUDA_ERROR_OUT_OF_MEMORY ? Reason::kOutOfDeviceMemory
                                                  : Reason::kDeviceFailed,
               "%s failed: %s (CUDA error %d)", call, text,
               static_cast<int>(result));
}

absl::StatusOr<std::string> Driver::Uuid(CUdevice device) const {
  CUuuid uuid;
  RETURN_IF_ERROR(CUDA_CALL(*this, cuDeviceGetUuid, &uuid, device));
  std::string text = absl::BytesToHexString({uuid.bytes, sizeof uuid.bytes});
  for (const size_t dash : {20, 16, 12, 8}) text.insert(dash, "-");
  return "GPU-" + text;
}

void LogIfError(const absl::Status& status) {
  if (!status.ok()) LOG_EVERY_N_SEC(WARNING, 1) << status.message();
}

}  // namespace peercopy::cuda
