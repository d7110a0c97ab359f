// What a new worker finds of the last one's.

#include <unistd.h>

#include <tuple>

#include "absl/strings/str_cat.h"
#include "lib/base/memory_file.h"
#include "tests/sim/every_backend.h"

namespace peercopy::test {
namespace {

using verbs::Mapped;
using verbs::OpenedLease;

using Takeover = OnBackend;

TEST_P(Takeover, KeepsKernelsBuffersNamesAndCounters) {
  ASSERT_OK(
      rig->Run<KernelInfo>(verbs::CreateKernel, "own", rig->kernel(1), true));
  std::vector<std::pair<BufferInfo, std::string>> all;
  for (const uint64_t size : {0, 1, 300, 70'000, 3'000'001}) {
    for (const Location location : {Location::kDevice, Location::kHost}) {
      const std::string bytes = RandomBytes(size, all.size());
      all.emplace_back(rig->Put({absl::StrCat("b", all.size()), 0,
                                 size % 2 ? "own" : "", location},
                                bytes),
                       bytes);
    }
  }
  all[4].first = rig->Run<BufferInfo>(verbs::Resize, "b4", 5 * kMiB).value();
  all[4].second.resize(5 * kMiB);
  ASSERT_OK(rig->Run<uint64_t>(verbs::RaiseCounter, "count"));
  const BufferInfo gone = rig->Put({"gone"}, "x");
  ASSERT_OK(rig->Free(gone));

  for (int worker = 0; worker < 2; ++worker) {
    ASSERT_OK(rig->ReplaceWorker());
    for (const auto& [before, bytes] : all) {
      const BufferInfo after =
          rig->Run<BufferInfo>(verbs::Describe, before.name).value();
      EXPECT_EQ(
          std::tie(after.id, after.generation, after.kernel, after.location),
          std::tie(before.id, before.generation, before.kernel,
                   before.location));
      ASSERT_OK(rig->Copy({.source = before,
                           .new_buffer = NewBuffer{"copy", 0, rig->kernel(0),
                                                   Location::kDevice}}));
      EXPECT_TRUE(SameBytes(rig->Get("copy"), bytes));
    }
  }
  EXPECT_EQ(rig->Run<uint64_t>(verbs::RaiseCounter, "count").value(), 2U);
  const BufferInfo again = rig->Allocate({"gone"}, 1).value();
  EXPECT_GT(again.id, gone.id);
  EXPECT_EQ(again.generation, 2U);
  EXPECT_EQ(rig->Get(again), std::string(1, 0));
}

INSTANTIATE_TEST_SUITE_P(, Takeover, EveryBackend(),
                         testing::PrintToStringParamName());

class Records : public testing::Test {
 protected:
  Id OpenLease(const BufferRef& hold = {}) {
    return rig->Run<OpenedLease>(verbs::OpenLease, hold).value().id;
  }
  absl::Status Resume(Id lease, std::vector<uint64_t> lost = {}) {
    return rig->Run<OpenedLease>(verbs::ResumeLease, lease, std::move(lost))
        .status();
  }
  Kept JournalFile() { return rig->keeper().Get("journal/operator/").value(); }

  const std::unique_ptr<Rig> rig = Rig::Stepped();
  const uint64_t baseline = rig->UsedBytes();
};

TEST_F(Records, AMappingStaysProtectedUntilItsLeaseIsGivenUp) {
  rig->Put({"a"}, "old");
  rig->caller.lease = OpenLease();
  ASSERT_OK(rig->Run<Mapped>(verbs::Map, "a", false));
  rig->Put({.lease_id = std::exchange(rig->caller.lease, 0)}, "leased");
  ASSERT_OK(rig->ReplaceWorker());
  EXPECT_THAT(rig->Await(rig->StartWrite("a", 0, "new")),
              Fails(Reason::kBufferMapped, "read-only"));
  EXPECT_EQ(rig->Run<uint64_t>(verbs::CloseAwaitedLeases).value(), 1U);
  EXPECT_OK(rig->Await(rig->StartWrite("a", 0, "new")));
  ASSERT_OK(rig->Free("a"));
  EXPECT_EQ(rig->UsedBytes(), baseline);
}

TEST_F(Records, ALeaseIsResumedOnceAndLosesWhatItNeverHeardOf) {
  const Id lease = OpenLease();
  rig->caller = {lease, 1};
  const BufferInfo heard = rig->Put({.lease_id = lease}, "heard");
  rig->caller.tag = 2;
  const BufferInfo unheard = rig->Put({.lease_id = lease}, "unheard");
  rig->caller = {};
  ASSERT_OK(rig->ReplaceWorker());
  ASSERT_OK(Resume(lease, {2}));
  EXPECT_THAT(Resume(lease), Fails(Reason::kLeaseNotFound, "not waiting"));
  EXPECT_EQ(rig->Run<uint64_t>(verbs::CloseAwaitedLeases).value(), 0U);
  EXPECT_EQ(rig->Get(heard), "heard");
  EXPECT_THAT(rig->Free(unheard), Fails(Reason::kBufferNotFound, ""));
}

TEST_F(Records, AReadIsNotTornAcrossWorkers) {
  rig->Put({"quiet"}, "old");
  rig->Put({"written"}, "old");
  const Id quiet = OpenLease("quiet");
  const Id written = OpenLease("written");
  ASSERT_OK(rig->Await(rig->StartWrite("written", 0, "n")));
  ASSERT_OK(rig->ReplaceWorker());
  EXPECT_EQ(rig->Await(rig->StartRead({}, {}, quiet)).value(), "old");
  EXPECT_THAT(rig->Await(rig->StartRead({}, {}, written)),
              Fails(Reason::kChangedDuringRead, ""));
}

TEST_F(Records, ATransactionThatWasCutShortIsUndone) {
  ASSERT_OK(rig->Run<uint64_t>(verbs::RaiseCounter, "whole"));
  ASSERT_OK(rig->Run<uint64_t>(verbs::RaiseCounter, "torn"));
  const Kept journal = JournalFile();
  ASSERT_EQ(ftruncate(journal.fd.get(), ReadFrom(journal.fd.get())->size() - 1),
            0);
  for (const uint64_t expected : {1, 2}) {
    ASSERT_OK(rig->ReplaceWorker());
    EXPECT_EQ(rig->Run<uint64_t>(verbs::RaiseCounter, "whole").value(),
              expected + 1);
    EXPECT_EQ(rig->Run<uint64_t>(verbs::RaiseCounter, "torn").value(),
              expected);
  }
}

TEST_F(Records, TheJournalStaysShort) {
  constexpr uint64_t kRises = 50'000;
  for (uint64_t i = 0; i < kRises; ++i) {
    ASSERT_OK(
        rig->Run<uint64_t>(verbs::RaiseCounter, "a counter with a long name"));
    rig->Step();
  }
  EXPECT_LT(ReadFrom(JournalFile().fd.get())->size(), 300 * kKiB);
  ASSERT_OK(rig->ReplaceWorker());
  EXPECT_EQ(
      rig->Run<uint64_t>(verbs::RaiseCounter, "a counter with a long name")
          .value(),
      kRises + 1);
}

TEST_F(Records, AnotherFormatVersionIsRefusedAndLosesNothing) {
  rig->Put({"a"}, "kept");
  const Kept journal = JournalFile();
  ASSERT_OK(rig->keeper().Put("journal/operator/", "99", journal.fd.get()));
  EXPECT_THAT(rig->ReplaceWorker().message(),
              testing::HasSubstr("format version 99"));
  ASSERT_OK(
      rig->keeper().Put("journal/operator/", journal.text, journal.fd.get()));
  ASSERT_OK(rig->ReplaceWorker());
  EXPECT_EQ(rig->Get("a"), "kept");
}

TEST_F(Records, ALinkWhoseTestKilledAWorkerIsStaged) {
  ASSERT_OK(rig->keeper().Put("link/SIM-00000000/SIM-00000001",
                              "a worker died during the link's test"));
  const uint64_t tested = rig->sim().peer_copies();
  ASSERT_OK(rig->ReplaceWorker());
  rig->Put({"a"}, "bytes");
  EXPECT_THAT(
      rig->Copy({.source = "a", .new_buffer = NewBuffer{"b", 0, "sim1"}})
          ->reason,
      testing::HasSubstr("worker died"));
  EXPECT_EQ(rig->sim().peer_copies(), tested);
}

}  // namespace
}  // namespace peercopy::test
