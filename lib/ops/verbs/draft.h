#ifndef PEERCOPY_LIB_OPS_VERBS_DRAFT_H_
#define PEERCOPY_LIB_OPS_VERBS_DRAFT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/ops/verb.h"

namespace peercopy::verbs {

// Whether there may be one more buffer or view, after `others`, with that name
// or lease.
absl::Status CheckKeeper(const Scope& scope, const std::string& name, Id lease,
                         bool replaces, uint64_t others = 0);
// Whether the tenant may put new memory there.
absl::Status CheckMayUse(const Scope& scope, const KernelRecord& kernel);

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

  // For a spec without a layout.
  void Inherit(const Meaning& meaning) {
    if (!spec_.layout) meaning_ = meaning;
  }

  const NewBuffer& spec() const { return spec_; }
  // It has no storage until allocated.
  const Region& region() const { return region_; }

 private:
  const NewBuffer spec_;
  const bool replaces_;
  Id id_ = 0;
  Id kernel_ = 0;
  uint64_t size_ = 0;
  bool name_was_taken_ = false;
  bool mirrored_ = false;
  Meaning meaning_;
  std::shared_ptr<const ForeignMemory> loan_;
  Region region_;
};

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_DRAFT_H_
