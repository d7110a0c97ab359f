#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class DescribeVerb final : public VerbReturning<BufferInfo> {
 public:
  DescribeVerb(BufferRef buffer, Done<BufferInfo> done)
      : VerbReturning(std::move(done)), buffer_(std::move(buffer)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    AwaitName(scope, buffer_, accesses);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(result(), scope.catalog.Describe(buffer_));
    return absl::OkStatus();
  }

 private:
  const BufferRef buffer_;
};

}  // namespace

VerbPtr Describe(BufferRef buffer, Done<BufferInfo> done) {
  return std::make_unique<DescribeVerb>(std::move(buffer), std::move(done));
}

}  // namespace peercopy::verbs
