#include "lib/transfer/plan.h"

#include <tuple>
#include <vector>

#include "tests/sim/matchers.h"

namespace peercopy::test {
namespace {

using testing::ElementsAre;

using enum Hop;

constexpr ChunkLimits kLimits{
    .local = 64 * kMiB, .peer = 16 * kMiB, .slot = 4 * kMiB};

constexpr Address kFar = 64 * kGiB;

// Plans only compute with addresses.
struct Unbacked final : Memory {
  explicit Unbacked(Address at) : at(at) {}
  Address address() const override { return at; }
  bool zeroed() const override { return false; }
  absl::Status GrantAccess(const Device& /*peer*/) override {
    return absl::OkStatus();
  }
  int fd() const override { return -1; }
  Address at;
};

BlockPtr BlockAt(Address address, uint64_t size = 16 * kGiB) {
  return std::make_shared<Block>(std::make_unique<Unbacked>(address), size);
}

auto IsChunk(auto offset, auto size, auto source, auto destination) {
  return testing::FieldsAre(offset, size, source, destination, 0);
}

std::vector<Chunk> Chunks(const Transfer& transfer) {
  std::vector<Chunk> chunks;
  for (Plan plan(transfer, kLimits); !plan.done();) {
    chunks.push_back(plan.Next());
  }
  return chunks;
}

TEST(Plan, ChoosesHopsByItsEnds) {
  const auto device = [] { return Region{{BlockAt(0)}}; };
  const auto host = [] { return Region{{BlockAt(0)}, 0, Location::kHost}; };
  const std::tuple<Transfer, Hop, Hop> cases[] = {
      {{device(), device(), 1, Route::kLocal}, kLocal, kNone},
      {{device(), device(), 1, Route::kPeer}, kPeer, kNone},
      {{device(), device(), 1, Route::kStaged}, kDownload, kUpload},
      {{device(), host(), 1}, kDownload, kNone},
      {{host(), device(), 1}, kUpload, kNone},
      {{host(), host(), 1}, kCpu, kNone},
      {{Producer{}, device(), 1}, kCpu, kUpload},
      {{Producer{}, host(), 1}, kCpu, kNone},
      {{device(), Consumer{}, 1}, kDownload, kCpu},
      {{host(), Consumer{}, 1}, kCpu, kNone},
      {{FillValue{}, device(), 1}, kLocal, kNone},
      {{FillValue{}, host(), 1}, kCpu, kNone}};
  for (const auto& [transfer, first, second] : cases) {
    const Plan plan(transfer, kLimits);
    EXPECT_EQ(std::pair(plan.first_hop(), plan.second_hop()),
              std::pair(first, second));
  }
}

TEST(Plan, SplitsWhereEitherEndChangesBlock) {
  const Region source{
      {BlockAt(1000, 10), BlockAt(2000, 100)}, 4, Location::kHost};
  const Region destination{{BlockAt(5000, 20), BlockAt(6000, 100)}};
  EXPECT_THAT(Chunks({source, destination, 30}),
              ElementsAre(IsChunk(0, 6, 1004, 5000), IsChunk(6, 14, 2000, 5006),
                          IsChunk(20, 10, 2014, 6000)));
}

TEST(Plan, ShortStagedCopiesGetSmallerChunks) {
  const auto first_chunk = [](uint64_t size) {
    return Chunks({Region{{BlockAt(0)}}, Region{{BlockAt(kFar)}}, size,
                   Route::kStaged})[0]
        .size;
  };
  EXPECT_EQ(first_chunk(100), 100U);
  EXPECT_LT(first_chunk(16 * kMiB), kLimits.slot);
  EXPECT_LE(first_chunk(kGiB), kLimits.slot);
}

TEST(Plan, OverlapStartsAtTheCoveredEnd) {
  const Storage storage = {BlockAt(0)};
  const Transfer up{Region{storage}, Region{storage, 3 * kMiB}, 7 * kMiB,
                    Route::kLocal};
  EXPECT_FALSE(Plan(up, kLimits).bounces());
  EXPECT_THAT(Chunks(up),
              ElementsAre(IsChunk(4 * kMiB, 3 * kMiB, 4 * kMiB, 7 * kMiB),
                          IsChunk(kMiB, 3 * kMiB, kMiB, 4 * kMiB),
                          IsChunk(0, kMiB, 0, 3 * kMiB)));
  const Transfer down{Region{storage, 1}, Region{storage}, 7 * kMiB,
                      Route::kLocal};
  EXPECT_TRUE(Plan(down, kLimits).bounces());
  EXPECT_THAT(Chunks(down)[0], IsChunk(0, Lanes::kBounceBytes, 1, 0));
}

TEST(Plan, ABatchJoinsNeighboursAndSplitsAtBlocks) {
  const Segment segments[] = {{0, 0, 4},          {4, 4, 4},
                              {8, 20, 0},         {50, 8, 4},
                              {kMiB, kMiB, kMiB}, {2 * kMiB, 2 * kMiB, 1},
                              {9, 30, 1}};
  Transfer transfer{Region{}, Region{}, 14 + kMiB, Route::kLocal};
  transfer.strands = {
      {{BlockAt(1000, 10), BlockAt(kGiB + 10)}, {BlockAt(kFar)}, segments}};
  Plan plan(transfer, kLimits);
  Segment table[8];
  ASSERT_EQ(plan.Next(absl::MakeSpan(table)).segments, 3U);
  EXPECT_THAT(absl::MakeSpan(table, 3),
              ElementsAre(testing::FieldsAre(kFar, 1000, 8),
                          testing::FieldsAre(kFar + 50, 1008, 2),
                          testing::FieldsAre(kFar + 52, kGiB + 10, 2)));
  EXPECT_THAT(plan.Next(absl::MakeSpan(table)),
              IsChunk(12, kMiB + 1, kGiB + kMiB, kFar + kMiB));
  EXPECT_THAT(plan.Next(absl::MakeSpan(table)),
              IsChunk(13 + kMiB, 1, kGiB + 30, kFar + 9));
  EXPECT_TRUE(plan.done());
}

TEST(Plan, CoversMoreThanFourGibibytesExactly) {
  const uint64_t size = 5 * kGiB + 1;
  uint64_t next = 0;
  for (const Chunk& chunk :
       Chunks({Region{{BlockAt(0)}, 4 * kGiB}, Region{{BlockAt(kFar)}}, size,
               Route::kStaged})) {
    ASSERT_THAT(chunk, IsChunk(next, testing::Le(kLimits.slot), 4 * kGiB + next,
                               kFar + next));
    next += chunk.size;
  }
  EXPECT_EQ(next, size);
}

}  // namespace
}  // namespace peercopy::test
