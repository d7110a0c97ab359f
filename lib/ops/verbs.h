// Every operation, each for Engine::Submit(). The RPCs of the same names in
// peercopy.proto say what they do.

#ifndef PEERCOPY_LIB_OPS_VERBS_H_
#define PEERCOPY_LIB_OPS_VERBS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "lib/ops/verb.h"
#include "peercopy/types.h"

namespace peercopy::verbs {

VerbPtr CreateKernel(std::string name, std::string device, bool dedicated,
                     Done<KernelInfo> done);
VerbPtr DestroyKernel(std::string name, bool force, Done<KernelInfo> done);

VerbPtr Allocate(NewBuffer buffer, uint64_t size, Done<BufferInfo> done);
VerbPtr Resize(BufferRef buffer, uint64_t size, Done<BufferInfo> done);
VerbPtr Publish(BufferRef buffer, std::string name,
                std::optional<uint64_t> if_generation, Done<BufferInfo> done);
VerbPtr Free(BufferRef buffer, Done<BufferInfo> done);

// These three give the number of bytes.
VerbPtr Write(BufferRef buffer, uint64_t offset, uint64_t size, Producer data,
              Done<uint64_t> done);
VerbPtr Fill(BufferRef buffer, Range range, uint8_t value, Done<uint64_t> done);

struct ReadSpec {
  BufferRef buffer;
  // Instead of `buffer`: the one that this lease holds, as it was then.
  Id lease = 0;
  Range range;
  // Called once the size is known, under the engine's lock.
  absl::AnyInvocable<absl::StatusOr<Consumer>(uint64_t size)> make_consumer;
};
VerbPtr Read(ReadSpec spec, Done<uint64_t> done);

VerbPtr Checksum(BufferRef buffer, Range range, Done<ChecksumResult> done);
VerbPtr Copy(CopySpec spec, Done<CopyResult> done);

struct OpenedLease {
  Id id = 0;
  std::optional<BufferInfo> held;
};
// `hold` may be empty.
VerbPtr OpenLease(BufferRef hold, Done<OpenedLease> done);
VerbPtr CloseLease(Id lease, Done<Id> done);

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_H_
