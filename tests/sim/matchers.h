#ifndef PEERCOPY_TESTS_SIM_MATCHERS_H_
#define PEERCOPY_TESTS_SIM_MATCHERS_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "lib/base/status.h"

namespace peercopy::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches an error with this reason whose message has `text` in it.
MATCHER_P2(Fails, reason, text,
           std::string(ReasonName(reason)) + " with \"" + text + "\"") {
  const absl::Status& status = StatusOf(arg);
  return !status.ok() && ReasonOf(status) == reason &&
         status.message().find(text) != std::string_view::npos;
}

// Unlike EXPECT_EQ, does not print megabytes.
inline testing::AssertionResult SameBytes(std::string_view actual,
                                          std::string_view expected) {
  if (actual == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << actual.size() << " bytes against " << expected.size()
         << ", first different at "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

}  // namespace peercopy::test

#define EXPECT_OK(result) \
  EXPECT_EQ(::peercopy::test::StatusOf(result), absl::OkStatus())
#define ASSERT_OK(result) \
  ASSERT_EQ(::peercopy::test::StatusOf(result), absl::OkStatus())

#endif  // PEERCOPY_TESTS_SIM_MATCHERS_H_
