#include "lib/ops/verbs/target.h"

#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::verbs {

absl::Status Target::Admit(const Scope& scope, const Range& range,
                           Accesses& accesses) {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, scope.catalog.FindBuffer(ref_));
  id_ = buffer->id;
  ByteRange claimed = ByteRange::Covering(range);
  // Even an empty range must wait for a resize, which decides if it is valid.
  if (claimed.empty() && claimed.end != ByteRange::kMax) ++claimed.end;
  accesses.push_back({id_, claimed, writes_});
  return absl::OkStatus();
}

absl::StatusOr<Target::Checked> Target::Check(const Scope& scope,
                                              const Range& range,
                                              Work& work) const {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, Find(scope));
  const absl::StatusOr<ByteRange> checked = CheckRange(range, buffer->size);
  if (!checked.ok()) {
    return Annotate(checked.status(), BufferLabel(buffer->name, id_));
  }
  if (writes_) work.overwrites = Access{id_, *checked, true};
  return Checked{scope.catalog.RegionOf(*buffer, checked->begin), *checked};
}

}  // namespace peercopy::verbs
