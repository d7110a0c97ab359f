#ifndef PEERCOPY_LIB_OPS_VERBS_RAISER_H_
#define PEERCOPY_LIB_OPS_VERBS_RAISER_H_

#include <cstdint>
#include <string>
#include <utility>

#include "lib/ops/verb.h"

namespace peercopy::verbs {

// The part of a verb that raises a counter. Verbs that raise one counter run
// one after the other, so its value never gets ahead of an earlier copy's
// bytes.
class Raiser {
 public:
  // With an empty name it does nothing.
  explicit Raiser(std::string counter) : counter_(std::move(counter)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) const;
  // Gives the new value.
  uint64_t Commit(const Scope& scope) const;

 private:
  const std::string counter_;
};

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_RAISER_H_
