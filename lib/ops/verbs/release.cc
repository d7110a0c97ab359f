#include <utility>

#include "lib/ops/verbs.h"

namespace peercopy::verbs {
namespace {

class ReleaseVerb final : public VerbReturning<Id> {
 public:
  ReleaseVerb(Id id, Done<Id> done) : VerbReturning(std::move(done)) {
    result() = id;
  }

  bool releases() const override { return true; }

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    if (scope.catalog.BufferById(result()).ok()) {
      accesses.push_back({result(), ByteRange::All(), true});
    }
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    if (scope.catalog.LeaseOf(result()) == scope.caller.lease) {
      scope.catalog.Commit(Erase{result()});
    }
    return absl::OkStatus();
  }
};

}  // namespace

VerbPtr Release(Id id, Done<Id> done) {
  return std::make_unique<ReleaseVerb>(id, std::move(done));
}

}  // namespace peercopy::verbs
