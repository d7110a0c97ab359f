#ifndef PEERCOPY_LIB_OPS_VERBS_DESTINATION_H_
#define PEERCOPY_LIB_OPS_VERBS_DESTINATION_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/ops/verbs/draft.h"
#include "lib/ops/verbs/sizing.h"
#include "lib/ops/verbs/target.h"
#include "peercopy/batch.h"

namespace peercopy::verbs {

// Where a contiguous copy goes, an existing range or a new buffer, and by which
// route.
class Destination {
 public:
  // To `assign` is to give an existing buffer the size and meaning of what is
  // copied.
  Destination(BroadcastTarget target, RouteDemand demand, bool assign = false);

  absl::Status Admit(const Scope& scope, std::optional<uint64_t> size,
                     Accesses& accesses);
  // A new buffer goes where the source is, unless its spec says otherwise.
  absl::Status Check(const Scope& scope, const Target::Checked& from,
                     Work& work);
  absl::Status Prepare(Account& account, const Region& from, Work& work);

  // Whether Commit() will succeed, once `others` more buffers have been made.
  absl::Status CanCommit(const Scope& scope, uint64_t others) const;
  absl::StatusOr<CopyResult> Commit(const Scope& scope, Instant accepted);

  bool is_new() const { return draft_.has_value(); }
  // Once checked. A new buffer has storage once prepared.
  const Region& region() const {
    return draft_ ? draft_->region() : sizing_ ? sizing_->region() : region_;
  }
  Route route() const { return choice_.route; }

 private:
  absl::Status CheckAssigned(const Scope& scope, Work& work);

  std::optional<Target> existing_;
  std::optional<Sizing> sizing_;
  std::optional<Draft> draft_;
  const uint64_t offset_;
  const RouteDemand demand_;
  const bool assigns_;
  uint64_t size_ = 0;
  Meaning meaning_;
  Region region_;
  RouteChoice choice_;
};

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_DESTINATION_H_
