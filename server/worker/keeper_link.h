#ifndef PEERCOPY_SERVER_WORKER_KEEPER_LINK_H_
#define PEERCOPY_SERVER_WORKER_KEEPER_LINK_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/mutex.h"
#include "server/keeper/protocol.h"

namespace peercopy {

// The keeper, as its worker reaches it. Losing the link ends the process,
// because nothing could be kept from then on.
class KeeperLink final : public Keeper {
 public:
  // Whether this process was started by a keeper.
  static bool Exists();

  void Erase(std::string_view key) override;
  absl::StatusOr<KeptMap> List(std::string_view prefix) override;
  void AnnounceReady();

  // Empty, or 0, if there is none.
  std::string Text(std::string_view key);
  uint64_t Number(std::string_view key);

 private:
  absl::Status Store(std::string_view key, std::string_view text,
                     int fd) override;
  absl::StatusOr<KeptMap> Ask(keeping::Kind kind, std::string_view key = {},
                              std::string_view text = {}, int fd = -1)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // One request is out at a time.
  Mutex mutex_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_KEEPER_LINK_H_
