#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"

namespace peercopy::verbs {
namespace {

class WaitVerb final : public VerbReturning<uint64_t> {
 public:
  WaitVerb(Awaited what, std::string name, std::optional<uint64_t> at_least,
           Done<uint64_t> done)
      : VerbReturning(std::move(done)),
        what_(what),
        name_(std::move(name)),
        at_least_(at_least) {}

  absl::Status Admit(const Scope& scope, Accesses& /*accesses*/) override {
    if (!at_least_) at_least_ = Current(scope.catalog) + 1;
    return CheckName(name_);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    result() = Current(scope.catalog);
    const Id key =
        what_ == Awaited::kCounter ? KeyOfCounter(name_) : KeyOfName(name_);
    work.awaits = result() < *at_least_ ? key : 0;
    return absl::OkStatus();
  }

 private:
  uint64_t Current(const Catalog& catalog) const {
    if (what_ == Awaited::kCounter) return catalog.counter(name_);
    const BufferRecord* buffer = catalog.BufferNamed(name_);
    return buffer == nullptr ? 0 : buffer->generation;
  }

  const Awaited what_;
  const std::string name_;
  std::optional<uint64_t> at_least_;
};

}  // namespace

VerbPtr Wait(Awaited what, std::string name, std::optional<uint64_t> at_least,
             Done<uint64_t> done) {
  return std::make_unique<WaitVerb>(what, std::move(name), at_least,
                                    std::move(done));
}

}  // namespace peercopy::verbs
