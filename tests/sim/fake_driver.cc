// A CUDA 12.0 driver with two GPUs made of host memory, so that the cuda back
// end's own logic is tested without a GPU. It is as strict as the
// documentation: work runs only when it is waited for, and a misuse is an
// error.
//
// FAKE_CUDA picks a fault: broken, no-vmm, missing-symbol or gpu0-forbidden.

#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

struct CUctx_st {
  int device;
};
struct CUstream_st {
  CUcontext context;
  std::vector<std::function<void()>> work;
};
struct CUevent_st {
  CUcontext context;
  CUstream stream = nullptr;
  int queries = 0;
};

namespace {

constexpr size_t kGranule = 2 << 20;
constexpr size_t kDeviceBytes = size_t{1} << 30;
constexpr int kDevices = 2;
constexpr unsigned kEveryDevice = ~0U;

struct Mapping {
  size_t size;
  unsigned devices;
};

std::mutex mutex;
std::map<CUdeviceptr, Mapping> mappings;
CUctx_st primary[kDevices] = {{0}, {1}};
thread_local std::vector<CUcontext> current;

bool Mode(std::string_view mode) {
  const char* chosen = std::getenv("FAKE_CUDA");
  return chosen != nullptr && mode == chosen;
}

char* Pointer(CUdeviceptr address) { return reinterpret_cast<char*>(address); }
bool IsCurrent(CUcontext context) {
  return !current.empty() && current.back() == context;
}

template <typename T, typename Value>
CUresult Give(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

template <typename T>
CUresult Destroy(T* object) {
  delete object;
  return CUDA_SUCCESS;
}

CUresult Track(CUdeviceptr address, size_t size, unsigned devices) {
  const std::lock_guard lock(mutex);
  mappings[address] = {size, devices};
  return CUDA_SUCCESS;
}

CUresult Forget(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  return mappings.erase(address) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

bool Reaches(CUstream stream, CUdeviceptr address, size_t size) {
  const std::lock_guard lock(mutex);
  auto found = mappings.upper_bound(address);
  if (found == mappings.begin()) return false;
  const auto& [start, mapping] = *--found;
  return address + size <= start + mapping.size &&
         (mapping.devices >> stream->context->device & 1) != 0;
}

CUresult Queue(CUstream stream, bool valid, std::function<void()> work) {
  if (!IsCurrent(stream->context)) return CUDA_ERROR_INVALID_CONTEXT;
  if (!valid) return CUDA_ERROR_ILLEGAL_ADDRESS;
  stream->work.push_back(std::move(work));
  return CUDA_SUCCESS;
}

CUresult Synchronize(CUstream stream) {
  for (const auto& work : stream->work) work();
  stream->work.clear();
  return CUDA_SUCCESS;
}

using Handle = CUmemGenericAllocationHandle;

#define FAKE(name, ...) {#name, reinterpret_cast<void*>(+[] __VA_ARGS__)}
const std::map<std::string_view, void*> kFunctions = {
    FAKE(
        cuInit,
        (unsigned) {
          return Mode("broken") ? CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
                                : CUDA_SUCCESS;
        }),
    FAKE(
        cuDriverGetVersion, (int* version) { return Give(version, 12000); }),
    FAKE(
        cuGetErrorString,
        (CUresult, const char** text) { return Give(text, "fake error"); }),
    FAKE(
        cuDeviceGetCount, (int* count) { return Give(count, kDevices); }),
    FAKE(
        cuDeviceGet,
        (CUdevice * device, int ordinal) {
          return ordinal >= 0 && ordinal < kDevices ? Give(device, ordinal)
                                                    : CUDA_ERROR_INVALID_DEVICE;
        }),
    FAKE(
        cuDeviceGetName,
        (char* text, int size, CUdevice) {
          std::snprintf(text, size, "Fake GPU");
          return CUDA_SUCCESS;
        }),
    FAKE(
        cuDeviceGetPCIBusId,
        (char* text, int size, CUdevice device) {
          std::snprintf(text, size, "FFFF:0%d:00.0", device);
          return CUDA_SUCCESS;
        }),
    FAKE(
        cuDeviceGetUuid,
        (CUuuid * uuid, CUdevice device) {
          std::memset(uuid, 0xa0 + device, sizeof *uuid);
          return CUDA_SUCCESS;
        }),
    FAKE(
        cuDeviceTotalMem,
        (size_t* bytes, CUdevice) { return Give(bytes, kDeviceBytes); }),
    FAKE(
        cuDeviceGetAttribute,
        (int* value, CUdevice_attribute, CUdevice device) {
          return Give(value, !(Mode("no-vmm") && device == 1));
        }),
    FAKE(
        cuDeviceCanAccessPeer, (int* can, CUdevice from,
                                CUdevice to) { return Give(can, from != to); }),

    FAKE(
        cuDevicePrimaryCtxRetain,
        (CUcontext * context, CUdevice device) {
          if (Mode("gpu0-forbidden") && device == 0) std::abort();
          return Give(context, &primary[device]);
        }),
    FAKE(
        cuDevicePrimaryCtxRelease, (CUdevice) { return CUDA_SUCCESS; }),
    FAKE(
        cuCtxCreate,
        (CUcontext * context, CUexecAffinityParam*, int, unsigned,
         CUdevice device) {
          if (Mode("gpu0-forbidden") && device == 0) std::abort();
          return Give(context, current.emplace_back(new CUctx_st{device}));
        }),
    FAKE(
        cuCtxDestroy, (CUcontext context) { return Destroy(context); }),
    FAKE(
        cuCtxPushCurrent,
        (CUcontext context) { return Give(&current.emplace_back(), context); }),
    FAKE(
        cuCtxPopCurrent,
        (CUcontext * context) {
          *context = current.back();
          current.pop_back();
          return CUDA_SUCCESS;
        }),
    FAKE(
        cuCtxGetDevice,
        (CUdevice * device) {
          return current.empty() ? CUDA_ERROR_INVALID_CONTEXT
                                 : Give(device, current.back()->device);
        }),

    FAKE(
        cuMemGetAllocationGranularity,
        (size_t* granule, const CUmemAllocationProp*, int) {
          return Give(granule, kGranule);
        }),
    FAKE(
        cuMemGetInfo,
        (size_t* free, size_t* total) {
          return Give(free, *total = kDeviceBytes);
        }),
    FAKE(
        cuMemCreate,
        (Handle * handle, size_t size, const CUmemAllocationProp*,
         unsigned long long) {
          if (size % kGranule != 0) return CUDA_ERROR_INVALID_VALUE;
          // Other programs hold half of it.
          if (size > kDeviceBytes / 2) return CUDA_ERROR_OUT_OF_MEMORY;
          *handle = memfd_create("fake", MFD_CLOEXEC);
          return ftruncate(*handle, size) == 0 ? CUDA_SUCCESS
                                               : CUDA_ERROR_OUT_OF_MEMORY;
        }),
    FAKE(
        cuMemRelease,
        (Handle handle) {
          return close(handle) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
        }),
    FAKE(
        cuMemAddressReserve,
        (CUdeviceptr * address, size_t size, size_t, CUdeviceptr,
         unsigned long long) {
          void* reserved = mmap(nullptr, size, PROT_NONE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          return Give(address, reinterpret_cast<CUdeviceptr>(reserved));
        }),
    FAKE(
        cuMemAddressFree,
        (CUdeviceptr address, size_t size) {
          return munmap(Pointer(address), size) == 0 ? CUDA_SUCCESS
                                                     : CUDA_ERROR_INVALID_VALUE;
        }),
    FAKE(
        cuMemMap,
        (CUdeviceptr address, size_t size, size_t, Handle handle,
         unsigned long long) {
          void* mapped = mmap(Pointer(address), size, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_FIXED, handle, 0);
          return mapped == MAP_FAILED ? CUDA_ERROR_INVALID_VALUE
                                      : Track(address, size, 0);
        }),
    FAKE(
        cuMemUnmap, (CUdeviceptr address, size_t) { return Forget(address); }),
    FAKE(
        cuMemSetAccess,
        (CUdeviceptr address, size_t size, const CUmemAccessDesc* access,
         size_t) {
          const std::lock_guard lock(mutex);
          for (auto next = mappings.find(address);
               next != mappings.end() && next->first < address + size; ++next) {
            next->second.devices |= 1 << access->location.id;
          }
          return CUDA_SUCCESS;
        }),
    FAKE(
        cuMemHostRegister,
        (void* data, size_t size, unsigned flags) {
          if (current.empty()) return CUDA_ERROR_INVALID_CONTEXT;
          const bool portable = (flags & CU_MEMHOSTREGISTER_PORTABLE) != 0;
          return Track(reinterpret_cast<CUdeviceptr>(data), size,
                       portable ? kEveryDevice : 1 << current.back()->device);
        }),
    FAKE(
        cuMemHostUnregister,
        (void* data) { return Forget(reinterpret_cast<CUdeviceptr>(data)); }),

    FAKE(
        cuStreamCreate,
        (CUstream * stream, unsigned) {
          return current.empty()
                     ? CUDA_ERROR_INVALID_CONTEXT
                     : Give(stream, new CUstream_st{current.back()});
        }),
    FAKE(
        cuStreamDestroy, (CUstream stream) { return Destroy(stream); }),
    FAKE(
        cuStreamSynchronize, (CUstream stream) { return Synchronize(stream); }),
    FAKE(
        cuMemcpyAsync,
        (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
          return Queue(stream,
                       Reaches(stream, to, size) && Reaches(stream, from, size),
                       [=] { std::memcpy(Pointer(to), Pointer(from), size); });
        }),
    FAKE(
        cuMemsetD8Async,
        (CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
          return Queue(stream, Reaches(stream, to, size),
                       [=] { std::memset(Pointer(to), value, size); });
        }),
    FAKE(
        cuEventCreate,
        (CUevent * event, unsigned) {
          return current.empty() ? CUDA_ERROR_INVALID_CONTEXT
                                 : Give(event, new CUevent_st{current.back()});
        }),
    FAKE(
        cuEventDestroy, (CUevent event) { return Destroy(event); }),
    FAKE(
        cuEventRecord,
        (CUevent event, CUstream stream) {
          if (event->context != stream->context) {
            return CUDA_ERROR_INVALID_HANDLE;
          }
          return Give(event, CUevent_st{event->context, stream});
        }),
    FAKE(
        cuEventQuery,
        (CUevent event) {
          if (event->stream == nullptr) return CUDA_SUCCESS;
          return ++event->queries < 3 ? CUDA_ERROR_NOT_READY
                                      : Synchronize(event->stream);
        }),
};

}  // namespace

CUresult cuGetProcAddress_v2(const char* symbol, void** function, int version,
                             cuuint64_t /*flags*/,
                             CUdriverProcAddressQueryResult* /*status*/) {
  if (version > 12000) return CUDA_ERROR_INVALID_VALUE;
  const auto found = kFunctions.find(symbol);
  if (Mode("missing-symbol") && std::string_view(symbol) == "cuMemMap") {
    return Give(function, nullptr);
  }
  constexpr CUresult (*kUnsupported)() = [] {
    return CUDA_ERROR_NOT_SUPPORTED;
  };
  return Give(function, found == kFunctions.end()
                            ? reinterpret_cast<void*>(kUnsupported)
                            : found->second);
}
