// Loaded in the driver's place, this passes on to $PEERCOPY_REAL_DRIVER. When
// the file $PEERCOPY_FAULT appears, it removes it and aims one gather at an
// address that is not mapped.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "cuda.h"
#include "cudaTypedefs.h"

namespace {

PFN_cuLaunchKernel_v4000 real_launch = nullptr;

CUresult Launch(CUfunction function, unsigned grid_x, unsigned grid_y,
                unsigned grid_z, unsigned block_x, unsigned block_y,
                unsigned block_z, unsigned shared, CUstream stream,
                void** parameters, void** extra) {
  // The gather's first argument begins with the address of its table.
  if (unlink(std::getenv("PEERCOPY_FAULT")) == 0) {
    *static_cast<CUdeviceptr*>(parameters[0]) = 256;
  }
  return real_launch(function, grid_x, grid_y, grid_z, block_x, block_y,
                     block_z, shared, stream, parameters, extra);
}

}  // namespace

CUresult cuGetProcAddress_v2(const char* symbol, void** function, int version,
                             cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  static const auto real = reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(
      dlopen(std::getenv("PEERCOPY_REAL_DRIVER"), RTLD_NOW | RTLD_DEEPBIND),
      "cuGetProcAddress_v2"));
  const CUresult result = real(symbol, function, version, flags, status);
  if (std::string_view(symbol) == "cuLaunchKernel") {
    real_launch = reinterpret_cast<PFN_cuLaunchKernel_v4000>(*function);
    *function = reinterpret_cast<void*>(Launch);
  }
  return result;
}
