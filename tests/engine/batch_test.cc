// Batches and broadcasts, on every back end.

#include <algorithm>
#include <numeric>
#include <tuple>

#include "tests/sim/every_backend.h"

namespace peercopy::test {
namespace {

using enum Location;
using enum RouteDemand;
using Array = std::vector<uint64_t>;

class Batches : public OnBackend {};

// Cuts `size` bytes into segments of every length, leaves some out, and moves
// the rest to other places, some still next to their neighbours.
struct Shuffle {
  Shuffle(uint64_t size, uint64_t longest) {
    std::mt19937_64 random(longest);
    for (uint64_t at = 0, length = 0;
         at + (length = random() % longest) + 3 <= size;
         at += length + (random() % 4 == 0)) {
      to.push_back(at);
      sizes.push_back(length);
      from.push_back(random() % 4 == 0 ? at + 3 : random() % (size - length));
    }
    for (size_t i = 0; i < to.size(); i += 3) {
      const size_t other = random() % to.size();
      for (Array* array : {&from, &to, &sizes}) {
        std::swap((*array)[i], (*array)[other]);
      }
    }
  }
  void Apply(const std::string& source, std::string& destination) const {
    for (size_t i = 0; i < to.size(); ++i) {
      destination.replace(to[i], sizes[i], source, from[i], sizes[i]);
    }
  }

