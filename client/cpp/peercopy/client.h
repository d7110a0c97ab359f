#ifndef PEERCOPY_CLIENT_CPP_PEERCOPY_CLIENT_H_
#define PEERCOPY_CLIENT_CPP_PEERCOPY_CLIENT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "peercopy/batch.h"
#include "peercopy/errors.h"
#include "peercopy/handles.h"
#include "peercopy/options.h"
#include "peercopy/types.h"

namespace peercopy {

class Connection;

enum class MapAccess { kReadOnly, kReadWrite };
// The set's own memory, read-only, or a writable copy on the caller's GPU.
enum class AttachAs { kShared, kCopy };

// A connection to a daemon. It is thread safe, and its copies share the
// connection. Calls return when the bytes have landed; ReasonOf() tells their
// errors apart. peercopy/v1/peercopy.proto describes each call in full.
//
// Calls take effect in the order made, asynchronous copies included. When the
// daemon replaces its worker, they wait for the next and all handles stay good;
// only a change that was running at a crash fails, with kOutcomeUnknown.
//
// Wherever a kernel or device is named, "cuda:N" means this process's GPU of
// that number. A new buffer with no kernel goes to this thread's current GPU.
class Client {
 public:
  static absl::StatusOr<Client> Connect(const ClientOptions& options = {});

  // With what the environment supplied, and the endpoint spelt out.
  const ClientOptions& options() const;
  const std::string& endpoint() const { return options().endpoint; }
  absl::StatusOr<ServerInfo> GetServerInfo(
      const CallOptions& options = {}) const;
  absl::StatusOr<TopologyInfo> GetTopology(
      const CallOptions& options = {}) const;

