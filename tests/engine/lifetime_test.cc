// Memory, names and leases under cancellation, replacement and faults.

#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/sim/rig.h"

namespace peercopy::test {
namespace {

using verbs::OpenedLease;
constexpr uint64_t kSize = 2 * kMiB;

// Two buffers on two devices, and a pool of two small slots.
class Lifetime : public testing::Test {
 protected:
  // Gives a staged copy from "a" to "b" that has landed some of its bytes.
  Pending<CopyResult> CopyPartly() {
    Pending<CopyResult> copy = rig->StartCopy(staged);
    while (copy.operation->progress().bytes_done == 0) rig->Step();
    return copy;
  }
  Id OpenLease(const BufferRef& hold = {}) {
    return rig->Run<OpenedLease>(verbs::OpenLease, hold).value().id;
  }
  absl::StatusOr<BufferInfo> Publish(const BufferRef& buffer, const char* name,
                                     std::optional<uint64_t> generation = {}) {
    return rig->Run<BufferInfo>(verbs::Publish, buffer, name, generation);
  }

  const std::unique_ptr<Rig> rig = Rig::Stepped(
      {.memory_bytes = 16 * kMiB}, {.fabric = {.host_budget = 16 * kMiB,
                                               .staging_bytes = 128 * kKiB,
                                               .slot_bytes = 64 * kKiB}});
  const std::string old_bytes = RandomBytes(kSize, 1);
  const std::string new_bytes = RandomBytes(kSize, 2);
  const BufferInfo a = rig->Put({"a", 0, "sim0"}, new_bytes);
  const BufferInfo b = rig->Put({"b", 0, "sim1"}, old_bytes);
  const CopySpec staged{
      .source = "a", .destination = "b", .route = RouteDemand::kStaged};
  const uint64_t baseline = rig->UsedBytes();
};

TEST_F(Lifetime, ManyCopiesAreExactThroughTwoSlots) {
  constexpr uint64_t kPart = kSize / 16;
  std::vector<Pending<CopyResult>> copies;
  for (uint64_t at = 0; at < kSize; at += kPart) {
    copies.push_back(
        rig->StartCopy({a, at, kPart, b, at, {}, RouteDemand::kStaged}));
  }
  for (const auto& copy : copies) ASSERT_OK(rig->Await(copy));
  EXPECT_TRUE(SameBytes(rig->Get(b), new_bytes));
  EXPECT_EQ(rig->UsedBytes(), baseline);
}

TEST_F(Lifetime, DownloadsOverlapUploads) {
  ASSERT_FALSE(rig->sim().overlapped());
  ASSERT_OK(rig->Copy(staged));
  EXPECT_TRUE(rig->sim().overlapped());
}

TEST_F(Lifetime, ASmallCopyPassesALargeOne) {
  rig->Put({"small", 0, "sim0"}, "abcd");
  const auto large = CopyPartly();
  ASSERT_OK(rig->Copy({"small", 0, 2, "small", 2, {}, RouteDemand::kStaged}));
  EXPECT_LT(large.operation->progress().bytes_done, kSize / 2);
}

TEST_F(Lifetime, CancelRepliesOnlyWhenTheMemoryIsQuiet) {
  const auto copy = CopyPartly();
  rig->sim().Pause(true);
  rig->Step(100);
  rig->engine().Cancel(*copy.operation);
  rig->Step(1000);
  EXPECT_FALSE(copy.done());
  rig->sim().Pause(false);
  EXPECT_THAT(rig->Await(copy),
              Fails(Reason::kInterrupted, "of 2097152 bytes"));
  EXPECT_TRUE(SameBytes(rig->Get(b, {kSize / 2}), old_bytes.substr(kSize / 2)));
}

TEST_F(Lifetime, CancellingWhatWaitsChangesNothing) {
  const auto read = rig->StartRead(b);
  const auto copy = rig->StartCopy(staged);
  rig->engine().Cancel(*copy.operation);
  ASSERT_TRUE(copy.done());
  EXPECT_THAT(rig->Await(copy),
              Fails(Reason::kCancelled, "nothing was changed"));
  EXPECT_TRUE(SameBytes(rig->Get(b), old_bytes));
}

TEST_F(Lifetime, ACancelledReplacementLeavesTheOldBuffer) {
  const auto copy = rig->StartCopy({.source = a,
                                    .new_buffer = NewBuffer{"b"},
                                    .route = RouteDemand::kStaged});
  while (copy.operation->progress().bytes_done == 0) rig->Step();
  rig->engine().Cancel(*copy.operation);
  EXPECT_THAT(rig->Await(copy),
              Fails(Reason::kCancelled, "nothing was changed"));
  EXPECT_TRUE(SameBytes(rig->Get("b"), old_bytes));
  EXPECT_EQ(rig->UsedBytes(), baseline);
}

TEST_F(Lifetime, FreeWaitsForACopyAndReturnsTheMemory) {
  const auto copy = CopyPartly();
  ASSERT_OK(rig->Free(a));
  EXPECT_TRUE(copy.done());
  EXPECT_EQ(rig->UsedBytes(), baseline - kSize);
  EXPECT_TRUE(SameBytes(rig->Get(b), new_bytes));
  EXPECT_THAT(rig->Free(a), Fails(Reason::kBufferNotFound, "freed"));
}

TEST_F(Lifetime, WhatWasAcceptedBeforeAPublishKeepsTheOldBytes) {
  rig->sim().Pause(true);
  rig->Start<uint64_t>(verbs::Fill, "b", Range{0, 1}, old_bytes[0]);
  const auto waiting = rig->StartRead("b");
  const Id lease = OpenLease("b");
  EXPECT_EQ(Publish(a, "b").value().generation, b.generation + 1);
  rig->sim().Pause(false);
  EXPECT_TRUE(SameBytes(rig->Await(waiting).value(), old_bytes));
  EXPECT_TRUE(SameBytes(rig->Get("b"), new_bytes));
  EXPECT_TRUE(SameBytes(rig->Get(b), old_bytes));

  ASSERT_OK(rig->Run<Id>(verbs::CloseLease, lease));
  EXPECT_THAT(rig->Await(rig->StartRead(b)),
              Fails(Reason::kBufferNotFound, "replaced"));
  EXPECT_EQ(rig->UsedBytes(), baseline - kSize);
}

TEST_F(Lifetime, ALeaseSeesTheSizeThatEarlierOperationsLeave) {
  rig->Put({"small"}, "tiny");
  rig->sim().Pause(true);
  rig->StartCopy({.source = a, .destination = "small", .assign = true});
  const auto opened = rig->Start<verbs::OpenedLease>(verbs::OpenLease, "small");
  rig->sim().Pause(false);
  EXPECT_EQ(rig->Await(opened).value().held->size, kSize);
}

TEST_F(Lifetime, GenerationsRiseAcrossRemovalAndGuardAPublish) {
  EXPECT_THAT(Publish(a, "b", 0),
              Fails(Reason::kGenerationMismatch, "generation 1, not 0"));
  ASSERT_OK(Publish(a, "b", 1));
  ASSERT_OK(rig->Free("b"));
  EXPECT_EQ(rig->Put({"b"}, "").generation, 3U);
}

TEST_F(Lifetime, AReadUnderALeaseIsNeverTorn) {
  const Id lease = OpenLease(b);
  ASSERT_OK(rig->Await(rig->StartWrite(b, 100, "x")));
  EXPECT_EQ(rig->Await(rig->StartRead({}, {0, 100}, lease)).value(),
            old_bytes.substr(0, 100));
  EXPECT_THAT(rig->Await(rig->StartRead({}, {100, 1}, lease)),
              Fails(Reason::kChangedDuringRead, "\"b\""));
}

TEST_F(Lifetime, EndingALeaseCancelsItsWorkAndFreesItsBuffers) {
  const Id lease = OpenLease();
  const BufferInfo leased = rig->Allocate({.lease_id = lease}, kSize).value();
  rig->caller.lease = lease;
  const auto copy = rig->StartCopy(
      {.source = a, .destination = leased, .route = RouteDemand::kStaged});
  const auto allocation = rig->Start<BufferInfo>(
      verbs::Allocate, NewBuffer{.lease_id = lease}, kSize);
  rig->caller.lease = 0;
  ASSERT_OK(rig->Run<Id>(verbs::CloseLease, lease));
  EXPECT_TRUE(absl::IsCancelled(rig->Await(copy).status()));
  EXPECT_TRUE(absl::IsCancelled(rig->Await(allocation).status()));
  EXPECT_EQ(rig->UsedBytes(), baseline);
  EXPECT_THAT(rig->Allocate({.lease_id = lease}, 1),
              Fails(Reason::kLeaseNotFound, "ended"));
}

TEST_F(Lifetime, ReplacingWithoutRoomForBothPointsToInPlace) {
  ASSERT_OK(rig->Allocate({"big"}, 8 * kMiB));
  EXPECT_THAT(rig->Copy({.source = "big", .new_buffer = NewBuffer{"big"}}),
              Fails(Reason::kOutOfDeviceMemory, "--in-place"));
}

TEST_F(Lifetime, PinnedMemoryKeepsToItsBudgetAndIsNotRoundedUp) {
  int made = 0;
  while (rig->Allocate({absl::StrCat(made), 0, "", Location::kHost}, kMiB + 1)
             .ok()) {
    ++made;
  }
  EXPECT_EQ(made, 15);
  EXPECT_LE(rig->engine().fabric().host_budget().used(), 16 * kMiB);
}

TEST_F(Lifetime, SmallBuffersShareSlabs) {
  for (int i = 0; i < 1000; ++i) {
    ASSERT_OK(rig->Allocate({absl::StrCat(i)}, 2000));
  }
  EXPECT_EQ(rig->UsedBytes(), baseline + SlabPool::kSlabBytes);
  for (int i = 0; i < 1000; ++i) ASSERT_OK(rig->Free(absl::StrCat(i)));
  EXPECT_EQ(rig->UsedBytes(), baseline);
}

TEST_F(Lifetime, TheQueueIsBoundedButALeaseCanAlwaysEnd) {
  const Id lease = OpenLease();
  for (uint64_t i = 0; i < kMaxPendingOperations; ++i) {
    rig->StartWrite(b, 0, "x");
  }
  EXPECT_THAT(rig->Await(rig->StartWrite(b, 0, "y")),
              Fails(Reason::kLimitReached, "16384"));
  EXPECT_OK(rig->Run<Id>(verbs::CloseLease, lease));
}

TEST_F(Lifetime, AFatalErrorFailsAllThatIsPendingAndAllThatFollows) {
  const auto running = CopyPartly();
  const auto waiting = rig->StartRead(b);
  rig->sim().InjectFatalError();
  const auto fatal = Fails(Reason::kDeviceFailed, "illegal address");
  EXPECT_THAT(rig->Await(running), fatal);
  EXPECT_THAT(rig->Await(waiting), fatal);
  EXPECT_THAT(rig->Allocate({"c"}, 1),
              Fails(Reason::kRecovering, "illegal address"));
}

TEST_F(Lifetime, WorkThatNeverFinishesIsFatalAndKeepsItsMemory) {
  rig->sim().Pause(true);
  const auto allocation =
      rig->Start<BufferInfo>(verbs::Allocate, NewBuffer{"c"}, kSize);
  rig->Step(20'000);
  EXPECT_FALSE(allocation.done());
  rig->AdvanceClock(FabricOptions().stall_limit);
  EXPECT_THAT(rig->Await(allocation),
              Fails(Reason::kDeviceFailed, "did not finish"));
  EXPECT_EQ(rig->UsedBytes(), baseline + kSize);
  rig->sim().InjectFatalError();
  ASSERT_OK(rig->ReplaceWorker());
  EXPECT_EQ(rig->UsedBytes(), baseline);
}

}  // namespace
}  // namespace peercopy::test
