#ifndef PEERCOPY_LIB_OPS_VERBS_TARGET_H_
#define PEERCOPY_LIB_OPS_VERBS_TARGET_H_

#include <utility>

#include "lib/base/byte_range.h"
#include "lib/ops/verb.h"

namespace peercopy::verbs {

// A range of an existing buffer, as a verb takes it through its phases.
class Target {
 public:
  // With `lease` instead of `ref`, it is the buffer that the lease holds, and
  // only ranges that have not been written since the lease opened.
  Target(BufferRef ref, bool writes, Id lease = 0)
      : ref_(std::move(ref)), writes_(writes), lease_(lease) {}

  // Fixes which buffer is meant, and claims all that `range` could cover. While
  // earlier operations may yet move a name, it claims that range of every
  // buffer that could end up with it.
  absl::Status Admit(const Scope& scope, const Range& range,
                     Accesses& accesses);

  // The buffer may have been freed since it was admitted.
  absl::StatusOr<const BufferRecord*> Find(const Scope& scope) const {
    return id_ != 0 ? scope.catalog.BufferById(id_)
                    : scope.catalog.FindBuffer(ref_);
  }

  struct Checked {
    Region region;
    ByteRange range;
  };
  // Checks `range`, which lies within the one admitted, and notes a write to it
  // in `work`.
  absl::StatusOr<Checked> Check(const Scope& scope, const Range& range,
                                Work& work) const;

 private:
  const BufferRef ref_;
  const bool writes_;
  const Id lease_;
  // 0 if the name is looked up later.
  Id id_ = 0;
};

// Makes an operation that only looks a name up wait for those that may move it.
void AwaitName(const Scope& scope, const BufferRef& ref, Accesses& accesses);

// For what only the daemon's own memory can do, such as being "mapped".
absl::Status RefuseIfLent(const BufferRecord& buffer, std::string_view what);

// Adds a step that zeroes the region's last block, which is new, from `offset`.
void ZeroNewBlock(Region region, uint64_t offset, Work& work);

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_TARGET_H_
