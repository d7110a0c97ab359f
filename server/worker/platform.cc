#include "server/worker/platform.h"

#include <unistd.h>

#include "lib/base/status.h"
#include "lib/cuda/driver.h"
#include "lib/device/cuda/cuda_platform.h"
#include "lib/device/host/host_platform.h"

namespace peercopy {

absl::StatusOr<Platform> OpenPlatform(const Settings& settings) {
  const HostPlatformOptions host{settings.devices, settings.fabric.host_budget};
  if (settings.platform == "host") return OpenHostPlatform(host);

  const absl::StatusOr<cuda::Driver> driver = cuda::Driver::Load();
  if (driver.ok()) return cuda::OpenPlatform(*driver, settings.devices);
  // With the driver's device file there, a missing library is a broken set-up.
  const bool installed =
      !absl::IsNotFound(driver.status()) || access("/dev/nvidiactl", F_OK) == 0;
  if (installed || settings.platform == "cuda") {
    return Annotate(
        driver.status(),
        "the NVIDIA driver cannot be used (--platform host runs without it)");
  }
  ASSIGN_OR_RETURN(Platform platform, OpenHostPlatform(host));
  platform.detail = "no NVIDIA driver is installed, so " + platform.detail;
  return platform;
}

}  // namespace peercopy