  // For the operator.
  absl::StatusOr<std::vector<TenantInfo>> ListTenants(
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
  absl::StatusOr<BufferInfo> Trim(const BufferRef& buffer,
                                  const CallOptions& options = {}) const;
  absl::StatusOr<BufferInfo> Reshape(const BufferRef& buffer,
                                     const Layout& layout,
                                     const CallOptions& options = {}) const;
  absl::StatusOr<BufferInfo> CreateView(const ViewSpec& spec,
                                        const CallOptions& options = {}) const;
  absl::StatusOr<BufferPair> Swap(const BufferRef& first,
                                  const BufferRef& second,
                                  const CallOptions& options = {}) const;
  absl::Status Free(const BufferRef& buffer,
                    const CallOptions& options = {}) const;

  // In these four results, `new_buffer` is the buffer as it now is.
  absl::StatusOr<CopyResult> Migrate(const MigrateSpec& spec,
                                     const CallOptions& options = {}) const;
  absl::StatusOr<CopyResult> Sync(const BufferRef& buffer, Location side,
                                  bool force = false,
                                  const CallOptions& options = {}) const;
  absl::StatusOr<CopyResult> Evict(const BufferRef& buffer,
                                   bool discard = false,
                                   const CallOptions& options = {}) const;
  absl::StatusOr<CopyResult> Restore(const BufferRef& buffer,
                                     const CallOptions& options = {}) const {
    return Sync(buffer, Location::kDevice, false, options);
  }

  // Gives the seconds that it took.
  absl::StatusOr<double> Multiply(const MultiplySpec& spec,
                                  const CallOptions& options = {}) const;
  // Gives the number of bytes filled.
  absl::StatusOr<uint64_t> Fill(const BufferRef& buffer, uint8_t value,
                                const Range& range = {},
                                const CallOptions& options = {}) const;
  absl::StatusOr<ChecksumResult> Checksum(
      const BufferRef& buffer, const Range& range = {},
      const CallOptions& options = {}) const;

  // An unnamed buffer of zeros.
  absl::StatusOr<ScopedBuffer> AllocateScoped(
      uint64_t size, const std::string& kernel = "",
      Location location = Location::kDevice,
      const CallOptions& options = {}) const;
  // These two take a spec with neither a name nor a lease.
  absl::StatusOr<ScopedBuffer> AllocateScoped(
      NewBuffer buffer, uint64_t size, const CallOptions& options = {}) const;
  absl::StatusOr<ScopedBuffer> CreateScopedView(
      ViewSpec spec, const CallOptions& options = {}) const;
  // Puts the buffer's memory into this process. While a read-only mapping
  // lasts, the daemon refuses to write the buffer.
  absl::StatusOr<Mapping> Map(const BufferRef& buffer,
                              MapAccess access = MapAccess::kReadOnly,
                              const CallOptions& options = {}) const;
  // Where these bytes are in a buffer, if they are within one of this process's
  // mappings of this daemon's memory.
  std::optional<BufferOffset> FindMapped(const void* data, uint64_t size) const;
  // Makes memory from cudaMalloc a buffer. `owner` is kept until the daemon has
  // let go of the memory, even if this call fails.
  absl::StatusOr<ScopedBuffer> Lend(const void* data, uint64_t size,
                                    std::shared_ptr<void> owner,
                                    const CallOptions& options = {}) const;

  // These three give the value reached. Without `at_least`, a wait is for one
  // more than there is now.
  absl::StatusOr<uint64_t> RaiseCounter(const std::string& name,
                                        const CallOptions& options = {}) const;
  absl::StatusOr<uint64_t> WaitForCounter(
      const std::string& name, std::optional<uint64_t> at_least = {},
      const CallOptions& options = {}) const;
  absl::StatusOr<uint64_t> WaitForGeneration(
      const std::string& name, std::optional<uint64_t> at_least = {},
      const CallOptions& options = {}) const;
  absl::StatusOr<std::vector<CounterInfo>> ListCounters(
      const CallOptions& options = {}) const;
  absl::Status RemoveCounter(const std::string& name,
                             const CallOptions& options = {}) const;

  // A deadline or a stop cancels the copy. One end of a copy or a batch may be
  // named "PEER:NAME", on another daemon.
  absl::StatusOr<CopyResult> Copy(const CopySpec& spec,
                                  const CallOptions& options = {}) const;
  // Returns without waiting, even for the caller's streams, unless it must go
  // by gRPC: with a request id, with `progress`, or without shared memory.
  // A copy or a batch between daemons is waited for to its end.
  absl::StatusOr<PendingCopy> StartCopy(const CopySpec& spec,
                                        const CallOptions& options = {}) const;

  // Many segments in one request. Their arrays are free once the call returns.
  absl::StatusOr<CopyResult> CopyBatch(const BatchSpec& spec,
                                       const CallOptions& options = {}) const;
  absl::StatusOr<PendingCopy> StartBatch(const BatchSpec& spec,
                                         const CallOptions& options = {}) const;
  // Gives a result for each target.
  absl::StatusOr<std::vector<CopyResult>> Broadcast(
      BroadcastSpec spec, const CallOptions& options = {}) const;
  // Waits until every copy that was started by the ring has ended.
  absl::Status WaitForCopies(const CallOptions& options = {}) const;

  // Any amount of data. A read sees one moment of the buffer, or fails.
  absl::StatusOr<Moved> Write(const BufferRef& buffer, uint64_t offset,
                              absl::Span<const char> data,
                              const CallOptions& options = {}) const;
  absl::StatusOr<Moved> Read(const BufferRef& buffer, uint64_t offset,
                             absl::Span<char> into,
                             const CallOptions& options = {}) const;

  // Each fills a new buffer and then publishes it, so the name has the old
  // bytes or all the new ones. Without a kernel, it goes where the old one was.
  // A descriptor, which may be a pipe, is read from its position to its end.
  absl::StatusOr<Stored> Put(const NewBuffer& buffer,
                             absl::Span<const char> data,
                             const CallOptions& options = {}) const;
  absl::StatusOr<Stored> PutDescriptor(const NewBuffer& buffer, int fd,
                                       const CallOptions& options = {}) const;

  absl::StatusOr<Moved> WriteFromDescriptor(
      const BufferRef& buffer, uint64_t offset, int fd,
      const CallOptions& options = {}) const;
  absl::StatusOr<Moved> ReadToDescriptor(const BufferRef& buffer,
                                         const Range& range, int fd,
                                         const CallOptions& options = {}) const;
  // A regular file is replaced whole or left as it was.
  absl::StatusOr<Moved> ReadToFile(const BufferRef& buffer, const Range& range,
                                   const std::string& path,
                                   const CallOptions& options = {}) const;

  // Arrays in host memory, laid out as `layout` says. The buffer's own layout
  // has the same shape, and may differ in its strides and between float32 and
  // float64.
  absl::StatusOr<Stored> PutArray(NewBuffer buffer, const void* data,
                                  const Layout& layout,
                                  const CallOptions& options = {}) const;
  absl::StatusOr<Moved> WriteArray(const BufferRef& buffer, const void* data,
                                   const Layout& layout,
                                   const CallOptions& options = {}) const;
  absl::StatusOr<Moved> ReadArray(const BufferRef& buffer, void* into,
                                  const Layout& layout,
                                  const CallOptions& options = {}) const;

  // Copies the tensors into one new buffer, keeping their strides and what they
  // share, and publishes it. Without a kernel, it goes to the tensors' GPU.
  absl::StatusOr<Stored> PublishTensors(const NewBuffer& buffer,
                                        absl::Span<const LiveTensor> tensors,
                                        const Labels& labels = {},
                                        const CallOptions& options = {}) const;
  // Fails with kLabelMismatch unless the set has each of the labels in
  // `expect`.
  absl::StatusOr<Attachment> Attach(const BufferRef& buffer,
                                    const Labels& expect = {},
                                    AttachAs as = AttachAs::kShared,
                                    const CallOptions& options = {}) const;
  absl::StatusOr<BufferInfo> SetTensors(const BufferRef& buffer,
                                        const TensorSet& set,
                                        const CallOptions& options = {}) const;
  absl::StatusOr<TensorSet> GetTensors(const BufferRef& buffer,
                                       const CallOptions& options = {}) const;

  // Files of arrays, as docs/files.md describes them. `tensor` picks one of a
  // set.
  absl::StatusOr<Stored> Load(const std::string& path, NewBuffer buffer,
                              std::optional<ElementType> text_type = {},
                              const CallOptions& options = {}) const;
  absl::StatusOr<Moved> Save(const BufferRef& buffer, const std::string& path,
                             const std::string& tensor = "",
                             const CallOptions& options = {}) const;

 private:
  friend class Mover;
  friend class PatientClient;
  explicit Client(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_PEERCOPY_CLIENT_H_
