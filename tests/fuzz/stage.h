#ifndef PEERCOPY_TESTS_FUZZ_STAGE_H_
#define PEERCOPY_TESTS_FUZZ_STAGE_H_

#include <memory>
#include <string>

#include "absl/log/check.h"
#include "tests/sim/rig.h"

namespace peercopy::test {

// A small daemon with two tenants. Whatever an input does to the operator's,
// the other's buffer must stay as it was.
class Stage {
 public:
  Stage() {
    rig_->ActAs("other");
    rig_->Put({"a"}, "other's");
    rig_->ActAs("operator");
    rig_->Put({"a"}, std::string(300, 'a'));
    rig_->Put({"b", 0, "", Location::kHost}, std::string(300, 'b'));
  }

  ~Stage() {
    rig_->ActAs("other");
    CHECK_EQ(rig_->Get("a"), "other's");
    rig_.reset();
    CHECK(!testing::Test::HasFailure());
  }

  Rig& rig() const { return *rig_; }

 private:
  std::unique_ptr<Rig> rig_ =
      Rig::Stepped({.devices = 1, .memory_bytes = 16 * kMiB},
                   {.fabric = {.host_budget = 64 * kMiB,
                               .staging_bytes = 8 * kKiB,
                               .slot_bytes = 4 * kKiB},
                    .tenants = {{"other", {}}}});
};

}  // namespace peercopy::test

#endif  // PEERCOPY_TESTS_FUZZ_STAGE_H_
