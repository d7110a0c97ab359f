#ifndef PEERCOPY_LIB_OPS_VERBS_SIZING_H_
#define PEERCOPY_LIB_OPS_VERBS_SIZING_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/ops/verb.h"

namespace peercopy::verbs {

// The part of a verb that gives a buffer a new size. It keeps the contents and
// the capacity, and grows by adding a block.
class Sizing {
 public:
  // The verb itself writes the first `overwritten` bytes. All else that is new
  // is zeroed.
  absl::Status Check(const Scope& scope, const BufferRecord& buffer,
                     uint64_t size, uint64_t overwritten, Work& work);
  absl::Status Prepare(Account& account, Work& work);
  // Gives the record to commit. A new size ends its layout and its set.
  absl::StatusOr<BufferRecord> Finish(const Scope& scope);

  // All of the buffer, which once prepared has room.
  const Region& region() const { return region_; }

 private:
  Id id_ = 0;
  uint64_t size_ = 0;
  uint64_t overwritten_ = 0;
  bool blank_ = false;
  Region region_;
};

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_SIZING_H_
