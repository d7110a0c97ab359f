#ifndef PEERCOPY_LIB_OPS_VERBS_TARGET_H_
#define PEERCOPY_LIB_OPS_VERBS_TARGET_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/ops/verb.h"

namespace peercopy::verbs {

// A range of an existing buffer or view, as a verb takes it through its phases.
class Target {
 public:
  // With `lease` instead of `ref`, it is the buffer that the lease holds, and
  // only ranges that have not been written since the lease opened.
  Target(BufferRef ref, bool writes, Id lease = 0)
      : ref_(std::move(ref)), writes_(writes), lease_(lease) {}

  // A buffer that the operation has claimed already.
  static Target Claimed(Id id) {
    Target target(BufferRef(id), true);
    target.id_ = id;
    return target;
  }

  // Fixes which buffer is meant, and claims all that `range` could cover. While
  // earlier operations may yet move a name, it claims every buffer that could
  // end up with it.
  absl::Status Admit(const Scope& scope, const Range& range,
                     Accesses& accesses) {
    return Claim(scope, ByteRange::Covering(range), ref_.side.has_value(),
                 accesses);
  }
  // Claims all of the owner, for a verb that may change its size or its memory.
  absl::Status AdmitWhole(const Scope& scope, Accesses& accesses) {
    return Claim(scope, ByteRange::All(), true, accesses);
  }

  // The buffer or view. It may have been freed since it was admitted.
  absl::StatusOr<const BufferRecord*> Find(const Scope& scope) const {
    return id_ != 0 ? scope.catalog.BufferById(id_)
                    : scope.catalog.FindBuffer(ref_);
  }
  // The buffer itself, or a view's base.
  absl::StatusOr<const BufferRecord*> FindOwner(const Scope& scope) const;

  const std::optional<Location>& side() const { return ref_.side; }

  // Gives the owner once `side` of it, or else its leading side, has the newest
  // bytes, and with `leads` takes the writes too. Until then it asks for a
  // prelude.
  absl::StatusOr<const BufferRecord*> Ready(const Scope& scope,
                                            std::optional<Location> side,
                                            bool leads, Work& work) const;

  struct Checked {
    Region region;
    // As it was asked for, so within a view.
    ByteRange range;
    // The buffer or view, for as long as the lock is held.
    const BufferRecord* record = nullptr;
  };
  // Checks `range`, which lies within the one admitted, and notes a write to it
  // in `work`.
  absl::StatusOr<Checked> Check(const Scope& scope, const Range& range,
                                Work& work) const;

 private:
  absl::Status Claim(const Scope& scope, ByteRange range, bool whole,
                     Accesses& accesses);
  absl::Status ClaimHeirs(const Scope& scope, std::vector<Id> heirs,
                          bool writes, Accesses& accesses) const;

  BufferRef ref_;
  bool writes_;
  Id lease_;
  // 0 if the name is looked up later.
  Id id_ = 0;
};

// Makes an operation that only looks a name up wait for those that may move it.
void AwaitName(const Scope& scope, const BufferRef& ref, Accesses& accesses);

// For what only the daemon's own memory can do, such as being "mapped".
absl::Status RefuseIfLent(const BufferRecord& buffer, std::string_view what);
// For what would change a buffer's memory, such as being "resized".
absl::Status RefuseIfFixed(const Scope& scope, const BufferRecord& buffer,
                           std::string_view what);

// Adds a step that zeroes the region's last block, which is new, from `offset`.
void ZeroNewBlock(Region region, uint64_t offset, Work& work);
// Gives `region` one new block, and zeroes that past its first `size` bytes.
absl::Status Reallocate(Account& account, uint64_t size, Region& region,
                        Work& work);

// Fails reads under way, for a change to what the bytes from `offset` on are or
// mean.
void NoteChange(const Scope& scope, Id buffer, uint64_t offset = 0);

// Preludes. One brings a side of a mirror up to date, and the other moves a
// buffer into one block.
VerbPtr SyncFirst(Id buffer, Location side, bool leads);
VerbPtr JoinFirst(Id buffer);

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_TARGET_H_
