// All that the engine needs from a back end. An object must not outlive the one
// that created it.

#ifndef PEERCOPY_LIB_DEVICE_DEVICE_H_
#define PEERCOPY_LIB_DEVICE_DEVICE_H_

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/clock.h"
#include "lib/base/unique_fd.h"
#include "lib/device/gemm.h"
#include "lib/device/segment.h"
#include "peercopy/types.h"

namespace peercopy {

// Device memory and pinned host memory share one address space.
using Address = uint64_t;

inline Address AddressOf(const void* pointer) {
  return reinterpret_cast<Address>(pointer);
}
inline char* HostPointer(Address address) {
  return reinterpret_cast<char*>(address);
}

inline void GatherOnHost(absl::Span<const Segment> segments) {
  for (const Segment& segment : segments) {
    std::memcpy(HostPointer(segment.destination), HostPointer(segment.source),
                segment.size);
  }
}

inline constexpr int kMaxDevices = 64;

class Device;

// One allocation. No stream may still be using it when it is destroyed.
class Memory {
 public:
  virtual ~Memory() = default;
  virtual Address address() const = 0;
  // Whether it was all zeros when allocated.
  virtual bool zeroed() const = 0;
  // Lets streams of `peer` reach this device memory. Slow.
  virtual absl::Status GrantAccess(const Device& peer) = 0;
  // A descriptor through which another process can map all of it, or -1 if it
  // is borrowed.
  virtual int fd() const = 0;
  // Lets streams reach host memory that was adopted. Slow, and called once.
  virtual absl::Status Pin() { return absl::OkStatus(); }
};

// Part of a device allocation that a client owns.
struct ForeignMemory {
  std::string handle;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Runs work in order, after the calls that queue it have returned. It is not
// thread safe, and after any error its memory may be in use for ever.
class Stream {
 public:
  virtual ~Stream() = default;
  // The ranges do not overlap, and each lies within one allocation.
  virtual absl::Status Copy(Address destination, Address source,
                            uint64_t size) = 0;
  virtual absl::Status Fill(Address destination, uint8_t value,
                            uint64_t size) = 0;
  // A short copy from pinned memory that does not wait for a time slice.
  virtual absl::Status UploadByEngine(Address destination, Address source,
                                      uint64_t size) {
    return Copy(destination, source, size);
  }

  // Runs copies of `bytes` in all, in no order and for the cost of one. None is
  // empty. Unless there is only one, the segments themselves must be in pinned
  // memory and stay there until the next fence is passed.
  virtual absl::Status Gather(absl::Span<const Segment> segments,
                              uint64_t bytes) = 0;
  // The first is slow, and must have succeeded before the second.
  virtual absl::Status PrepareToMultiply() { return absl::OkStatus(); }
  virtual absl::Status Multiply(const Gemm& gemm) = 0;

  // Marks the end of the work queued so far.
  virtual absl::Status Fence() = 0;
  // How many fences have been passed since the stream was created. Never waits.
  virtual absl::StatusOr<uint64_t> Poll() = 0;
};

class Context {
 public:
  virtual ~Context() = default;
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream() = 0;
};

struct DeviceTraits {
  // `allocated_bytes` is left 0.
  DeviceInfo info;
  // The number by which the operator names it.
  int ordinal = 0;
  // Device allocations are multiples of this.
  uint64_t granule = 0;
  // Whether device memory counts as host memory.
  bool uses_host_memory = false;
  // The smallest pieces in which a copy within the device, and one to a peer,
  // still run at full speed.
  uint64_t local_chunk = 0;
  uint64_t peer_chunk = 0;
  // How long polling without a pause is worth a core.
  Duration spin{};
  // Square matrices of this size multiply at full speed, and soon enough.
  uint64_t tile_edge = 0;
};

// Thread safe. Every call but traits() may be slow.
class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceTraits& traits() const = 0;
  // Device memory, or pinned host memory near the device that every context can
  // reach. `size` is a multiple of the granule or of the page.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Allocate(Location location,
                                                           uint64_t size) = 0;
  // Takes over an allocation of another process, by its descriptor.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Adopt(Location location,
                                                        UniqueFd fd,
                                                        uint64_t size) = 0;

  // Opens a client's memory in the shared context. Destroying the result only
  // closes it.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Borrow(
      const ForeignMemory& memory) = 0;
  // The device's shared context, or a new one.
  virtual absl::StatusOr<std::unique_ptr<Context>> OpenContext(
      bool dedicated) = 0;
  // Whether the driver claims that this device can reach memory of `peer`.
  virtual bool CanAccess(const Device& peer) const = 0;
};

struct Platform {
  std::string name;
  std::string detail;
  bool has_gpus = false;
  std::vector<std::unique_ptr<Device>> devices;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_DEVICE_DEVICE_H_