  Array from, to, sizes;
};

TEST_P(Batches, AnyAlignmentAndLengthOnEveryRoute) {
  const std::tuple<Location, Location, int, RouteDemand> routes[] = {
      {kDevice, kDevice, 0, kDirect}, {kDevice, kDevice, 1, kDirect},
      {kDevice, kDevice, 1, kStaged}, {kDevice, kHost, 1, kAuto},
      {kHost, kDevice, 1, kAuto},     {kHost, kHost, 1, kAuto}};
  for (const auto& [from, to, device, demand] : routes) {
    for (const auto& [size, longest] :
         {std::pair(60 * kKiB, uint64_t{40}), std::pair(5 * kMiB, 20 * kKiB),
          std::pair(9 * kMiB, 3 * kMiB)}) {
      const std::string source = RandomBytes(size, 1);
      std::string expected = RandomBytes(size, 2);
      rig->Put({"a", 0, rig->kernel(0), from}, source);
      // Grown, so that segments straddle its blocks.
      rig->Put({"b", 0, rig->kernel(device), to}, "x");
      ASSERT_OK(rig->Run<BufferInfo>(verbs::Resize, "b", size));
      ASSERT_OK(rig->Await(rig->StartWrite("b", 0, expected)));
      const Shuffle shuffle(size, longest);
      const auto result =
          rig->Batch({{BatchPart::Segments("a", "b", shuffle.from, shuffle.to,
                                           shuffle.sizes)},
                      demand});
      ASSERT_OK(result);
      EXPECT_EQ(result->bytes,
                std::reduce(shuffle.sizes.begin(), shuffle.sizes.end()));
      shuffle.Apply(source, expected);
      ASSERT_TRUE(SameBytes(rig->Get("b"), expected))
          << RouteName(result->route) << " " << longest;
      ASSERT_OK(rig->Free("a"));
      ASSERT_OK(rig->Free("b"));
    }
  }
}

TEST_P(Batches, BlocksAndRowsOverSeveralPairs) {
  rig->Put({"a"}, "0123456789");
  rig->Put({"b", 0, rig->kernel(1)}, "..........");
  rig->Put({"c", 0, "", kHost}, "..........");
  const auto result = rig->Batch(
      {.parts = {BatchPart::Blocks("a", "b", Array{3, 0}, Array{0, 4}, 2),
                 BatchPart::Blocks("a", "a", Array{0}, Array{9}, 1),
                 BatchPart::Pitched("a", "c", 3, 4, 2, 3),
                 BatchPart::Pitched("a", "c", 1, 1, 1, 0)},
       .raise_counter = "done"});
  ASSERT_OK(result);
  EXPECT_EQ(std::tuple(result->route, result->bytes, result->counter_value),
            std::tuple(Route::kHost, 11U, 1U));
  EXPECT_EQ(rig->Get("a") + rig->Get("b") + rig->Get("c"),
            "012345678067......0101..34..67");
  EXPECT_EQ(rig->Batch({}).value().bytes, 0U);
}

TEST_P(Batches, ABroadcastReachesEveryTargetByItsOwnRoute) {
  const std::string bytes = RandomBytes(3 * kMiB + 7);
  rig->Put({"source", 0, rig->kernel(2)}, bytes);
  rig->Put({"existing", 0, rig->kernel(3)}, "x");
  ASSERT_OK(rig->Run<BufferInfo>(verbs::Resize, "existing", bytes.size()));
  for (const RouteDemand demand : {kAuto, kStaged}) {
    BroadcastSpec spec{"source", {1}, {{"existing", 1}}, demand};
    for (int device = 0; device < 4; ++device) {
      spec.targets.push_back({.new_buffer = NewBuffer{std::to_string(device), 0,
                                                      rig->kernel(device)}});
    }
    if (demand == kAuto) {
      spec.targets.push_back({.new_buffer = NewBuffer{"pinned", 0, "", kHost}});
    }
    const auto results = rig->Broadcast(spec);
    ASSERT_OK(results);
    EXPECT_EQ((*results)[3].route,
              demand == kAuto ? Route::kLocal : Route::kStaged);
    EXPECT_TRUE(SameBytes(rig->Get("existing"), "x" + bytes.substr(1)));
    for (const CopyResult& result : absl::MakeSpan(*results).subspan(1)) {
      EXPECT_TRUE(SameBytes(rig->Get(*result.new_buffer), bytes.substr(1)));
    }
    ASSERT_OK(rig->Run<uint64_t>(verbs::Fill, "existing", Range{1}, 0));
  }
}

INSTANTIATE_TEST_SUITE_P(, Batches, EveryBackend(),
                         testing::PrintToStringParamName());

TEST(Batch, ARefusalNamesTheSegmentsAndChangesNothing) {
  const auto rig = Rig::Stepped();
  const std::string bytes = RandomBytes(1000);
  const BufferInfo a = rig->Put({"a"}, bytes);
  rig->Put({"b"}, bytes);
  const auto refusal = [&](std::vector<BatchPart> parts) {
    return rig->Batch({std::move(parts)});
  };
  Array many(500);
  std::iota(many.rbegin(), many.rend(), 0);
  many[400] = many[7];
  EXPECT_THAT(refusal({BatchPart::Blocks("a", "b", {}, many, 2)}),
              Fails(Reason::kOverlap,
                    "segment 7 of part 0 writes bytes that segment 400 of part "
                    "0 writes"));
  EXPECT_THAT(
      refusal({BatchPart::Pitched("a", "b", 1, 1, 1, 9),
               BatchPart::Segments("b", a, Array{500}, Array{8}, Array{1})}),
      Fails(Reason::kOverlap,
            "segment 0 of part 1 writes bytes that segment 8 of part 0 reads"));
  EXPECT_THAT(
      refusal({BatchPart::Segments("a", "a", Array{0}, Array{4}, Array{5})}),
      Fails(Reason::kOverlap, "that it reads"));
  for (const uint64_t block :
       {uint64_t{250}, uint64_t{1} << 62, uint64_t{1} << 63, ByteRange::kMax}) {
    EXPECT_THAT(refusal({BatchPart::Blocks("a", "b", Array{1, block}, {}, 4)}),
                Fails(Reason::kOutOfRange, "segment 1 of part 0: the source"));
  }
  EXPECT_THAT(
      refusal({BatchPart::Pitched("a", "b", 1, uint64_t{1} << 63, 1, 3)}),
      Fails(Reason::kOutOfRange, "segment 1 of part 0: the destination"));
  EXPECT_THAT(refusal({{"a", "b", {.extent = 4}, {}, 5, {}, 1}}),
              Fails(Reason::kOutOfRange, "at 4 bytes"));
  EXPECT_THAT(refusal({BatchPart::Blocks("a", "b", Array{1}, Array{1, 2}, 4)}),
              Fails(Reason::kInvalidRequest, "differ in length"));
  EXPECT_THAT(
      refusal({BatchPart::Pitched("a", "b", 0, 0, 0, kMaxBatchSegments + 1)}),
      Fails(Reason::kInvalidRequest, "limit"));
  EXPECT_EQ(rig->Get("a") + rig->Get("b"), bytes + bytes);
}

TEST(Batch, OverlapIsFoundExactlyWhenThereIsOne) {
  const auto rig = Rig::Stepped();
  constexpr uint64_t kSize = 200'000;
  rig->Put({"a"}, RandomBytes(kSize));
  std::mt19937_64 random(1);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    Array from(1 + random() % 150), to(from.size()), sizes(from.size());
    const uint64_t alignment = 1 << random() % 4;
    for (size_t i = 0; i < from.size(); ++i) {
      sizes[i] = random() % 12;
      for (Array* end : {&from, &to}) {
        (*end)[i] = random() % (kSize - 12) / alignment * alignment;
      }
    }
    bool clash = false;
    for (size_t i = 0; i < from.size(); ++i) {
      for (size_t j = 0; j < from.size(); ++j) {
        const ByteRange written{to[i], to[i] + sizes[i]};
        clash |= written.Overlaps({from[j], from[j] + sizes[j]}) ||
                 (i != j && written.Overlaps({to[j], to[j] + sizes[j]}));
      }
    }
    ASSERT_EQ(
        ReasonOf(rig->Batch({{BatchPart::Segments("a", "a", from, to, sizes)}})
                     .status()),
        clash ? Reason::kOverlap : Reason::kNone);
    refused += clash;
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(50), testing::Lt(250)));
}

