#ifndef PEERCOPY_LIB_OPS_VERBS_DRAFT_H_
#define PEERCOPY_LIB_OPS_VERBS_DRAFT_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/ops/verb.h"

namespace peercopy::verbs {

// A new buffer, which nobody can see until it is committed.
class Draft {
 public:
  // With `replaces`, it takes its name from any buffer that has it.
  Draft(NewBuffer spec, bool replaces)
      : spec_(std::move(spec)), replaces_(replaces) {}

  // Lets later operations on its name wait for it.
  void Admit(const Scope& scope, Accesses& accesses);

  // What the spec leaves open about its place is taken from `like`, if given.
  absl::Status Check(const Scope& scope, uint64_t size,
                     const BufferRecord* like);
  // Allocates, and adds a step that zeroes all but the first `overwritten`
  // bytes.
  absl::Status Allocate(Account& account, uint64_t overwritten, Work& work);
  // Instead of allocating, takes a client's memory.
  absl::Status Borrow(Account& account, const ForeignMemory& memory);
  // Whether Commit() will succeed, once `others` more buffers have been made.
  absl::Status CanCommit(const Scope& scope, uint64_t others = 0) const;
  absl::StatusOr<BufferInfo> Commit(const Scope& scope);

  // It has no storage until allocated.
  const Region& region() const { return region_; }

 private:
  // What can change while the memory is prepared is checked before and after.
  absl::Status CheckOwner(const Scope& scope, uint64_t others = 0) const;

  const NewBuffer spec_;
  const bool replaces_;
  Id id_ = 0;
  Id kernel_ = 0;
  uint64_t size_ = 0;
  bool name_was_taken_ = false;
  std::shared_ptr<const ForeignMemory> loan_;
  Region region_;
};

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_DRAFT_H_
