#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <chrono>
#include <cstring>
#include <random>
#include <thread>

#include "lib/base/endpoint.h"
#include "lib/base/memory_file.h"
#include "lib/base/shared_memory.h"
#include "lib/wire/convert.h"
#include "lib/wire/local_socket.h"
#include "lib/wire/ring_format.h"
#include "peercopy/local/v1/local.pb.h"
#include "tests/client/fixture.h"

namespace peercopy::test {
namespace {

using RingTest = Served;

// A client of the local channel that follows no rules.
struct RawRing {
  explicit RawRing(const std::string& path)
      : socket(ConnectToSocket(LocalSocketPath(path), SOCK_SEQPACKET).value()) {
    local::v1::Open open;
    open.set_version(wire::kLocalVersion);
    EXPECT_OK(wire::SendPacket(socket.get(), open, {memory.fd()}));
    descriptors = wire::ReceivePacket(socket.get(), hello).value();
  }

  wire::RingMemory& ring() const {
    return *reinterpret_cast<wire::RingMemory*>(memory.data());
  }
  void Push(const wire::RingRequest& request) {
    auto& entry = ring().requests[pushed % wire::kRingEntries];
    entry.contents = request;
    entry.sequence = ++pushed;
    eventfd_write(descriptors[0].get(), 1);
  }
  bool HungUp() const {
    pollfd closed{.fd = socket.get(), .events = POLLRDHUP};
    return poll(&closed, 1, 0) > 0;
  }

