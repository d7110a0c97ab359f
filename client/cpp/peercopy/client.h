#ifndef PEERCOPY_CLIENT_CPP_PEERCOPY_CLIENT_H_
#define PEERCOPY_CLIENT_CPP_PEERCOPY_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "peercopy/errors.h"
#include "peercopy/types.h"

namespace peercopy {

class Connection;
class LeaseCall;

struct ClientOptions {
  // "unix:PATH". Empty means $PEERCOPY_ENDPOINT, or else the daemon's default.
  std::string endpoint;
  // How many streams move bulk data at once. 0 means one per core, up to eight.
  int streams = 0;
};

struct CallOptions {
  static CallOptions Timeout(std::chrono::nanoseconds timeout) {
    return {.deadline = std::chrono::system_clock::now() + timeout};
  }

  std::optional<std::chrono::system_clock::time_point> deadline;
  // Cancels the call, from any thread.
  std::stop_token stop;
  // For copies and bulk data; called one at a time, from any thread. `total` is
  // 0 while it is unknown.
  std::function<void(uint64_t done, uint64_t total)> progress;
  // Makes a retry of a call that changes something safe. Bulk writes ignore it.
  std::string request_id;
};

// Keeps unnamed buffers alive. When it is destroyed, or this process ends, the
// daemon frees them.
class Lease {
 public:
  Lease(Lease&&) noexcept;
  Lease& operator=(Lease&&) noexcept;
  ~Lease();

  uint64_t id() const;
  // The buffer that it was opened to hold, as it was then.
  const std::optional<BufferInfo>& held() const;

 private:
  friend class Client;
  explicit Lease(std::unique_ptr<LeaseCall> call);

  std::unique_ptr<LeaseCall> call_;
};

// A copy that runs on whether or not this handle is kept.
class PendingCopy {
 public:
  uint64_t id() const { return id_; }

  // A deadline or a stop ends only the wait.
  absl::StatusOr<CopyResult> Wait(const CallOptions& options = {}) const;
  // Returns once the copy has stopped touching memory, with its result if it
  // finished first.
  absl::StatusOr<CopyResult> Cancel(const CallOptions& options = {}) const;

 private:
  friend class Client;
  PendingCopy(std::shared_ptr<Connection> connection, uint64_t id)
      : connection_(std::move(connection)), id_(id) {}

  std::shared_ptr<Connection> connection_;
  uint64_t id_;
};

// A connection to a daemon. It is thread safe, and its copies share the
// connection. Calls return when the bytes have landed; ReasonOf() tells their
// errors apart. peercopy/v1/peercopy.proto describes each call in full.
//
// Wherever a kernel or device is named, "cuda:N" means this process's GPU of
// that number. A new buffer with no kernel goes to this thread's current GPU.
class Client {
 public:
  static absl::StatusOr<Client> Connect(const ClientOptions& options = {});

  // "unix:PATH".
  std::string endpoint() const;
  absl::StatusOr<ServerInfo> GetServerInfo(
      const CallOptions& options = {}) const;
  absl::StatusOr<TopologyInfo> GetTopology(
      const CallOptions& options = {}) const;

  absl::StatusOr<KernelInfo> CreateKernel(
      const std::string& name, const std::string& device, bool dedicated,
      const CallOptions& options = {}) const;
  absl::StatusOr<std::vector<KernelInfo>> ListKernels(
      const CallOptions& options = {}) const;
  // With `force`, frees its buffers too.
  absl::Status DestroyKernel(const std::string& name, bool force,
                             const CallOptions& options = {}) const;

  // With `hold`, that buffer outlives the replacement of its name.
  absl::StatusOr<Lease> OpenLease(const BufferRef& hold = {},
                                  const CallOptions& options = {}) const;

  // The buffer reads as zeros.
  absl::StatusOr<BufferInfo> Allocate(const NewBuffer& buffer, uint64_t size,
                                      const CallOptions& options = {}) const;
  absl::StatusOr<BufferInfo> GetBuffer(const BufferRef& buffer,
                                       const CallOptions& options = {}) const;
  // Of one kernel, or of all.
  absl::StatusOr<std::vector<BufferInfo>> ListBuffers(
      const std::string& kernel = "", const CallOptions& options = {}) const;
  absl::StatusOr<BufferInfo> Resize(const BufferRef& buffer, uint64_t size,
                                    const CallOptions& options = {}) const;
  absl::StatusOr<BufferInfo> Publish(const BufferRef& buffer,
                                     const std::string& name,
                                     std::optional<uint64_t> if_generation = {},
                                     const CallOptions& options = {}) const;
  absl::Status Free(const BufferRef& buffer,
                    const CallOptions& options = {}) const;

  // Gives the number of bytes filled.
  absl::StatusOr<uint64_t> Fill(const BufferRef& buffer, uint8_t value,
                                const Range& range = {},
                                const CallOptions& options = {}) const;
  absl::StatusOr<ChecksumResult> Checksum(
      const BufferRef& buffer, const Range& range = {},
      const CallOptions& options = {}) const;

  // A deadline or a stop cancels the copy. After a stop, its memory is quiet.
  absl::StatusOr<CopyResult> Copy(const CopySpec& spec,
                                  const CallOptions& options = {}) const;
  absl::StatusOr<PendingCopy> StartCopy(const CopySpec& spec,
                                        const CallOptions& options = {}) const;

  // Any amount of data. A read sees one moment of the buffer, or fails.
  absl::Status Write(const BufferRef& buffer, uint64_t offset,
                     absl::Span<const char> data,
                     const CallOptions& options = {}) const;
  absl::Status Read(const BufferRef& buffer, uint64_t offset,
                    absl::Span<char> into,
                    const CallOptions& options = {}) const;

  // Each fills a new buffer and then publishes it, so the name has the old
  // bytes or all the new ones. Without a kernel, it goes where the old one was.
  // A descriptor, which may be a pipe, is read from its position to its end.
  absl::StatusOr<BufferInfo> Put(const NewBuffer& buffer,
                                 absl::Span<const char> data,
                                 const CallOptions& options = {}) const;
  absl::StatusOr<BufferInfo> PutDescriptor(
      const NewBuffer& buffer, int fd, const CallOptions& options = {}) const;

  // These three give the number of bytes moved.
  absl::StatusOr<uint64_t> WriteFromDescriptor(
      const BufferRef& buffer, uint64_t offset, int fd,
      const CallOptions& options = {}) const;
  absl::StatusOr<uint64_t> ReadToDescriptor(
      const BufferRef& buffer, const Range& range, int fd,
      const CallOptions& options = {}) const;
  // A regular file is replaced whole or left as it was.
  absl::StatusOr<uint64_t> ReadToFile(const BufferRef& buffer,
                                      const Range& range,
                                      const std::string& path,
                                      const CallOptions& options = {}) const;

 private:
  explicit Client(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_PEERCOPY_CLIENT_H_
