// Operations on a name take effect in the order accepted.

#include "tests/sim/rig.h"

namespace peercopy::test {
namespace {

class Names : public testing::TestWithParam<uint64_t> {
 protected:
  Pending<CopyResult> Clone(const char* from, const char* to) {
    return rig->StartCopy({.source = from, .new_buffer = NewBuffer{to}});
  }

  const std::unique_ptr<Rig> rig =
      Rig::Stepped({.seed = GetParam(), .chunk_bytes = 1000});
  const std::string large = RandomBytes(50'000);
  const BufferInfo big = rig->Put({"big"}, large);
  const BufferInfo small = rig->Put({"small"}, "small");
};

TEST_P(Names, LaterOperationsMeetTheNewBuffer) {
  Clone("big", "x");
  const auto first = rig->StartRead("x");
  Clone("small", "x");
  rig->StartWrite("x", 0, "S");
  const auto second = rig->StartRead("x");
  Clone("big", "x");
  EXPECT_OK(rig->Free("x"));
  EXPECT_TRUE(SameBytes(rig->Await(first).value(), large));
  EXPECT_EQ(rig->Await(second).value(), "Small");
  EXPECT_THAT(rig->Run<BufferInfo>(verbs::Describe, "x"),
              Fails(Reason::kBufferNotFound, "x"));
}

TEST_P(Names, AFailedReplacementLeavesTheOldBuffer) {
  const auto refused = Clone("big", "small");
  const auto read = rig->StartRead("small");
  rig->engine().Cancel(*refused.operation);
  EXPECT_EQ(rig->Await(read).value(), "small");
}

TEST_P(Names, RemovingANameThatIsMovingAwayLosesNothing) {
  rig->StartWrite("big", 0, large);
  rig->Start<BufferInfo>(verbs::Publish, "big", "small", std::nullopt);
  EXPECT_THAT(rig->Free("big"), Fails(Reason::kBufferNotFound, "big"));
  EXPECT_TRUE(SameBytes(rig->Get("small"), large));
}

TEST_P(Names, AGenerationStartsAtOneAndSurvivesRemoval) {
  for (int i = 0; i < 300; ++i) {
    const std::string name = std::to_string(i);
    for (const uint64_t generation : {1, 2}) {
      ASSERT_EQ(rig->Allocate({name}, 0).value().generation, generation);
      ASSERT_OK(rig->Free(name));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Names, testing::Range<uint64_t>(1, 9));

}  // namespace
}  // namespace peercopy::test