  UniqueFd socket;
  local::v1::Hello hello;
  std::vector<UniqueFd> descriptors;
  SharedMemory memory = SharedMemory::Create(wire::kRingBytes).value();
  uint64_t pushed = 0;
};

TEST_F(RingTest, ManyInFlightTakeEffectInOrder) {
  std::string model = RandomBytes(64 * kKiB);
  const BufferInfo buffer = Put("a", model);
  std::mt19937_64 random(1);
  std::vector<PendingCopy> copies;
  for (int i = 0; i < 5000; ++i) {
    const uint64_t size = random() % (i / 500 % 2 ? 3000 : 30);
    const uint64_t from = random() % (model.size() - size);
    const uint64_t to = random() % (model.size() - size);
    copies.push_back(client.StartCopy({buffer, from, size, "a", to}).value());
    std::memmove(&model[to], &model[from], size);
  }
  EXPECT_TRUE(SameBytes(Get("a"), model));
  for (const PendingCopy& copy : copies) ASSERT_OK(copy.Wait());
}

TEST_F(RingTest, EachCopyGetsItsOwnOutcome) {
  const std::string bytes = RandomBytes(3000);
  const BufferInfo source = Put("a", bytes);
  const BufferInfo near = Put("near", std::string(3000, 0));
  const BufferInfo far = Put("far", std::string(3000, 0), "sim1");
  const auto spec = [&](uint64_t i) {
    return CopySpec{i % 97 == 0 ? BufferRef("gone") : source, i,
                    i % 89 == 0 ? 4000 : 1, i / 200 % 2 ? far : near, i};
  };
  std::vector<PendingCopy> copies;
  copies.reserve(bytes.size());
  for (uint64_t i = 0; i < bytes.size(); ++i) {
    copies.push_back(client.StartCopy(spec(i)).value());
  }
  const std::string landed[] = {Get(near), Get(far)};
  for (uint64_t i = 0; i < bytes.size(); ++i) {
    const absl::StatusOr<CopyResult> result = copies[i].Wait();
    ASSERT_EQ(ReasonOf(result.status()), i % 97 == 0   ? Reason::kBufferNotFound
                                         : i % 89 == 0 ? Reason::kOutOfRange
                                                       : Reason::kNone);
    ASSERT_EQ(landed[i / 200 % 2][i], result.ok() ? bytes[i] : 0);
    if (!result.ok()) continue;
    ASSERT_EQ(result->route, i / 200 % 2 ? Route::kPeer : Route::kLocal);
    ASSERT_EQ(result->bytes, 1U);
  }
}

TEST_F(RingTest, IndependentSmallCopiesShareLaunches) {
  const std::string bytes = RandomBytes(2000);
  const BufferInfo source = Put("a", bytes);
  const BufferInfo destination = Put("b", std::string(bytes.size(), 0));
  const uint64_t launches = rig->sim().launches();
  rig->sim().Pause(true);
  RawRing raw(path);
  // The first becomes visible last, so the daemon finds them all waiting.
  raw.pushed = 1;
  for (uint16_t slot = 1; slot <= 1000; ++slot) {
    raw.Push({.slot = slot,
              .has_size = 1,
              .source = source.id,
              .source_offset = 2U * slot - 2,
              .destination = destination.id,
              .destination_offset = slot - 1U,
              .size = 1});
  }
  raw.pushed = 0;
  raw.Push({.kind = wire::RingKind::kBarrier});
  rig->sim().Pause(false);
  ASSERT_TRUE(
      Eventually([&] { return raw.ring().outcomes[1000].sequence != 0; }));
  EXPECT_LT(rig->sim().launches() - launches, 10U);
  const std::string landed = Get("b");
  for (size_t i = 0; i < 1000; ++i) ASSERT_EQ(landed[i], bytes[2 * i]);
}

TEST_F(RingTest, AnotherClientsBacklogDoesNotHoldARingUp) {
  Put("a", "new");
  Put("b", "old");
  rig->sim().Pause(true);
  for (uint64_t i = 0; i < kMaxPendingOperations * 3 / 4; ++i) {
    rig->StartCopy({.source = "a", .destination = "b"});
  }
  EXPECT_OK(client.RaiseCounter(
      "alive", CallOptions::Timeout(std::chrono::seconds(20))));
}

TEST_F(RingTest, AGarbledBatchIsRefused) {
  Put("a", "kept");
  RawRing raw(path);
  const std::string noise = RandomBytes(4096);
  const BufferInfo parts =
      client.Put({"", raw.hello.lease_id(), "", Location::kHost}, noise)
          .value()
          .buffer;
  for (uint16_t slot = 0; slot < 500; ++slot) {
    raw.Push({.slot = slot,
              .kind = wire::RingKind::kBatch,
              .source = parts.id,
              .source_offset = uint64_t{4} * slot});
  }
  ASSERT_TRUE(
      Eventually([&] { return raw.ring().outcomes[499].sequence != 0; }));
  for (int i = 0; i < 500; ++i) {
    EXPECT_EQ(static_cast<Reason>(raw.ring().outcomes[i].contents.reason),
              Reason::kInvalidRequest);
  }
}

TEST_F(RingTest, ThreadsShareOneRing) {
  constexpr int kThreads = 6;
  constexpr uint64_t kEach = 300;
  const std::string bytes = RandomBytes(kThreads * kEach);
  Put("a", bytes);
  Put("b", std::string(bytes.size(), 0), "sim1");
  {
    std::jthread threads[kThreads];
    for (int index = 0; index < kThreads; ++index) {
      threads[index] = std::jthread([&, index] {
        for (uint64_t at = index * kEach; at < (index + 1) * kEach; ++at) {
          EXPECT_OK(client.Copy({"a", at, 1, "b", at}));
        }
      });
    }
  }
  EXPECT_TRUE(SameBytes(Get("b"), bytes));
}

TEST_F(RingTest, WhatACopyKeepsAliveOutlastsItsDeadline) {
  Put("a", "new");
  Put("b", "old");
  rig->sim().Pause(true);
  std::weak_ptr<void> watched;
  {
    const CallOptions options{.keep_alive = std::make_shared<int>()};
    watched = options.keep_alive;
    const PendingCopy copy =
        client.StartCopy({.source = "a", .destination = "b"}, options).value();
    EXPECT_TRUE(absl::IsDeadlineExceeded(
        copy.Wait(CallOptions::Timeout(std::chrono::milliseconds(30)))
            .status()));
  }
  EXPECT_FALSE(watched.expired());
  rig->sim().Pause(false);
  EXPECT_TRUE(Eventually([&] { return watched.expired(); }));
}

TEST_F(RingTest, GarbageHarmsOnlyItsClient) {
  Put("a", "kept");
  const uint64_t used = rig->UsedBytes();
  std::mt19937_64 random(1);
  for (int round = 0; round < 40; ++round) {
    RawRing raw(path);
    const std::string noise = RandomBytes(sizeof raw.ring().texts, round);
    std::memcpy(raw.ring().texts, noise.data(), noise.size());
    for (uint16_t slot = 0; slot < 200; ++slot) {
      wire::RingRequest request;
      std::memcpy(&request, &noise[random() % kMiB], sizeof request);
      // Well formed at first, so that the engine sees it too.
      if (slot < 5 * round) {
        request.slot = slot;
        request.kind = static_cast<wire::RingKind>(
            random() % (static_cast<int>(wire::RingKind::kCancel) + 1));
        request.route %= 3;
        request.location %= 3;
      }
      raw.Push(request);
    }
    ASSERT_TRUE(Eventually([&] { return raw.HungUp(); }));
  }
  RawRing raw(path);
  ASSERT_EQ(write(raw.socket.get(), "\xff\xff", 2), 2);
  EXPECT_TRUE(Eventually([&] { return raw.HungUp(); }));
  EXPECT_EQ(Get("a"), "kept");
  EXPECT_TRUE(Eventually([&] { return rig->UsedBytes() == used; }));
}

TEST_F(RingTest, UnreadDescriptorsAreBoundedAndHoldUpNobody) {
  const BufferInfo buffer = Put("a", "bytes");
  // Ten blocks, and so as many descriptors to a mapping.
  ASSERT_OK(client.Map(buffer));
  for (uint64_t blocks = 2; blocks <= 10; ++blocks) {
    ASSERT_OK(client.Resize(buffer, blocks * 2 * kMiB));
  }
  RawRing raw(path);
  local::v1::Request request;
  wire::ToProto(BufferRef(buffer), request.mutable_map()->mutable_buffer());
  constexpr uint64_t kRequests = 100;
  const uint64_t before = client.GetServerInfo()->mapping_count;
  for (uint64_t tag = 1; tag <= kRequests; ++tag) {
    request.set_tag(tag);
    ASSERT_OK(wire::SendPacket(raw.socket.get(), request));
  }
  ASSERT_TRUE(Eventually([&] {
    return client.GetServerInfo()->mapping_count == before + kRequests;
  }));
  EXPECT_OK(client.Map(buffer));
  int refused = 0;
  for (uint64_t i = 0; i < kRequests; ++i) {
    local::v1::Response response;
    ASSERT_OK(wire::ReceivePacket(raw.socket.get(), response));
    refused += response.error().reason() == "LIMIT_REACHED";
  }
  EXPECT_GT(refused, 0);
}

TEST_F(RingTest, MemoryThatCouldShrinkIsNoRing) {
  const UniqueFd socket =
      ConnectToSocket(LocalSocketPath(path), SOCK_SEQPACKET).value();
  local::v1::Open open;
  open.set_version(wire::kLocalVersion);
  ASSERT_OK(wire::SendPacket(
      socket.get(), open,
      {MakeMemoryFile(std::string(wire::kRingBytes, 0))->get()}));
  local::v1::Hello hello;
  ASSERT_OK(wire::ReceivePacket(socket.get(), hello));
  EXPECT_THAT(wire::FromProto(hello.error()),
              Fails(Reason::kInvalidRequest, "sealed"));
}

TEST_F(RingTest, AClientThatCollectsNothingHoldsUpNobody) {
  const BufferInfo source = Put("a", "new");
  const BufferInfo destination = Put("b", "old");
  RawRing raw(path);
  for (uint16_t slot = 0; slot < wire::kRingSlots; ++slot) {
    raw.Push(
        {.slot = slot, .source = source.id, .destination = destination.id});
  }
  EXPECT_TRUE(Eventually(
      [&] { return raw.ring().outcomes[wire::kRingSlots - 1].sequence != 0; }));
  EXPECT_EQ(Get("b"), "new");
  EXPECT_OK(client.Free("b"));
}

}  // namespace
}  // namespace peercopy::test
