#include <filesystem>
#include <fstream>

#include "lib/base/byte_range.h"
#include "lib/base/endpoint.h"
#include "lib/base/host_limits.h"
#include "lib/base/names.h"
#include "lib/base/shared_memory.h"
#include "lib/base/units.h"
#include "lib/device/selection.h"
#include "tests/sim/matchers.h"

namespace peercopy::test {
namespace {

using testing::ElementsAre;
constexpr uint64_t kMax = ByteRange::kMax;

TEST(ParseSize, ReadsWhatPeopleType) {
  const std::pair<const char*, uint64_t> cases[] = {
      {"0", 0},
      {"4096", 4096},
      {"010", 10},
      {"0x1000", 4096},
      {"1_000", 1000},
      {"12 bytes", 12},
      {"64M", 64 * kMiB},
      {"64Mi", 64 * kMiB},
      {"4k", 4096},
      {"4kB", 4000},
      {"1.5GiB", 1536 * kMiB},
      {"2 gb", 2'000'000'000},
      {" 2\u00a0GiB\r\n", 2 * kGiB},
      {".5K", 512},
      {"1.0", 1},
      {"0.1GiB", 107'374'182},
      {"1.1 TB", 1'100'000'000'000},
      {"18446744073709551615", kMax}};
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(ParseSize(text).value_or(7), bytes) << text;
  }
}

TEST(ParseSize, NamesTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "write a number"},
      {"GiB", "write a number"},
      {"1e9", "write a number"},
      {"1 2", "write a number"},
      {"3 cats", "write a number"},
      {"1.2.3", "write a number"},
      {"-1", "negative"},
      {"1,024", "comma"},
      {"1.5", "whole"},
      {"0xfg", "hexadecimal"},
      {"18446744073709551616", "64 bits"},
      {"16384PiB", "64 bits"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(ParseSize(text), Fails(Reason::kInvalidRequest, cause)) << text;
  }
}

TEST(FormatSize, PicksAUnit) {
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(1536 * kMiB), "1.5 GiB");
  EXPECT_EQ(FormatSize(kMax), "16 EiB");
}

TEST(CheckRange, DecidesTheEdgesWithoutWrapping) {
  EXPECT_EQ(*CheckRange({0, 10}, 10), (ByteRange{0, 10}));
  EXPECT_EQ(*CheckRange({4}, 10), (ByteRange{4, 10}));
  EXPECT_EQ(*CheckRange({10, 0}, 10), (ByteRange{10, 10}));
  constexpr uint64_t kHalf = uint64_t{1} << 63;
  for (const Range& range : {Range{0, 11}, Range{10, 1}, Range{11, 0},
                             Range{11}, Range{kHalf, kHalf}, Range{1, kMax},
                             Range{kMax, 1}, Range{kMax, kMax}}) {
    EXPECT_THAT(CheckRange(range, 10),
                Fails(Reason::kOutOfRange, "at 10 bytes"));
  }
  EXPECT_EQ(ByteRange::Covering({5, kMax}), (ByteRange{5, kMax}));
}

TEST(Names, AreAnyPrintableText) {
  for (const char* name :
       {"a", "layer.0/weight", "with space", "重み", "%s", "-x", "a@b"}) {
    EXPECT_OK(CheckName(name));
  }
  for (const std::string name :
       {"", "a\n", "\x1b[2J", "\u009b", "\xff", "a:b", "@1"}) {
    EXPECT_THAT(CheckName(name),
                Fails(Reason::kInvalidName, "not a valid name"));
  }
  EXPECT_OK(CheckName(std::string(255, 'a')));
  EXPECT_THAT(CheckName(std::string(256, 'a')),
              Fails(Reason::kInvalidName, "256 bytes"));
  EXPECT_EQ(Quote("\x1b\xff"), R"("\x1b\xff")");
}

TEST(SocketPath, TakesTheUsualSpellings) {
  for (const char* endpoint : {"unix:/a/b", "unix:///a/b", "/a/b"}) {
    EXPECT_EQ(*SocketPath(endpoint), "/a/b");
  }
  EXPECT_THAT(SocketPath("localhost:50051"),
              Fails(Reason::kInvalidRequest, "unix:PATH"));
  EXPECT_THAT(SocketPath("/" + std::string(107, 'a')),
              Fails(Reason::kInvalidRequest, "limit is 101"));
}

TEST(SelectDevices, TakesNumbersAndUuids) {
  const std::vector<std::string> uuids = {"GPU-aaaaaaaa-1", "GPU-bbbbbbbb-2"};
  EXPECT_THAT(*SelectDevices({"1", "MIG-AAAAAAAA-1"}, uuids),
              ElementsAre(1, 0));
  EXPECT_THAT(*SelectDevices({"bbbbbbbb-2"}, uuids), ElementsAre(1));
  EXPECT_THAT(SelectDevices({"2"}, uuids),
              Fails(Reason::kDeviceNotFound, "below 2"));
  EXPECT_THAT(SelectDevices({"0", "0"}, uuids),
              Fails(Reason::kInvalidRequest, "twice"));
}

TEST(HostMemoryLimit, IsTheTightestCgroup) {
  const std::filesystem::path root = testing::TempDir() + "/cgroups";
  const auto write = [&](const char* path, const char* text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/self/cgroup", "0::/pod/box\n");
  write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  write("sys/fs/cgroup/pod/memory.max", "5000\n");
  EXPECT_EQ(HostMemoryLimit(root), 5000U);
  // In a container, version 1 names a group that is mounted as the root.
  write("proc/self/cgroup", "3:cpu:/x\n2:memory:/docker/abc\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(HostMemoryLimit(root), 7000U);
}

TEST(SharedMemory, CannotBeTruncatedAndSurvivesAnImpossibleNode) {
  const absl::StatusOr<SharedMemory> memory =
      SharedMemory::Create(kMiB, /*numa_node=*/999);
  ASSERT_OK(memory);
  EXPECT_NE(ftruncate(memory->fd(), 0), 0);
  EXPECT_TRUE(SameBytes({memory->data(), kMiB}, std::string(kMiB, '\0')));
}

}  // namespace
}  // namespace peercopy::test
