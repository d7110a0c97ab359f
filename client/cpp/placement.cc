#include "client/cpp/placement.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "client/cpp/own_gpus.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/cuda/driver.h"

namespace peercopy {
namespace {

int CurrentDevice() {
  const cuda::Driver* driver = LoadedDriver();
  CUdevice device = 0;
  return driver != nullptr && driver->cuCtxGetDevice(&device) == CUDA_SUCCESS
             ? device
             : 0;
}

}  // namespace

absl::StatusOr<std::string> ResolveKernel(const std::string& kernel) {
  std::string_view number = kernel;
  if (!absl::ConsumePrefix(&number, "cuda:")) {
    if (!kernel.empty()) RETURN_IF_ERROR(CheckName(kernel));
    return kernel;
  }
  int ordinal = 0;
  if (!absl::SimpleAtoi(number, &ordinal)) {
    return Error(Reason::kInvalidRequest,
                 "%s is not a GPU: write cuda:0, cuda:1 and so on",
                 Quote(kernel));
  }
  absl::StatusOr<std::string> uuid = UuidOfDevice(ordinal);
  if (uuid.ok()) return uuid;
  return Error(Reason::kDeviceNotFound,
               "this process sees no %s (%s); name a kernel or a UUID", kernel,
               uuid.status().message());
}

absl::StatusOr<NewBuffer> Resolve(NewBuffer buffer) {
  if (buffer.lease_id == 0 || !buffer.name.empty()) {
    RETURN_IF_ERROR(CheckName(buffer.name));
  }
  if (buffer.layout) RETURN_IF_ERROR(SpanOf(*buffer.layout).status());
  ASSIGN_OR_RETURN(buffer.kernel, ResolveKernel(buffer.kernel));
  return buffer;
}

absl::StatusOr<std::string> DefaultKernel(Connection& connection,
                                          const CallOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<std::string> devices,
                   connection.DeviceUuids(options));
  // Starting the driver is slow, so it is done only where there is a choice.
  if (devices.size() == 1 || !absl::StartsWith(devices.front(), "GPU-")) {
    return "";
  }
  const std::string own = UuidOfDevice(CurrentDevice()).value_or("");
  return absl::c_linear_search(devices, own) ? own : "";
}

}  // namespace peercopy
