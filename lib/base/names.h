#ifndef PEERCOPY_LIB_BASE_NAMES_H_
#define PEERCOPY_LIB_BASE_NAMES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peercopy/types.h"

namespace peercopy {

inline constexpr size_t kMaxNameBytes = 255;

// Checks the name of a buffer or kernel. Any text will do that is safe to print
// and cannot be mistaken for an id ("@12") or a place ("cuda:0").
absl::Status CheckName(std::string_view name);

// A buffer of another daemon, as "PEER:NAME" stands for it.
struct RemoteName {
  std::string peer;
  std::string name;
};
inline bool IsRemote(std::string_view name) {
  return name.find(':') != std::string_view::npos;
}
inline bool IsRemote(const CopySpec& spec) {
  return IsRemote(spec.source.name) ||
         IsRemote(spec.new_buffer ? spec.new_buffer->name
                                  : spec.destination.name);
}
absl::StatusOr<RemoteName> ParseRemoteName(std::string_view name);

// Whoever comes in through the daemon's own socket.
inline constexpr std::string_view kOperator = "operator";

// A tenant's name goes into headers and keys, so it is plainer.
absl::Status CheckTenantName(std::string_view name);

// Reads "auto", "direct" or "staged".
absl::StatusOr<RouteDemand> ParseRouteDemand(std::string_view name);

// A user's text for a message: quoted, safe to print and of bounded length.
std::string Quote(std::string_view text);

// A buffer for a message: by its name, or else by its id.
std::string BufferLabel(std::string_view name, uint64_t id);

// If `status` is a lack of memory, adds why replacing `name` needs so much.
absl::Status ExplainReplacing(const absl::Status& status,
                              std::string_view name);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_NAMES_H_
