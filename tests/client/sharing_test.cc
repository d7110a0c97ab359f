#include <sys/wait.h>

#include <cstring>

#include "tests/client/fixture.h"

namespace peercopy::test {
namespace {

using SharingTest = Served;

std::string_view Bytes(const Mapping& mapping) {
  return {static_cast<const char*>(mapping.data()), mapping.size()};
}

TEST_F(SharingTest, AMappingAndTheDaemonSeeEachOthersWrites) {
  for (const Location location : {Location::kDevice, Location::kHost}) {
    for (const uint64_t size : {uint64_t{0}, uint64_t{100}, 3 * kMiB + 1}) {
      const std::string bytes = RandomBytes(size);
      ASSERT_OK(client.Put({"a", 0, "", location}, bytes));
      const Mapping mapping = client.Map("a", MapAccess::kReadWrite).value();
      EXPECT_TRUE(SameBytes(Bytes(mapping), bytes));
      ASSERT_OK(client.Fill("a", 'x'));
      EXPECT_TRUE(SameBytes(Bytes(mapping), std::string(size, 'x')));
      bytes.copy(static_cast<char*>(mapping.data()), size);
      EXPECT_TRUE(SameBytes(Get("a"), bytes));
    }
  }
}

TEST_F(SharingTest, AMappingShowsNoOtherBytes) {
  Put("neighbour", std::string(100, 'n'));
  Put("a", std::string(100, 'a'));
  const Mapping mapping = client.Map("a").value();
  EXPECT_TRUE(SameBytes({Bytes(mapping).data() + 100, 4096 - 100},
                        std::string(4096 - 100, '\0')));
}

TEST_F(SharingTest, AGrownBufferMapsAsOneRange) {
  Put("a", RandomBytes(2 * kMiB));
  ASSERT_OK(client.Resize("a", 7 * kMiB));
  const std::string bytes = RandomBytes(7 * kMiB);
  ASSERT_OK(client.Write("a", 0, bytes));
  const Mapping mapping = client.Map("a").value();
  EXPECT_TRUE(SameBytes(Bytes(mapping), bytes));
  const char* const start = Bytes(mapping).data();
  EXPECT_EQ(client.FindMapped(start + 5, 7 * kMiB - 5).value().offset, 5U);
  EXPECT_FALSE(client.FindMapped(start + 5, 7 * kMiB - 4));
}

TEST_F(SharingTest, AMappingOutlivesItsBufferAndStaysCounted) {
  const auto allocated = [&] {
    return client.GetTopology().value().devices[1].allocated_bytes;
  };
  const uint64_t before = allocated();
  const std::string bytes = RandomBytes(4 * kMiB);
  Put("a", bytes, "sim1");
  std::optional<Mapping> mapping = client.Map("a").value();
  Put("a", "replaced", "sim0");
  ASSERT_OK(client.Free("a"));
  EXPECT_TRUE(SameBytes(Bytes(*mapping), bytes));
  EXPECT_TRUE(SameBytes(Get(mapping->buffer()), bytes));
  EXPECT_EQ(allocated(), before + 4 * kMiB);
  mapping.reset();
  EXPECT_TRUE(Eventually([&] { return allocated() == before; }));
}

TEST_F(SharingTest, NothingMovesUnderAMapping) {
  Put("a", "old");
  Put("b", "new");
  {
    const Mapping mapping = Connect().Map("a").value();
    EXPECT_THAT(client.Fill("a", 0), Fails(Reason::kBufferMapped, "read-only"));
    EXPECT_THAT(client.Write("a", 0, std::string_view("x")),
                Fails(Reason::kBufferMapped, "read-only"));
    EXPECT_THAT(client.Copy({.source = "b", .destination = "a"}),
                Fails(Reason::kBufferMapped, "read-only"));
    EXPECT_THAT(client.Resize("a", 9), Fails(Reason::kBufferMapped, "size"));
    EXPECT_EQ(Bytes(mapping), "old");
    EXPECT_DEATH(*static_cast<volatile char*>(mapping.data()) = 0, "");
  }
  EXPECT_OK(client.Copy({.source = "b", .destination = "a"}));
}

TEST_F(SharingTest, AWriteFromTheBuffersOwnMappingIsAMemmove) {
  std::string bytes = RandomBytes(32 * kMiB);
  Put("a", bytes);
  const Mapping mapping = client.Map("a", MapAccess::kReadWrite).value();
  ASSERT_OK(
      client.Write("a", 1000, Bytes(mapping).substr(0, bytes.size() - 1000)));
  std::memmove(&bytes[1000], bytes.data(), bytes.size() - 1000);
  EXPECT_TRUE(SameBytes(Bytes(mapping), bytes));
}

TEST_F(SharingTest, AScopedBufferGoesUnlessPublished) {
  BufferRef dropped;
  {
    const ScopedBuffer kept = client.AllocateScoped(10).value();
    const ScopedBuffer other = client.AllocateScoped(10).value();
    dropped = other.ref();
    ASSERT_OK(client.Publish(kept.ref(), "kept"));
  }
  EXPECT_TRUE(Eventually([&] { return !client.GetBuffer(dropped).ok(); }));
  EXPECT_OK(client.GetBuffer("kept"));
}

TEST_F(SharingTest, WhatCannotBeSharedSaysWhy) {
  Put("a", "bytes");
  const Client plain =
      Client::Connect({.endpoint = path, .shared_memory = false}).value();
  EXPECT_THAT(plain.Map("a"),
              Fails(Reason::kCannotShare, "switched shared memory off"));
  EXPECT_THAT(client.Map("b"), Fails(Reason::kBufferNotFound, "\"b\""));
  EXPECT_THAT(client.Lend(&plain, 1, nullptr),
              Fails(Reason::kCannotShare, "pool()"));
}

}  // namespace
}  // namespace peercopy::test
