#ifndef PEERCOPY_LIB_DEVICE_HOST_HOST_GEMM_H_
#define PEERCOPY_LIB_DEVICE_HOST_HOST_GEMM_H_

#include "lib/device/gemm.h"

namespace peercopy {

void MultiplyOnHost(const Gemm& gemm);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_DEVICE_HOST_HOST_GEMM_H_
