// A client whose daemon replaces its worker.

#include <algorithm>
#include <future>

#include "tests/client/fixture.h"

namespace peercopy::test {
namespace {

class Reconnect : public Served, public testing::WithParamInterface<bool> {
 protected:
  Reconnect() : Served(GetParam()) {}
};

TEST_P(Reconnect, LeasesAndWaitsCarryOn) {
  const Lease lease = client.OpenLease().value();
  const BufferInfo leased =
      client.Put({.lease_id = lease.id()}, std::string_view("leased"))
          .value()
          .buffer;
  auto waiting = std::async(std::launch::async,
                            [&] { return client.WaitForCounter("rise", 1); });
  ASSERT_TRUE(Pending(1));
  ReplaceWorker();
  ASSERT_TRUE(Eventually([&] {
    return rig->engine().Inspect([](const Catalog& catalog) {
      return std::ranges::none_of(catalog.ListLeases(), &LeaseRecord::awaited);
    });
  }));
  EXPECT_EQ(Get(leased), "leased");
  ASSERT_OK(client.RaiseCounter("rise"));
  EXPECT_EQ(waiting.get().value(), 1U);
}

TEST_P(Reconnect, ARequestIdIsRememberedAndAnOperationIsNot) {
  const CallOptions once{.request_id = "once"};
  ASSERT_EQ(client.RaiseCounter("c", once).value(), 1U);
  Put("a", "bytes");
  const PendingCopy copy =
      client
          .StartCopy({.source = "a", .new_buffer = NewBuffer{"b"}},
                     {.request_id = "copy"})
          .value();
  ReplaceWorker();
  EXPECT_EQ(client.RaiseCounter("c", once).value(), 1U);
  EXPECT_THAT(client.RaiseCounter("d", once),
              Fails(Reason::kRequestIdReused, "once"));
  EXPECT_THAT(copy.Wait(), Fails(Reason::kOutcomeUnknown, "may or may not"));
  EXPECT_EQ(Get("b"), "bytes");
}

INSTANTIATE_TEST_SUITE_P(, Reconnect, testing::Bool());

using RingReconnect = Served;

TEST_F(RingReconnect, CopiesStartedMeanwhileRunOnceAndInOrder) {
  const BufferInfo buffer = Put("a", "abcdefgh");
  std::vector<PendingCopy> copies;
  const auto shift = [&] {
    for (int i = 0; i < 2; ++i) {
      copies.push_back(
          client.StartCopy({buffer, 1, 7, buffer, 0, {}, {}, "shifts"})
              .value());
    }
  };
  shift();
  ReplaceWorker(shift);
  shift();
  for (const PendingCopy& copy : copies) ASSERT_OK(copy.Wait());
  EXPECT_EQ(Get("a"), "ghhhhhhh");
  EXPECT_EQ(client.WaitForCounter("shifts", 0).value(), 6U);
}

TEST_F(RingReconnect, AMappingStaysValidAndIsReleasedByTheNextWorker) {
  Put("a", "old");
  std::optional<Mapping> mapping = client.Map("a").value();
  ReplaceWorker();
  EXPECT_EQ(std::string_view(static_cast<char*>(mapping->data()), 3), "old");
  EXPECT_THAT(client.Fill("a", 0), Fails(Reason::kBufferMapped, "read-only"));
  mapping.reset();
  EXPECT_OK(client.Fill("a", 0));
}

}  // namespace
}  // namespace peercopy::test