TEST(Batch, AReadUnderWayFailsOnlyForBytesThatChanged) {
  const auto rig = Rig::Stepped();
  rig->Put({"a"}, "0123456789");
  rig->Put({"b"}, "..........");
  const Id lease =
      rig->Run<verbs::OpenedLease>(verbs::OpenLease, "b").value().id;
  EXPECT_FALSE(
      rig->Batch({{BatchPart::Blocks("a", "b", {}, Array{4, 4}, 1)}}).ok());
  ASSERT_OK(rig->Batch({{BatchPart::Blocks("a", "b", {}, Array{9, 0}, 1)}}));
  EXPECT_OK(rig->Await(rig->StartRead({}, {1, 8}, lease)));
  EXPECT_THAT(rig->Await(rig->StartRead({}, {1, 9}, lease)),
              Fails(Reason::kChangedDuringRead, "again"));
}

TEST(Batch, AMillionSegmentsWork) {
  const auto rig = Rig::Create({}).value();
  std::string bytes = RandomBytes(kMaxBatchSegments);
  rig->Put({"a"}, bytes);
  ASSERT_OK(rig->Allocate({"b"}, bytes.size()));
  Array backwards(bytes.size());
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  ASSERT_OK(rig->Batch({{BatchPart::Blocks("a", "b", {}, backwards, 1)}}));
  std::ranges::reverse(bytes);
  EXPECT_TRUE(SameBytes(rig->Get("b"), bytes));
}

TEST(Broadcast, StagedTargetsShareOneDownload) {
  const auto rig = Rig::Stepped(
      {.devices = 4, .link = [](int, int) { return SimLink::kAbsent; }});
  rig->Put({"source"}, RandomBytes(5 * kMiB));
  BroadcastSpec spec{"source"};
  for (int device = 1; device < 4; ++device) {
    spec.targets.push_back({.new_buffer = NewBuffer{std::to_string(device), 0,
                                                    rig->kernel(device)}});
  }
  const uint64_t before = rig->sim().downloaded_bytes();
  ASSERT_OK(rig->Broadcast(spec));
  EXPECT_EQ(rig->sim().downloaded_bytes() - before, 5 * kMiB);
}

TEST(Broadcast, ARefusalMakesNoBuffer) {
  const auto rig = Rig::Stepped();
  rig->Put({"a"}, "0123456789");
  const BroadcastTarget fresh{.new_buffer = NewBuffer{"new"}};
  EXPECT_THAT(rig->Broadcast({"a", {0, 4}, {fresh, {"a", 3}}}),
              Fails(Reason::kOverlap, "target 1 overlaps the source"));
  EXPECT_THAT(rig->Broadcast({"a", {0, 2}, {fresh, {"a", 3}, {"a", 4}}}),
              Fails(Reason::kOverlap, "targets 1 and 2"));
  EXPECT_THAT(rig->Broadcast({"a", {}, {fresh, fresh}}),
              Fails(Reason::kInvalidRequest, "\"new\""));
  EXPECT_THAT(rig->Broadcast({"a"}), Fails(Reason::kInvalidRequest, "1 to 64"));
  EXPECT_THAT(rig->Free("new"), Fails(Reason::kBufferNotFound, "new"));
  EXPECT_EQ(rig->Get("a"), "0123456789");
}

}  // namespace
}  // namespace peercopy::test
