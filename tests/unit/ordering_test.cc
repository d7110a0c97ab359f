#include "lib/ops/ordering.h"

#include <tuple>

#include "lib/ops/write_watches.h"
#include "tests/sim/matchers.h"
#include "tests/sim/memory_keeper.h"

namespace peercopy::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Access Reads(uint64_t begin, uint64_t end) { return {1, {begin, end}, false}; }
Access Writes(uint64_t begin, uint64_t end) { return {1, {begin, end}, true}; }

TEST(Ordering, OnlyConflictsWait) {
  const std::tuple<Access, Access, bool> cases[] = {
      {Reads(0, 10), Reads(0, 10), false},
      {Writes(0, 10), Writes(10, 20), false},
      {Writes(0, 10), {2, {0, 10}, true}, false},
      {Writes(0, 10), Reads(9, 20), true},
      {Reads(0, 10), Writes(9, 20), true},
      {Writes(0, 10), Writes(9, 20), true}};
  for (const auto& [earlier, later, waits] : cases) {
    Ordering ordering;
    Ordering::Ticket first;
    Ordering::Ticket second;
    ordering.Enter(first, {earlier});
    ordering.Enter(second, {later});
    EXPECT_EQ(second.waiting(), waits);
  }
}

TEST(Ordering, ATicketThatLeavesEarlyPassesOnItsWait) {
  Ordering ordering;
  Ordering::Ticket tickets[3];
  for (auto& ticket : tickets) {
    ordering.Enter(ticket, {Reads(0, 5), Writes(0, 10)});
  }
  EXPECT_FALSE(tickets[0].waiting());
  EXPECT_THAT(ordering.Leave(tickets[1]), IsEmpty());
  EXPECT_THAT(ordering.Leave(tickets[0]), ElementsAre(&tickets[2]));
  EXPECT_THAT(ordering.Leave(tickets[2]), IsEmpty());
  EXPECT_FALSE(ordering.InUse(1));
}

TEST(WriteWatches, RememberLaterWritesInBoundedMemory) {
  MemoryKeeper keeper;
  ThreadPool background(1);
  const auto journal = Journal::Open(keeper, "tenant", background).value();
  Catalog catalog(0, *journal);
  WriteWatches watches(catalog);
  const LeaseRecord lease{.id = 9, .held = 1, .watched = 1};
  catalog.Commit(lease);
  watches.Open(lease, /*operation=*/5);
  watches.NoteWrite(1, {0, 100}, 4);
  watches.NoteWrite(1, {10, 20}, 6);
  watches.NoteWrite(1, {30, 40}, 7);
  EXPECT_FALSE(watches.WasWritten(lease, {0, 10}));
  EXPECT_FALSE(watches.WasWritten(lease, {20, 30}));
  EXPECT_TRUE(watches.WasWritten(lease, {20, 31}));
  for (uint64_t at = 100; at < 10'000; at += 2) {
    watches.NoteWrite(1, {at, at + 1}, 8);
  }
  for (uint64_t at = 100; at < 10'000; at += 2) {
    ASSERT_TRUE(watches.WasWritten(lease, {at, at + 1}));
  }
  EXPECT_FALSE(watches.WasWritten(lease, {10'000, 20'000}));
}

}  // namespace
}  // namespace peercopy::test
