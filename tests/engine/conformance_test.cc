// What every back end must do, seen through the engine.

#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/sim/every_backend.h"
#include "xxhash.h"

namespace peercopy::test {
namespace {

using enum Location;
using enum RouteDemand;

// One byte, within a slab, and several chunks with an odd tail.
constexpr uint64_t kSizes[] = {1, 70'001, 5 * kMiB + 3};

class Conformance : public OnBackend {};

TEST_P(Conformance, NewMemoryIsZeroAfterReuse) {
  for (const Location location : {kDevice, kHost}) {
    for (const uint64_t size : kSizes) {
      // Keeps the slab, so that the next slot is the used one.
      const BufferInfo neighbour =
          rig->Put({"neighbour", 0, "", location}, RandomBytes(size));
      ASSERT_OK(
          rig->Free(rig->Put({"used", 0, "", location}, RandomBytes(size))));
      ASSERT_OK(rig->Allocate({"fresh", 0, "", location}, size));
      EXPECT_TRUE(SameBytes(rig->Get("fresh"), std::string(size, '\0')));
      EXPECT_TRUE(SameBytes(rig->Get(neighbour), RandomBytes(size)));
      ASSERT_OK(rig->Free("fresh"));
      ASSERT_OK(rig->Free(neighbour));
    }
  }
}

TEST_P(Conformance, CopiesBetweenEveryPairByEveryRoute) {
  const std::string bytes = RandomBytes(3 * kMiB + 5);
  const TopologyInfo topology = rig->engine().fabric().Topology();
  for (const DeviceInfo& from : topology.devices) {
    const BufferInfo source =
        rig->Put({"from " + from.kernel, 0, from.kernel}, bytes);
    for (const DeviceInfo& to : topology.devices) {
      Route fastest = from.uuid == to.uuid ? Route::kLocal : Route::kStaged;
      for (const LinkInfo& link : topology.links) {
        if (link.source_uuid != from.uuid || link.destination_uuid != to.uuid) {
          continue;
        }
        EXPECT_NE(link.state, LinkState::kFailed) << link.reason;
        if (link.state == LinkState::kVerified) fastest = Route::kPeer;
      }
      for (const RouteDemand demand : {kAuto, kDirect, kStaged}) {
        const auto result =
            rig->Copy({.source = source,
                       .new_buffer = NewBuffer{"copy", 0, to.uuid},
                       .route = demand});
        if (demand == kDirect && fastest == Route::kStaged) {
          EXPECT_THAT(result,
                      Fails(Reason::kRouteUnavailable, "no direct route"));
          continue;
        }
        ASSERT_OK(result);
        EXPECT_EQ(result->route, demand == kStaged ? Route::kStaged : fastest);
        EXPECT_NE(result->reason, "");
        EXPECT_EQ(result->new_buffer->kernel, to.kernel);
        EXPECT_TRUE(SameBytes(rig->Get("copy"), bytes));
      }
    }
  }
}

TEST_P(Conformance, ARangeChangesNothingAroundIt) {
  const std::tuple<Location, Location, RouteDemand> ends[] = {
      {kDevice, kDevice, kDirect},
      {kDevice, kDevice, kStaged},
      {kDevice, kHost, kAuto},
      {kHost, kDevice, kAuto},
      {kHost, kHost, kAuto}};
  for (const auto& [from, to, demand] : ends) {
    for (const uint64_t size : kSizes) {
      const std::string source = RandomBytes(size + 20, 1);
      std::string expected = RandomBytes(size + 20, 2);
      rig->Put({"a", 0, rig->kernel(0), from}, source);
      rig->Put({"b", 0, rig->kernel(1), to}, expected);
      const auto result = rig->Copy({"a", 7, size, "b", 13, {}, demand});
      ASSERT_OK(result);
      EXPECT_EQ(result->route == Route::kHost, from == kHost || to == kHost);
      EXPECT_TRUE(SameBytes(rig->Get("b"),
                            expected.replace(13, size, source, 7, size)));
      ASSERT_OK(rig->Free("a"));
      ASSERT_OK(rig->Free("b"));
    }
  }
}

TEST_P(Conformance, SmallCopiesAtEveryAlignment) {
  const std::string source = RandomBytes(40 * kKiB, 1);
  std::string expected = RandomBytes(40 * kKiB, 2);
  rig->Put({"a"}, source);
  rig->Put({"b"}, expected);
  constexpr uint64_t kLengths[] = {1, 15, 16, 17, 33, 4095, 4096, 4097, 33'000};
  for (uint64_t skews = 0; skews < 256; ++skews) {
    const uint64_t from = skews % 16;
    const uint64_t to = skews / 16;
    const uint64_t size = kLengths[skews % std::size(kLengths)];
    ASSERT_OK(rig->Copy({"a", from, size, "b", to}));
    ASSERT_TRUE(SameBytes(rig->Get("b"),
                          expected.replace(to, size, source, from, size)))
        << skews;
  }
}

TEST_P(Conformance, OverlapBehavesAsMemmove) {
  constexpr uint64_t kSize = 7 * kMiB + 1;
  for (const auto& [location, demand] :
       {std::pair(kDevice, kDirect), std::pair(kDevice, kStaged),
        std::pair(kHost, kAuto)}) {
    std::string expected = RandomBytes(11 * kMiB);
    const BufferInfo buffer = rig->Put({"a", 0, "", location}, expected);
    for (const uint64_t shift : {uint64_t{0}, uint64_t{1}, 3 * kMiB + 1}) {
      for (const auto& [from, to] : {std::pair(uint64_t{5}, 5 + shift),
                                     std::pair(9 + shift, uint64_t{9})}) {
        ASSERT_OK(rig->Copy({buffer, from, kSize, buffer, to, {}, demand}));
        std::memmove(&expected[to], &expected[from], kSize);
        ASSERT_TRUE(SameBytes(rig->Get(buffer), expected))
            << from << " to " << to;
      }
    }
    ASSERT_OK(rig->Free(buffer));
  }
}

TEST_P(Conformance, FillsAndHashesRanges) {
  for (const Location location : {kDevice, kHost}) {
    std::string expected = RandomBytes(6 * kMiB);
    const BufferInfo buffer = rig->Put(
        {std::string(LocationName(location)), 0, "", location}, expected);
    ASSERT_OK(
        rig->Run<uint64_t>(verbs::Fill, buffer, Range{3, 2 * kMiB + 1}, 0x7e));
    expected.replace(3, 2 * kMiB + 1, 2 * kMiB + 1, 0x7e);
    EXPECT_TRUE(SameBytes(rig->Get(buffer), expected));
    EXPECT_EQ(rig->Run<ChecksumResult>(verbs::Checksum, buffer, Range{1})
                  .value()
                  .xxh3,
              XXH3_64bits(&expected[1], expected.size() - 1));
  }
}

TEST_P(Conformance, LengthZeroIsNothingAndAnEmptyBufferWorks) {
  rig->Put({"a"}, "abc");
  rig->Put({"b"}, "xyz");
  EXPECT_EQ(rig->Copy({"a", 0, 0, "b"}).value().bytes, 0U);
  EXPECT_EQ(rig->Get("b"), "xyz");
  rig->Put({"empty"}, "");
  ASSERT_OK(rig->Copy({.source = "empty", .new_buffer = NewBuffer{"b"}}));
  EXPECT_EQ(rig->Get("b"), "");
}

TEST_P(Conformance, ResizingKeepsBytesAndAddsZeros) {
  for (const Location location : {kDevice, kHost}) {
    std::string expected = RandomBytes(1000);
    const BufferInfo buffer = rig->Put(
        {std::string(LocationName(location)), 0, "", location}, expected);
    for (const uint64_t size : {uint64_t{10}, 3 * kMiB, 2 * kMiB, 7 * kMiB}) {
      ASSERT_OK(rig->Run<BufferInfo>(verbs::Resize, buffer, size));
      expected.resize(size);
      ASSERT_TRUE(SameBytes(rig->Get(buffer), expected));
      expected = RandomBytes(size, size);
      ASSERT_OK(rig->Await(rig->StartWrite(buffer, 0, expected)));
    }
    ASSERT_OK(rig->Copy({.source = buffer,
                         .new_buffer = NewBuffer{"copy", 0, rig->kernel(1)}}));
    EXPECT_TRUE(SameBytes(rig->Get("copy"), expected));
  }
}

TEST_P(Conformance, DedicatedKernelsCopyAndGoAwayWhole) {
  const uint64_t baseline = rig->UsedBytes();
  const std::string bytes = RandomBytes(5 * kMiB);
  for (const char* name : {"left", "right"}) {
    ASSERT_OK(
        rig->Run<KernelInfo>(verbs::CreateKernel, name, rig->kernel(0), true));
  }
  rig->Put({"pinned", 0, "left", kHost}, bytes);
  ASSERT_OK(
      rig->Copy({.source = "pinned", .new_buffer = NewBuffer{"a", 0, "left"}}));
  for (const RouteDemand demand : {kDirect, kStaged}) {
    ASSERT_OK(rig->Copy({.source = "a",
                         .new_buffer = NewBuffer{"b", 0, "right"},
                         .route = demand}));
    EXPECT_TRUE(SameBytes(rig->Get("b"), bytes));
  }
  EXPECT_THAT(rig->Run<KernelInfo>(verbs::DestroyKernel, "left", false),
              Fails(Reason::kKernelInUse, "2 buffer"));
  ASSERT_OK(rig->Run<KernelInfo>(verbs::DestroyKernel, "left", true));
  // Other kernels' memory, and the staging pool, outlive that context.
  ASSERT_OK(rig->Copy({"b", 0, kMiB, "b", kMiB, {}, kStaged}));
  EXPECT_TRUE(SameBytes(rig->Get("b", {kMiB, kMiB}), bytes.substr(0, kMiB)));
  ASSERT_OK(rig->Run<KernelInfo>(verbs::DestroyKernel, "right", true));
  EXPECT_EQ(rig->UsedBytes(), baseline);
}

TEST_P(Conformance, QueuedOperationsTakeEffectInOrder) {
  constexpr uint64_t kSize = 3 * kMiB;
  rig->Put({"a", 0, rig->kernel(0)}, std::string(kSize, 0));
  rig->Put({"b", 0, rig->kernel(1)}, std::string(kSize, 0));
  std::vector<Pending<std::string>> reads;
  for (int round = 0; round < 8; ++round) {
    rig->StartWrite("a", 0, RandomBytes(kSize, round));
    rig->StartCopy({.source = "a",
                    .destination = "b",
                    .route = round % 2 ? kStaged : kAuto});
    reads.push_back(rig->StartRead("b"));
  }
  ASSERT_OK(rig->Free("a"));
  for (int round = 0; round < 8; ++round) {
    EXPECT_TRUE(
        SameBytes(rig->Await(reads[round]).value(), RandomBytes(kSize, round)));
  }
}

TEST_P(Conformance, RunningOutOfMemoryIsNotFatal) {
  const uint64_t baseline = rig->UsedBytes();
  const uint64_t memory = rig->engine().fabric().info(0).memory_bytes;
  for (const uint64_t size : {memory + 1, uint64_t{1} << 63, ByteRange::kMax}) {
    EXPECT_TRUE(
        absl::IsResourceExhausted(rig->Allocate({"huge"}, size).status()));
  }
  if (GetParam().options.backend != Backend::kHost) {
    // Within the daemon's own count, so that it is the driver that refuses.
    EXPECT_THAT(rig->Allocate({"huge"}, memory - 16 * kMiB),
                Fails(Reason::kOutOfDeviceMemory, "free of"));
  }
  EXPECT_THAT(rig->Allocate({"huge", 0, "", kHost}, 17 * kGiB),
              Fails(Reason::kOutOfHostMemory, "17 GiB"));
  EXPECT_EQ(rig->UsedBytes(), baseline);
  EXPECT_EQ(rig->Get(rig->Put({"huge"}, "small")), "small");
}

INSTANTIATE_TEST_SUITE_P(, Conformance, EveryBackend(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace peercopy::test
