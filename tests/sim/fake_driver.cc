// A CUDA 12.0 driver with two GPUs made of host memory, so that the cuda back
// end's own logic is tested without a GPU. It is as strict as the
// documentation: work runs only when it is waited for, and a misuse is an
// error.
//
// FAKE_CUDA picks a fault: broken, no-vmm, missing-symbol, gpu0-forbidden,
// lossy-link or one-gpu. While $FAKE_CUDA_FAULTS holds a file of that name, the
// fault is broken, hang, no-pinning or illegal-address. Tests play a client's
// device work with the functions at the end.

#include <cuda.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct CUctx_st {
  int device;
};
struct CUstream_st {
  CUcontext context;
  std::vector<std::function<void()>> work;
  // While set, its work cannot finish.
  std::atomic<bool> held = false;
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
  // Of memory from cuMemAlloc.
  int fd = -1;
};

struct IpcHandle {
  pid_t owner;
  int fd;
  size_t size;
};

std::mutex mutex;
std::map<CUdeviceptr, Mapping> mappings;
CUctx_st primary[kDevices] = {{0}, {1}};
CUstream_st default_streams[kDevices] = {{&primary[0]}, {&primary[1]}};
thread_local std::vector<CUcontext> current;

bool Mode(std::string_view mode) {
  const char* folder = std::getenv("FAKE_CUDA_FAULTS");
  if (folder != nullptr &&
      access((folder + ("/" + std::string(mode))).c_str(), F_OK) == 0) {
    return true;
  }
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

CUresult Track(CUdeviceptr address, size_t size, unsigned devices,
               int fd = -1) {
  const std::lock_guard lock(mutex);
  mappings[address] = {size, devices, fd};
  return CUDA_SUCCESS;
}

CUresult Forget(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  return mappings.erase(address) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The mapping that holds `address` and where it starts, or an empty one.
std::pair<CUdeviceptr, Mapping> Around(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  auto found = mappings.upper_bound(address);
  if (found == mappings.begin()) return {};
  --found;
  if (address - found->first >= found->second.size) return {};
  return *found;
}

bool Reaches(CUstream stream, CUdeviceptr address, size_t size) {
  const auto [start, mapping] = Around(address);
  return address + size <= start + mapping.size &&
         (mapping.devices >> stream->context->device & 1) != 0;
}

CUresult MapLegacy(CUdeviceptr* address, int fd, size_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED || current.empty()) return CUDA_ERROR_INVALID_VALUE;
  *address = reinterpret_cast<CUdeviceptr>(data);
  return Track(*address, size, 1 << current.back()->device, fd);
}

CUresult UnmapLegacy(CUdeviceptr address) {
  const Mapping mapping = Around(address).second;
  munmap(Pointer(address), mapping.size);
  close(mapping.fd);
  return Forget(address);
}

CUstream Resolve(CUstream stream) {
  return stream != nullptr && stream != CU_STREAM_LEGACY
             ? stream
             : &default_streams[current.back()->device];
}

CUresult Queue(CUstream stream, bool valid, std::function<void()> work) {
  if (!IsCurrent(stream->context)) return CUDA_ERROR_INVALID_CONTEXT;
  if (!valid) return CUDA_ERROR_ILLEGAL_ADDRESS;
  stream->work.push_back(std::move(work));
  return CUDA_SUCCESS;
}

CUresult Synchronize(CUstream stream) {
  // Such an error lasts as long as the process.
  static std::atomic<bool> failed = false;
  if (Mode("illegal-address")) failed = true;
  if (failed) return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (stream->held || Mode("hang")) return CUDA_ERROR_NOT_READY;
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
          return ordinal >= 0 && ordinal < (Mode("one-gpu") ? 1 : kDevices)
                     ? Give(device, ordinal)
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
        (int* value, CUdevice_attribute attribute, CUdevice device) {
          // So the daemon does without device functions.
          if (attribute ==
              CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) {
            return Give(value, 0);
          }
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
        cuCtxGetCurrent,
        (CUcontext * context) {
          return Give(context, current.empty() ? nullptr : current.back());
        }),
    FAKE(
        cuCtxSynchronize, () { return CUDA_SUCCESS; }),
    FAKE(
        cuMemExportToShareableHandle,
        (int* fd, Handle handle, int, unsigned long long) {
          return Give(fd, dup(handle));
        }),
    FAKE(
        cuMemImportFromShareableHandle,
        (Handle * handle, intptr_t fd, int) { return Give(handle, dup(fd)); }),
    FAKE(
        cuPointerGetAttribute,
        (int* value, CUpointer_attribute attribute, CUdeviceptr address) {
          const Mapping mapping = Around(address).second;
          if (mapping.size == 0) return CUDA_ERROR_INVALID_VALUE;
          return Give(value, attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE
                                 ? CU_MEMORYTYPE_DEVICE
                                 : std::countr_zero(mapping.devices));
        }),
    FAKE(
        cuMemGetAddressRange,
        (CUdeviceptr * base, size_t* size, CUdeviceptr address) {
          if (base != nullptr) *base = Around(address).first;
          return size == nullptr ? CUDA_SUCCESS
                                 : Give(size, Around(address).second.size);
        }),
    FAKE(
        cuIpcGetMemHandle,
        (IpcHandle * handle, CUdeviceptr address) {
          const Mapping mapping = Around(address).second;
          return mapping.fd < 0 ? CUDA_ERROR_INVALID_VALUE
                                : Give(handle, IpcHandle{getpid(), mapping.fd,
                                                         mapping.size});
        }),
    FAKE(
        cuIpcOpenMemHandle,
        (CUdeviceptr * address, CUipcMemHandle opaque, unsigned) {
          IpcHandle handle;
          std::memcpy(&handle, &opaque, sizeof handle);
          const std::string path = "/proc/" + std::to_string(handle.owner) +
                                   "/fd/" + std::to_string(handle.fd);
          return MapLegacy(address, open(path.c_str(), O_RDWR), handle.size);
        }),
    FAKE(
        cuIpcCloseMemHandle,
        (CUdeviceptr address) { return UnmapLegacy(address); }),
    FAKE(
        cuStreamGetCtx,
        (CUstream stream, CUcontext* context) {
          return Give(context, stream->context);
        }),
    FAKE(
        cuStreamQuery,
        (CUstream stream) { return Synchronize(Resolve(stream)); }),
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
          if (Mode("no-pinning")) return CUDA_ERROR_OPERATING_SYSTEM;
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
        cuStreamSynchronize,
        (CUstream stream) { return Synchronize(Resolve(stream)); }),
    FAKE(
        cuMemcpyAsync,
        (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
          // A client's own copy on its default stream is made at once.
          if (stream == nullptr) {
            return std::memcpy(Pointer(to), Pointer(from), size), CUDA_SUCCESS;
          }
          // Only a peer's memory is within reach of exactly both devices.
          if (Around(to).second.devices == 0b11 && Mode("lossy-link")) {
            return CUDA_SUCCESS;
          }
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
          stream = Resolve(stream);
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

// Memory of GPU 0, as from cudaMalloc.
extern "C" CUdeviceptr FakeMalloc(size_t size) {
  const int fd = memfd_create("fake", MFD_CLOEXEC);
  CUdeviceptr address = 0;
  current.push_back(&primary[0]);
  if (ftruncate(fd, size) == 0) MapLegacy(&address, fd, size);
  current.pop_back();
  return address;
}

extern "C" CUstream FakeNewStream() { return new CUstream_st{&primary[0]}; }

// Makes a stream busy or lets it finish. Null is GPU 0's default stream.
extern "C" void FakeHold(CUstream stream, bool held) {
  (stream != nullptr ? stream : default_streams)->held = held;
}
