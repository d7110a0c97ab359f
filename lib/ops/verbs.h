// Every operation, each for Engine::Submit(). The RPCs of the same names in
// peercopy.proto say what they do.

#ifndef PEERCOPY_LIB_OPS_VERBS_H_
#define PEERCOPY_LIB_OPS_VERBS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "lib/ops/verb.h"
#include "peercopy/batch.h"
#include "peercopy/types.h"

namespace peercopy::verbs {

VerbPtr CreateKernel(std::string name, std::string device, bool dedicated,
                     Done<KernelInfo> done);
VerbPtr DestroyKernel(std::string name, bool force, Done<KernelInfo> done);

VerbPtr Allocate(NewBuffer buffer, uint64_t size, Done<BufferInfo> done);
VerbPtr Describe(BufferRef buffer, Done<BufferInfo> done);
VerbPtr Resize(BufferRef buffer, uint64_t size, Done<BufferInfo> done);
VerbPtr Reshape(BufferRef buffer, const Layout& layout, Done<BufferInfo> done);
VerbPtr Trim(BufferRef buffer, Done<BufferInfo> done);
VerbPtr Swap(BufferRef first, BufferRef second, Done<BufferPair> done);
VerbPtr CreateView(ViewSpec spec, Done<BufferInfo> done);
VerbPtr SetTensors(BufferRef buffer, TensorSet set, Done<BufferInfo> done);
VerbPtr GetTensors(BufferRef buffer, Done<Meaning> done);
VerbPtr Publish(BufferRef buffer, std::string name,
                std::optional<uint64_t> if_generation, Done<BufferInfo> done);
VerbPtr Free(BufferRef buffer, Done<BufferInfo> done);

// In these three results, `new_buffer` is the buffer as it now is.
VerbPtr Sync(BufferRef buffer, Location side, bool force,
             Done<CopyResult> done);
VerbPtr Evict(BufferRef buffer, bool discard, Done<CopyResult> done);
VerbPtr Migrate(MigrateSpec spec, Done<CopyResult> done);

// Gives the seconds that it took.
VerbPtr Multiply(MultiplySpec spec, Done<double> done);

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
  // If set, it is asked first, for a pinned block to read into instead.
  absl::AnyInvocable<BlockPtr(uint64_t size)> find_block;
};
VerbPtr Read(ReadSpec spec, Done<uint64_t> done);

VerbPtr Checksum(BufferRef buffer, Range range, Done<ChecksumResult> done);
VerbPtr Copy(CopySpec spec, Done<CopyResult> done);
VerbPtr Broadcast(BroadcastSpec spec, Done<std::vector<CopyResult>> done);

// A batch that stands for separate copies is refused if their callers could
// tell.
enum class Origin { kOneRequest, kSeparateCopies };
// `arrays` keeps alive what `spec` refers to.
VerbPtr CopyBatch(BatchSpec spec, std::shared_ptr<const void> arrays,
                  Origin origin, Done<CopyResult> done);

// These two give the counter's value, new or last.
VerbPtr RaiseCounter(std::string name, Done<uint64_t> done);
VerbPtr RemoveCounter(std::string name, Done<uint64_t> done);

enum class Awaited { kCounter, kGeneration };
VerbPtr Wait(Awaited what, std::string name, std::optional<uint64_t> at_least,
             Done<uint64_t> done);

// The next three act for the caller's lease.

inline constexpr size_t kMaxMappedBlocks = 253;
struct Mapped {
  Id id = 0;
  BufferInfo buffer;
  // Whole allocations, which hold no other buffer's bytes.
  Storage storage;
};
VerbPtr Map(BufferRef buffer, bool writable, Done<Mapped> done);
VerbPtr Lend(std::string device, ForeignMemory memory, Done<BufferInfo> done);
// Ends a mapping or a lease, or frees a buffer, if the lease still owns it.
VerbPtr Release(Id id, Done<Id> done);

struct OpenedLease {
  Id id = 0;
  std::optional<BufferInfo> held;
};
// `hold` may be empty. The caller's lease, if it has one, owns the new one.
VerbPtr OpenLease(BufferRef hold, Done<OpenedLease> done);
VerbPtr CloseLease(Id lease, Done<Id> done);
// Claims a lease from an earlier worker, and takes back what its requests with
// `lost_tags` were granted.
VerbPtr ResumeLease(Id lease, std::vector<uint64_t> lost_tags,
                    Done<OpenedLease> done);
// Closes those that nobody has claimed, and gives their number.
VerbPtr CloseAwaitedLeases(Done<uint64_t> done);

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_H_
