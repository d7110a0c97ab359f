// Who gets the device when, in simulated time.

#include "tests/sim/rig.h"

namespace peercopy::test {
namespace {

class Scheduling : public testing::Test {
 protected:
  Scheduling() {
    for (const Location location : {Location::kHost, Location::kDevice}) {
      EXPECT_OK(rig->Allocate(
          {std::string(LocationName(location)), 0, "", location}, 256 * kMiB));
    }
  }

  void BecomeNewClient() {
    rig->caller.lease =
        rig->Run<verbs::OpenedLease>(verbs::OpenLease, BufferRef()).value().id;
  }
  Pending<CopyResult> Upload(uint64_t offset, uint64_t size) {
    return rig->StartCopy({"host", offset, size, "device", offset});
  }

  const std::unique_ptr<Rig> rig = Rig::Stepped({.devices = 1});
};

TEST_F(Scheduling, ASmallCopyWaitsForTwoChunksAtMost) {
  const auto bulk = Upload(kMiB, 255 * kMiB);
  for (int round = 0; round < 20; ++round) {
    rig->Step(17);
    const uint64_t before = bulk.operation->progress().bytes_done;
    ASSERT_OK(rig->Await(Upload(0, 64 * kKiB)));
    // One more may land before the loop sees it, and one in the same poll after
    // it.
    EXPECT_LE(bulk.operation->progress().bytes_done - before, 4 * kMiB);
  }
  EXPECT_FALSE(bulk.done());
}

TEST_F(Scheduling, ClientsShareTheLinkByBytesAndNotByCopies) {
  BecomeNewClient();
  std::vector<Pending<CopyResult>> many;
  for (uint64_t offset = 0; offset < 192 * kMiB; offset += kMiB / 2) {
    many.push_back(Upload(offset, kMiB / 2));
  }
  BecomeNewClient();
  ASSERT_OK(rig->Await(Upload(192 * kMiB, 64 * kMiB)));
  uint64_t bytes = 0;
  for (const auto& copy : many) bytes += copy.operation->progress().bytes_done;
  EXPECT_NEAR(bytes, 64 * kMiB, 6 * kMiB);
}

TEST_F(Scheduling, AStreamOfNewcomersDoesNotStarveABulkCopy) {
  const auto bulk = Upload(16 * kMiB, 32 * kMiB);
  std::vector<Pending<CopyResult>> newcomers(8);
  for (uint64_t i = 0; i < 8; ++i) newcomers[i] = Upload(i * kMiB, kMiB);
  for (int served = 0; !bulk.done(); rig->Step()) {
    for (uint64_t i = 0; i < newcomers.size(); ++i) {
      if (!newcomers[i].done()) continue;
      newcomers[i] = Upload(i * kMiB, kMiB);
      ASSERT_LT(++served, 10 * 32);
    }
  }
}

TEST(BusyDevice, CopiesGoRoundItAndComeBack) {
  const auto rig = Rig::Stepped({.devices = 1, .max_delay = 0},
                                {.fabric = {.host_budget = kGiB,
                                            .staging_bytes = 8 * kMiB,
                                            .slot_bytes = kMiB,
                                            .time_sliced = true}});
  const std::string bytes = RandomBytes(kMiB);
  rig->Put({"a"}, bytes);
  ASSERT_OK(rig->Allocate({"b"}, kMiB));
  const auto copy = [&](RouteDemand demand) {
    return rig->Copy({.source = "a", .destination = "b", .route = demand})
        .value();
  };
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(copy(RouteDemand::kAuto).route, Route::kLocal);
  }

  rig->sim().SetBusy(10);
  EXPECT_EQ(copy(RouteDemand::kAuto).route, Route::kLocal);
  copy(RouteDemand::kAuto);
  ASSERT_OK(rig->Run<uint64_t>(verbs::Fill, "b", Range{}, 0));
  EXPECT_THAT(copy(RouteDemand::kAuto).reason,
              testing::HasSubstr("another process is computing"));
  EXPECT_TRUE(SameBytes(rig->Get("b"), bytes));
  EXPECT_EQ(copy(RouteDemand::kDirect).route, Route::kLocal);

  rig->sim().SetBusy(0);
  for (int i = 0; i < 4; ++i) {
    rig->AdvanceClock(std::chrono::seconds(1));
    copy(RouteDemand::kAuto);
    rig->Step(200);
  }
  EXPECT_EQ(copy(RouteDemand::kAuto).route, Route::kLocal);
}

}  // namespace
}  // namespace peercopy::test
