#include "lib/base/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/status.h"
#include "utf8_validity.h"

namespace peercopy {
namespace {

bool IsPrintable(std::string_view text) {
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    // C2 80 to C2 9F are the C1 controls, which terminals obey too.
    if (byte < 0x20 || byte == 0x7f || (previous == 0xc2 && byte < 0xa0)) {
      return false;
    }
    previous = byte;
  }
  return utf8_range::IsStructurallyValid(text);
}

}  // namespace

absl::Status CheckName(std::string_view name) {
  const auto refuse = [name](std::string_view cause) {
    return Error(Reason::kInvalidName, "%s is not a valid name: %s",
                 Quote(name), cause);
  };
  if (name.empty()) return refuse("it is empty");
  if (name.size() > kMaxNameBytes) {
    return refuse(absl::StrFormat("it has %d bytes and the limit is %d",
                                  name.size(), kMaxNameBytes));
  }
  if (!IsPrintable(name)) {
    return refuse("it must be UTF-8 without control characters");
  }
  if (absl::StrContains(name, ':')) return refuse("':' is reserved");
  if (name.front() == '@') return refuse("a leading '@' marks an id");
  return absl::OkStatus();
}

absl::StatusOr<RemoteName> ParseRemoteName(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos || name.size() > kMaxNameBytes) {
    return Error(Reason::kInvalidName, "%s is not PEER:NAME in up to %d bytes",
                 Quote(name), kMaxNameBytes);
  }
  RemoteName parts{std::string(name.substr(0, colon)),
                   std::string(name.substr(colon + 1))};
  RETURN_IF_ERROR(CheckName(parts.peer));
  RETURN_IF_ERROR(CheckName(parts.name));
  return parts;
}

absl::Status CheckTenantName(std::string_view name) {
  const auto plain = [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains("-_.", letter);
  };
  if (!name.empty() && name.size() <= 63 && std::ranges::all_of(name, plain)) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidName,
               "%s is not a tenant's name, which has 1 to 63 letters, digits, "
               "'-', '_' and '.'",
               Quote(name));
}

absl::StatusOr<RouteDemand> ParseRouteDemand(std::string_view name) {
  if (name == "auto") return RouteDemand::kAuto;
  if (name == "direct") return RouteDemand::kDirect;
  if (name == "staged") return RouteDemand::kStaged;
  return Error(Reason::kInvalidRequest,
               "%s is not a route: write auto, direct or staged", Quote(name));
}

std::string BufferLabel(std::string_view name, uint64_t id) {
  return name.empty() ? absl::StrCat("buffer @", id)
                      : absl::StrCat("buffer ", Quote(name));
}

absl::Status ExplainReplacing(const absl::Status& status,
                              std::string_view name) {
  const Reason reason = ReasonOf(status);
  if (reason != Reason::kOutOfDeviceMemory &&
      reason != Reason::kOutOfHostMemory && reason != Reason::kQuotaExceeded) {
    return status;
  }
  return Error(reason,
               "%s; replacing %s needs room for both copies, so remove it "
               "first or write into it (--in-place)",
               status.message(), Quote(name));
}

std::string Quote(std::string_view text) {
  // gRPC drops a status whose message is more than a few KiB.
  const std::string_view shown = text.substr(0, kMaxNameBytes);
  return absl::StrCat(
      "\"", IsPrintable(shown) ? std::string(shown) : absl::CHexEscape(shown),
      shown.size() < text.size() ? "...\"" : "\"");
}

}  // namespace peercopy
