#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/raiser.h"

namespace peercopy::verbs {

absl::Status Raiser::Admit(const Scope& scope, Accesses& accesses) const {
  if (counter_.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckName(counter_));
  if (scope.catalog.counters().size() >= kMaxCounters &&
      !scope.catalog.counter(counter_)) {
    return Error(Reason::kLimitReached,
                 "there are %d counters, which is the limit", kMaxCounters);
  }
  accesses.push_back({KeyOfCounter(counter_), ByteRange::All(), true});
  return absl::OkStatus();
}

uint64_t Raiser::Commit(const Scope& scope) const {
  if (counter_.empty()) return 0;
  const uint64_t value = scope.catalog.counter(counter_) + 1;
  scope.catalog.Commit(CounterRecord{counter_, value});
  return value;
}

namespace {

class RaiseVerb final : public VerbReturning<uint64_t> {
 public:
  RaiseVerb(std::string name, Done<uint64_t> done)
      : VerbReturning(std::move(done)),
        valid_(CheckName(name)),
        raiser_(std::move(name)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    return valid_.ok() ? raiser_.Admit(scope, accesses) : valid_;
  }
  absl::Status Commit(const Scope& scope) override {
    result() = raiser_.Commit(scope);
    return absl::OkStatus();
  }

 private:
  const absl::Status valid_;
  const Raiser raiser_;
};

class RemoveVerb final : public VerbReturning<uint64_t> {
 public:
  RemoveVerb(std::string name, Done<uint64_t> done)
      : VerbReturning(std::move(done)), name_(std::move(name)) {}

  absl::Status Admit(const Scope& /*scope*/, Accesses& accesses) override {
    accesses.push_back({KeyOfCounter(name_), ByteRange::All(), true});
    return absl::OkStatus();
  }
  absl::Status Commit(const Scope& scope) override {
    result() = scope.catalog.counter(name_);
    if (result() == 0) {
      return Error(Reason::kCounterNotFound, "there is no counter named %s",
                   Quote(name_));
    }
    scope.catalog.Commit(CounterRecord{name_, 0});
    return absl::OkStatus();
  }

 private:
  const std::string name_;
};

}  // namespace

VerbPtr RaiseCounter(std::string name, Done<uint64_t> done) {
  return std::make_unique<RaiseVerb>(std::move(name), std::move(done));
}

VerbPtr RemoveCounter(std::string name, Done<uint64_t> done) {
  return std::make_unique<RemoveVerb>(std::move(name), std::move(done));
}

}  // namespace peercopy::verbs
