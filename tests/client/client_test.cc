#include <future>
#include <mutex>
#include <numeric>
#include <stop_token>

#include "absl/strings/str_cat.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "lib/base/endpoint.h"
#include "tests/client/fixture.h"

namespace peercopy::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// Each runs with shared memory and without.
class ClientTest : public Served, public testing::WithParamInterface<bool> {
 protected:
  ClientTest() : Served(GetParam()) {}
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

TEST_P(ClientTest, AnySizeRoundTrips) {
  for (const uint64_t size :
       {uint64_t{0}, uint64_t{1}, kMiB, kMiB + 1, 37 * kMiB + 11}) {
    const std::string bytes = RandomBytes(size, size);
    const Moved moved = Connect().Put({"a"}, bytes).value().moved;
    EXPECT_EQ(moved.bytes, size);
    EXPECT_EQ(moved.transport == Transport::kSharedMemory, shared_memory);
    EXPECT_EQ(moved.reason.empty(), shared_memory);
    std::string back(size, '?');
    ASSERT_OK(Connect().Read("a", 0, absl::MakeSpan(back)));
    EXPECT_TRUE(SameBytes(back, bytes));
  }
  ASSERT_OK(client.Free("a"));
  EXPECT_TRUE(Eventually([&] { return rig->UsedBytes() == baseline; }));
}

TEST_P(ClientTest, WritesAndReadsAtOffsets) {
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

TEST_P(ClientTest, AReadSurvivesAReplacementButNotAWrite) {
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

TEST_P(ClientTest, AStoppedPutLeavesTheOldBuffer) {
  Put("a", "old");
  const uint64_t allocated =
      client.GetTopology().value().devices[1].allocated_bytes;
  std::stop_source stop;
  const CallOptions options{
      .stop = stop.get_token(),
      .progress = [&](uint64_t, uint64_t) { stop.request_stop(); }};
  EXPECT_TRUE(absl::IsCancelled(
      client.Put({"a", 0, "sim1"}, RandomBytes(64 * kMiB), options).status()));
  EXPECT_EQ(Get("a"), "old");
  EXPECT_EQ(client.GetTopology().value().devices[1].allocated_bytes, allocated);
}

TEST_P(ClientTest, AStopOrADeadlineCancelsACopy) {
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
  EXPECT_EQ(blocker.Wait().value().new_buffer->name, "c");
  EXPECT_OK(blocker.Cancel());
  EXPECT_EQ(Get("b"), "old");
}

TEST_P(ClientTest, ARetryJoinsTheFirstRun) {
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

TEST_P(ClientTest, ALeaseTakesItsUnpublishedBuffersWithIt) {
  {
    const Lease lease = client.OpenLease().value();
    ASSERT_OK(client.Allocate({.lease_id = lease.id()}, 8 * kMiB));
    ASSERT_OK(client.Publish(
        client.Put({.lease_id = lease.id()}, std::string_view("kept"))
            .value()
            .buffer,
        "a"));
  }
  EXPECT_TRUE(Eventually([&] {
    return client.GetTopology().value().devices[0].allocated_bytes < 8 * kMiB;
  }));
  EXPECT_EQ(Get("a"), "kept");
}

TEST_P(ClientTest, ListsMoreThanOnePage) {
  for (int i = 0; i < 5000; ++i) {
    ASSERT_OK(rig->Allocate({absl::StrCat(i), 0, rig->kernel(i)}, 0));
  }
  EXPECT_EQ(client.ListBuffers().value().size(), 5000U);
  EXPECT_EQ(client.ListBuffers("sim1").value().size(), 2500U);
}

TEST_P(ClientTest, AFatalErrorShowsInHealth) {
  Put("a", "new");
  Put("b", "old");
  EXPECT_EQ(Health(), "\x08\x01");
  rig->sim().InjectFatalError();
  EXPECT_THAT(client.Copy(a_to_b),
              Fails(Reason::kDeviceFailed, "illegal address"));
  server->ReportFailure("");
  EXPECT_EQ(Health(), "\x08\x02");
  EXPECT_THAT(client.GetServerInfo().value().failure,
              testing::HasSubstr("illegal address"));
}

TEST_P(ClientTest, WaitsForCountersAndGenerations) {
  Put("a", "new");
  Put("b", "old");
  const auto wait = [&] { return Connect().WaitForCounter("ready", 2); };
  auto waiter = std::async(std::launch::async, wait);
  EXPECT_EQ(client.RaiseCounter("ready").value(), 1U);
  EXPECT_EQ(waiter.wait_for(50ms), std::future_status::timeout);
  EXPECT_EQ(
      client.Copy({.source = "a", .destination = "b", .raise_counter = "ready"})
          .value()
          .counter_value,
      2U);
  EXPECT_EQ(waiter.get().value(), 2U);
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client.WaitForCounter("ready", {}, CallOptions::Timeout(20ms)).status()));
  EXPECT_TRUE(Pending(0));

  waiter = std::async(std::launch::async,
                      [&] { return client.WaitForGeneration("a"); });
  EXPECT_TRUE(Pending(1));
  EXPECT_EQ(waiter.wait_for(0ms), std::future_status::timeout);
  const uint64_t generation = Put("a", "newer").generation;
  EXPECT_EQ(waiter.get().value(), generation);

  EXPECT_EQ(client.ListCounters().value().at(0).value, 2U);
  EXPECT_OK(client.RemoveCounter("ready"));
  EXPECT_THAT(client.RemoveCounter("ready"),
              Fails(Reason::kCounterNotFound, "ready"));
}

TEST_P(ClientTest, BatchesMayBeLargeOrManyInFlight) {
  std::string bytes = RandomBytes(kMaxBatchSegments);
  Put("a", bytes);
  Put("b", std::string(bytes.size(), 0), "sim1");
  std::vector<PendingCopy> batches;
  for (uint64_t first = 0; first < 100'000; first += 1000) {
    std::vector<uint64_t> offsets(1000);
    std::iota(offsets.begin(), offsets.end(), first);
    batches.push_back(
        client.StartBatch({{BatchPart::Blocks("a", "b", offsets, offsets, 1)}})
            .value());
  }
  for (const PendingCopy& batch : batches) {
    EXPECT_EQ(batch.Wait().value().bytes, 1000U);
  }
  EXPECT_TRUE(SameBytes(
      Get("b"), bytes.substr(0, 100'000).append(bytes.size() - 100'000, 0)));

  std::vector<uint64_t> all(bytes.size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<uint64_t> ones(all.size(), 1);
  EXPECT_EQ(client
                .CopyBatch({{BatchPart::Segments("a", "b", all, all, ones)},
                            RouteDemand::kStaged})
                .value()
                .route,
            Route::kStaged);
  EXPECT_TRUE(SameBytes(Get("b"), bytes));
  EXPECT_THAT(client.CopyBatch({{BatchPart::Blocks("a", "b", all, ones, 1)}}),
              Fails(Reason::kOverlap, "segment"));
}

TEST_P(ClientTest, CallsFollowACopyThatMakesABuffer) {
  const std::string bytes = RandomBytes(8 * kMiB);
  Put("a", bytes);
  ASSERT_OK(client.StartCopy({.source = "a", .new_buffer = NewBuffer{"b"}}));
  EXPECT_TRUE(SameBytes(Get("b"), bytes));
  EXPECT_EQ(
      client
          .Broadcast(
              {"b", {}, {{"a"}, {.new_buffer = NewBuffer{"c", 0, "sim1"}}}})
          .value()
          .at(1)
          .route,
      Route::kPeer);
  EXPECT_TRUE(SameBytes(Get("c"), bytes));
}

TEST_P(ClientTest, AMissingDaemonIsUnreachable) {
  const Lease lease = client.OpenLease().value();
  server.reset();
  grpc_socket = {};
  local_socket = {};
  EXPECT_THAT(client.GetServerInfo(), Fails(Reason::kUnreachable, path));
  EXPECT_THAT(client.Copy(a_to_b), Fails(Reason::kUnreachable, path));
  EXPECT_THAT(Client::Connect({path}), Fails(Reason::kUnreachable, path));
}

INSTANTIATE_TEST_SUITE_P(, ClientTest, testing::Bool(), [](const auto& info) {
  return info.param ? "SharedMemory" : "Grpc";
});

}  // namespace
}  // namespace peercopy::test
