#ifndef PEERCOPY_CLIENT_CPP_MOVER_H_
#define PEERCOPY_CLIENT_CPP_MOVER_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cpp/byte_io.h"
#include "lib/base/byte_range.h"
#include "peercopy/client.h"

namespace peercopy {

absl::StatusOr<ByteRange> CheckWithin(const BufferInfo& buffer,
                                      const Range& range);

// `spec` without its name, and with what it leaves open taken from the `old`
// buffer of that name, if there is one.
NewBuffer PlaceLike(NewBuffer spec, const absl::StatusOr<BufferInfo>& old);

// A client's ways to move data between its buffers and any source or sink.
class Mover {
 public:
  explicit Mover(const Client& client)
      : client_(client), connection_(*client.connection_) {}

  absl::StatusOr<Moved> Write(const BufferRef& ref, uint64_t offset,
                              const ByteSource& source,
                              const CallOptions& options) const;
  // The same for a range that has been checked, in a buffer that `lease` owns
  // or holds. It outlasts a broken connection by sending pieces again, and then
  // the first tries can land for as long as the lease has the buffer.
  absl::StatusOr<Moved> WriteLeased(uint64_t lease, const BufferRef& ref,
                                    uint64_t offset, const ByteSource& source,
                                    const CallOptions& options) const;
  absl::StatusOr<Moved> Read(const BufferRef& ref, const Range& range,
                             const ByteSink& sink,
                             const CallOptions& options) const;
  // From the buffer that `lease` holds, as it was then.
  absl::StatusOr<Moved> ReadHeld(const Lease& lease, const Range& range,
                                 const ByteSink& sink,
                                 const CallOptions& options) const;

  // These two fill a new buffer that nobody can see, and then publish it.
  absl::StatusOr<Stored> Put(const NewBuffer& spec, const ByteSource& source,
                             const CallOptions& options,
                             const TensorSet* set = nullptr) const;
  using Fill = absl::FunctionRef<absl::StatusOr<Moved>(BufferInfo& draft)>;
  absl::StatusOr<Stored> Replace(const NewBuffer& spec, uint64_t size,
                                 Fill fill, const TensorSet* set,
                                 const CallOptions& options) const;

  absl::StatusOr<BufferInfo> PublishDraft(const BufferInfo& draft,
                                          const std::string& name,
                                          const CallOptions& options) const;

 private:
  const Client& client_;
  Connection& connection_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_MOVER_H_
