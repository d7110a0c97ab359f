// What a Client hands out. Each may outlive its client.

#ifndef PEERCOPY_CLIENT_CPP_PEERCOPY_HANDLES_H_
#define PEERCOPY_CLIENT_CPP_PEERCOPY_HANDLES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peercopy/options.h"
#include "peercopy/types.h"

namespace peercopy {

class CopyInFlight;
struct LeaseState;
class LocalChannel;
struct MappedMemory;

// Keeps unnamed buffers alive. When it is destroyed, or this process ends, the
// daemon frees them.
class Lease {
 public:
  uint64_t id() const;
  // The buffer that it was opened to hold, as it was then.
  const std::optional<BufferInfo>& held() const;

 private:
  friend class Client;
  struct Close {
    void operator()(LeaseState* state) const;
  };
  explicit Lease(LeaseState* state) : state_(state) {}

  std::unique_ptr<LeaseState, Close> state_;
};

// An unnamed buffer. Unless it has been published, destroying this frees it,
// after the copies that were started before.
class ScopedBuffer {
 public:
  ScopedBuffer(ScopedBuffer&&) noexcept = default;
  ScopedBuffer& operator=(ScopedBuffer other) noexcept;
  ~ScopedBuffer();

  const BufferInfo& info() const { return info_; }
  BufferRef ref() const { return info_; }

  // The same, and waits until the daemon has let go.
  absl::Status Close(const CallOptions& options = {});

 private:
  friend class Client;
  ScopedBuffer(std::shared_ptr<LocalChannel> channel, BufferInfo info,
               std::shared_ptr<void> owner)
      : channel_(std::move(channel)),
        info_(std::move(info)),
        owner_(std::move(owner)) {}

  std::shared_ptr<LocalChannel> channel_;
  BufferInfo info_;
  std::shared_ptr<void> owner_;
};

struct BufferOffset {
  BufferRef buffer;
  uint64_t offset = 0;
};

// A buffer's memory in this process. It stays valid, with the bytes that it
// had, after the buffer is freed or replaced or the daemon exits. Destroying a
// mapping on a GPU first waits for this process's work there, as cudaFree does.
class Mapping {
 public:
  // A CUDA pointer if cuda_device() is set, and otherwise a host pointer.
  void* data() const;
  uint64_t size() const { return buffer().size; }
  bool writable() const;
  // This process's number for the GPU.
  std::optional<int> cuda_device() const;
  const BufferInfo& buffer() const;
  // Names its first byte for as long as it lasts.
  BufferOffset place() const;

 private:
  friend class Client;
  struct Unmap {
    void operator()(MappedMemory* memory) const;
  };
  explicit Mapping(MappedMemory* memory) : memory_(memory) {}

  std::unique_ptr<MappedMemory, Unmap> memory_;
};

// An array in this process, on the host or on a GPU.
struct LiveTensor {
  std::string name;
  const void* data = nullptr;
  Layout layout;
};

// A set of tensors in this process. They stay as they are when the name moves
// on.
struct Attachment {
  void* data(const TensorInfo& tensor) const {
    return static_cast<char*>(mapping.data()) + tensor.offset;
  }

  Mapping mapping;
  TensorSet set;
  uint64_t generation = 0;
};

// Waits for the copies that any client of this process has started by the ring.
// A process that exits sooner cancels them.
absl::Status WaitForAllCopies(const CallOptions& options = {});

// The numbers of the GPUs on which this process has mapped or lent memory.
std::vector<int> CudaDevicesInUse();

// A copy that runs on whether or not this handle is kept.
class PendingCopy {
 public:
  // Whether Wait() would return at once.
  bool done() const;
  // A deadline or a stop ends only the wait.
  absl::StatusOr<CopyResult> Wait(const CallOptions& options = {}) const;
  // Returns once the copy has stopped touching memory, with its result if it
  // finished first.
  absl::StatusOr<CopyResult> Cancel(const CallOptions& options = {}) const;

 private:
  friend class Client;
  explicit PendingCopy(std::shared_ptr<CopyInFlight> copy)
      : copy_(std::move(copy)) {}

  std::shared_ptr<CopyInFlight> copy_;
};

enum class Transport { kSharedMemory, kGrpc };

// How data went between this process and the daemon.
struct Moved {
  uint64_t bytes = 0;
  Transport transport = Transport::kSharedMemory;
  // Why shared memory was not used, if it was not.
  std::string reason;
};

struct Stored {
  BufferInfo buffer;
  Moved moved;
};

// "shared-memory" or "grpc".
inline std::string_view TransportName(Transport transport) {
  return transport == Transport::kGrpc ? "grpc" : "shared-memory";
}

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_PEERCOPY_HANDLES_H_
