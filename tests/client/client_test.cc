#include <future>

#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "lib/base/endpoint.h"
#include "tests/client/fixture.h"

namespace peercopy::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

class ClientTest : public Served {
 protected:
  // The health service's answer as it is on the wire: field 1 and its value.
  std::string Health() const {
    grpc::GenericStub stub(grpc::CreateChannel(
        GrpcAddress(path), grpc::InsecureChannelCredentials()));
    grpc::ClientContext context;
    grpc::Slice slice;
    const grpc::ByteBuffer request(&slice, 1);
    grpc::ByteBuffer response;
    std::promise<void> done;
    stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request,
                   &response, [&](const grpc::Status&) { done.set_value(); });
    done.get_future().wait();
    EXPECT_TRUE(response.DumpToSingleSlice(&slice).ok());
    return {slice.begin(), slice.end()};
  }

  const CopySpec a_to_b{.source = "a", .destination = "b"};
};

TEST_F(ClientTest, AnySizeRoundTrips) {
  for (const uint64_t size :
       {uint64_t{0}, uint64_t{1}, kMiB, kMiB + 1, 37 * kMiB + 11}) {
    const std::string bytes = RandomBytes(size, size);
    Put("a", bytes);
    EXPECT_TRUE(SameBytes(Get("a"), bytes));
  }
  ASSERT_OK(client.Free("a"));
  EXPECT_EQ(rig->UsedBytes(), baseline);
}

TEST_F(ClientTest, WritesAndReadsAtOffsets) {
  std::string expected = RandomBytes(20 * kMiB);
  Put("a", expected);
  for (const uint64_t size : {uint64_t{5}, 17 * kMiB + 1}) {
    const std::string part = RandomBytes(size, size);
    ASSERT_OK(client.Write("a", 12345, part));
    expected.replace(12345, size, part);
    std::string back(size, '?');
    ASSERT_OK(client.Read("a", 777, absl::MakeSpan(back)));
    EXPECT_TRUE(SameBytes(back, expected.substr(777, size)));
    EXPECT_THAT(client.Write("a", 20 * kMiB - 1, part),
                Fails(Reason::kOutOfRange, "\"a\""));
  }
  EXPECT_TRUE(SameBytes(Get("a"), expected));
}

TEST_F(ClientTest, AReadSurvivesAReplacementButNotAWrite) {
  const std::string bytes = RandomBytes(128 * kMiB);
  std::string back(bytes.size(), '?');
  const auto read_while = [&](auto disturb) {
    Put("a", bytes);
    std::once_flag once;
    return client.Read("a", 0, absl::MakeSpan(back),
                       {.progress = [&](uint64_t, uint64_t) {
                         std::call_once(once, disturb);
                       }});
  };
  ASSERT_OK(read_while([&] { Put("a", "new"); }));
  EXPECT_TRUE(SameBytes(back, bytes));
  EXPECT_THAT(read_while([&] { EXPECT_OK(client.Fill("a", 1)); }),
              Fails(Reason::kChangedDuringRead, "again"));
}

TEST_F(ClientTest, AStoppedPutLeavesTheOldBuffer) {
  Put("a", "old");
  const uint64_t used = rig->UsedBytes();
  std::stop_source stop;
  const CallOptions options{
      .stop = stop.get_token(),
      .progress = [&](uint64_t, uint64_t) { stop.request_stop(); }};
  EXPECT_TRUE(absl::IsCancelled(
      client.Put({"a"}, RandomBytes(64 * kMiB), options).status()));
  EXPECT_EQ(Get("a"), "old");
  EXPECT_EQ(rig->UsedBytes(), used);
}

TEST_F(ClientTest, AStopOrADeadlineCancelsACopy) {
  Put("a", "new");
  Put("b", "old");
  rig->sim().Pause(true);
  const PendingCopy blocker =
      client.StartCopy({.source = "b", .new_buffer = NewBuffer{"c"}}).value();
  std::stop_source stop;
  EXPECT_THAT(
      client.Copy(a_to_b, {.stop = stop.get_token(),
                           .progress = [&](uint64_t,
                                           uint64_t) { stop.request_stop(); }}),
      Fails(Reason::kCancelled, "nothing was changed"));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client.Copy(a_to_b, CallOptions::Timeout(200ms)).status()));
  EXPECT_TRUE(Pending(1));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      blocker.Wait(CallOptions::Timeout(10ms)).status()));
  rig->sim().Pause(false);
  EXPECT_EQ(blocker.Wait().value().destination.name, "c");
  EXPECT_OK(blocker.Cancel());
  EXPECT_EQ(Get("b"), "old");
}

TEST_F(ClientTest, ARetryJoinsTheFirstRun) {
  Put("a", "abcd");
  const CopySpec shift{"a", 0, 3, "a", 1};
  rig->sim().Pause(true);
  CallOptions first = CallOptions::Timeout(300ms);
  first.request_id = "once";
  EXPECT_TRUE(absl::IsDeadlineExceeded(client.Copy(shift, first).status()));
  auto retry =
      std::async([&] { return client.Copy(shift, {.request_id = "once"}); });
  EXPECT_EQ(retry.wait_for(50ms), std::future_status::timeout);
  rig->sim().Pause(false);
  EXPECT_OK(retry.get());
  EXPECT_EQ(Get("a"), "aabc");
}

TEST_F(ClientTest, ALeaseTakesItsUnpublishedBuffersWithIt) {
  {
    const Lease lease = client.OpenLease().value();
    ASSERT_OK(client.Allocate({.lease_id = lease.id()}, 8 * kMiB));
    ASSERT_OK(client.Publish(
        client.Put({.lease_id = lease.id()}, std::string_view("kept")).value(),
        "a"));
  }
  EXPECT_TRUE(
      Eventually([&] { return client.ListBuffers().value().size() == 1; }));
  EXPECT_EQ(Get("a"), "kept");
}

TEST_F(ClientTest, ListsMoreThanOnePage) {
  for (int i = 0; i < 5000; ++i) {
    ASSERT_OK(rig->Allocate({absl::StrCat(i), 0, rig->kernel(i)}, 0));
  }
  EXPECT_EQ(client.ListBuffers().value().size(), 5000U);
  EXPECT_EQ(client.ListBuffers("sim1").value().size(), 2500U);
}

TEST_F(ClientTest, AFatalErrorShowsInHealth) {
  Put("a", "new");
  Put("b", "old");
  EXPECT_EQ(Health(), "\x08\x01");
  rig->sim().InjectFatalError();
  EXPECT_THAT(client.Copy(a_to_b),
              Fails(Reason::kDeviceFailed, "illegal address"));
  EXPECT_EQ(Health(), "\x08\x02");
  EXPECT_THAT(client.GetServerInfo().value().failure,
              testing::HasSubstr("illegal address"));
}

TEST_F(ClientTest, AMissingDaemonIsUnreachable) {
  const Lease lease = client.OpenLease().value();
  server.reset();
  EXPECT_THAT(client.GetServerInfo(), Fails(Reason::kUnreachable, path));
  EXPECT_THAT(Client::Connect({path}), Fails(Reason::kUnreachable, path));
}

}  // namespace
}  // namespace peercopy::test
