// Sizes and offsets around 2^31 and 2^32, with bytes that never repeat.

#include <atomic>
#include <cstring>

#include "lib/base/host_limits.h"
#include "tests/sim/every_backend.h"

namespace peercopy::test {
namespace {

constexpr uint64_t kSize = 4 * kGiB + 64 * kKiB;

uint64_t WordAt(uint64_t offset, uint64_t salt) {
  return (offset + salt) * 0x9e3779b97f4a7c15;
}

class Large : public OnBackend {
 protected:
  // Chunks of these transfers start at multiples of eight.
  void WritePattern(const BufferInfo& buffer, uint64_t salt) {
    ASSERT_OK(rig->Run<uint64_t>(
        verbs::Write, buffer, 0, kSize,
        Producer{[salt](uint64_t offset, absl::Span<char> into) {
          for (uint64_t at = 0; at < into.size(); at += 8) {
            const uint64_t word = WordAt(offset + at, salt);
            std::memcpy(&into[at], &word, 8);
          }
        }}));
  }

  uint64_t CountWrongWords(const BufferInfo& buffer, uint64_t salt) {
    std::atomic<uint64_t> right = 0;
    const auto check = [&](uint64_t offset, absl::Span<const char> bytes) {
      uint64_t count = 0;
      for (uint64_t at = 0; at < bytes.size(); at += 8) {
        const uint64_t word = WordAt(offset + at, salt);
        count += std::memcmp(&bytes[at], &word, 8) == 0;
      }
      right += count;
    };
    EXPECT_OK(rig->Run<uint64_t>(verbs::Read,
                                 verbs::ReadSpec{buffer, 0, {}, [&](uint64_t) {
                                                   return Consumer{check};
                                                 }}));
    return kSize / 8 - right;
  }
};

TEST_P(Large, EveryRouteIsExact) {
  if (HostMemoryLimit() < 3 * kSize) GTEST_SKIP() << "needs 12 GiB of memory";
  const BufferInfo source =
      rig->Allocate({"source", 0, rig->kernel(0)}, kSize).value();
  uint64_t salt = 0;
  for (const auto& [place, demands] :
       {std::pair(NewBuffer{"copy", 0, rig->kernel(0)},
                  std::vector{RouteDemand::kDirect}),
        std::pair(NewBuffer{"copy", 0, rig->kernel(1)},
                  std::vector{RouteDemand::kAuto, RouteDemand::kStaged}),
        std::pair(NewBuffer{"copy", 0, "", Location::kHost},
                  std::vector{RouteDemand::kAuto})}) {
    const BufferInfo copy = rig->Allocate(place, kSize).value();
    for (const RouteDemand demand : demands) {
      WritePattern(source, ++salt);
      EXPECT_EQ(
          rig->Copy({.source = source, .destination = copy, .route = demand})
              .value()
              .bytes,
          kSize);
      EXPECT_EQ(CountWrongWords(copy, salt), 0U);
      for (const uint64_t edge : {2 * kGiB, 4 * kGiB}) {
        ASSERT_OK(rig->Copy(
            {copy, edge - 3, 7, source, 6 * kGiB - edge - 1, {}, demand}));
        EXPECT_EQ(rig->Get(source, {6 * kGiB - edge - 1, 7}),
                  rig->Get(copy, {edge - 3, 7}));
      }
    }
    ASSERT_OK(rig->Free(copy));
  }
}

INSTANTIATE_TEST_SUITE_P(, Large,
                         testing::Values(Plain("Host", Backend::kHost),
                                         AsFourDevices("GpuAsFour",
                                                       Backend::kCuda)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace peercopy::test
