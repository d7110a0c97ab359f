#ifndef PEERCOPY_LIB_BASE_STATUS_H_
#define PEERCOPY_LIB_BASE_STATUS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "peercopy/errors.h"

namespace peercopy {

// An error with `reason` and the status code that belongs to it.
absl::Status MakeError(Reason reason, std::string_view message);

template <typename... Args>
absl::Status Error(Reason reason, const absl::FormatSpec<Args...>& format,
                   const Args&... args) {
  return MakeError(reason, absl::StrFormat(format, args...));
}

// Rebuilds an error from its parts on the wire.
absl::Status StatusFromParts(int code, std::string_view reason_name,
                             std::string_view message);

// The same code and reason with another message.
absl::Status Reword(const absl::Status& status, std::string_view message);

// Puts `context` before the message, keeping the code and the reason.
absl::Status Annotate(const absl::Status& status, std::string_view context);

}  // namespace peercopy

#define RETURN_IF_ERROR(expression)                                     \
  do {                                                                  \
    if (absl::Status macro_status = (expression); !macro_status.ok()) { \
      return macro_status;                                              \
    }                                                                   \
  } while (false)

#define ASSIGN_OR_RETURN(target, expression)                          \
  PEERCOPY_ASSIGN_OR_RETURN(PEERCOPY_JOIN(result_, __LINE__), target, \
                            expression)
#define PEERCOPY_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return std::move(result).status();        \
  target = *std::move(result)
#define PEERCOPY_JOIN(a, b) PEERCOPY_JOIN_EXPANDED(a, b)
#define PEERCOPY_JOIN_EXPANDED(a, b) a##b

#endif  // PEERCOPY_LIB_BASE_STATUS_H_
