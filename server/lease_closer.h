#ifndef PEERCOPY_SERVER_LEASE_CLOSER_H_
#define PEERCOPY_SERVER_LEASE_CLOSER_H_

#include <utility>

#include "lib/ops/engine.h"
#include "lib/ops/verbs.h"

namespace peercopy {

// Closes a lease when destroyed.
class LeaseCloser {
 public:
  LeaseCloser(Engine& engine, Id lease) : engine_(engine), lease_(lease) {}
  ~LeaseCloser() {
    engine_.Submit({},
                   verbs::CloseLease(lease_, [](const absl::StatusOr<Id>&) {}));
  }
  LeaseCloser(const LeaseCloser&) = delete;
  LeaseCloser& operator=(const LeaseCloser&) = delete;

 private:
  Engine& engine_;
  const Id lease_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LEASE_CLOSER_H_
