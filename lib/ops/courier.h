#ifndef PEERCOPY_LIB_OPS_COURIER_H_
#define PEERCOPY_LIB_OPS_COURIER_H_

// How the engine has bytes carried to and from another daemon, whatever the
// transport.

#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "lib/ops/verb.h"
#include "peercopy/batch.h"

namespace peercopy {

// A copy or a batch, with the peer taken off the names that had it.
struct Shipment {
  std::string peer;
  bool outbound = false;
  // Without its counter.
  std::variant<CopySpec, BatchSpec> what;
  std::string counter;
  bool counter_is_peers = false;
  // The first of each, as the caller wrote it.
  std::string source_label;
  std::string destination_label;
};

// It reads and writes the local ends, and raises the counter, with operations
// of its own, each ordered by itself. Any claim that was held while a peer is
// waited for could deadlock.
class Courier {
 public:
  virtual ~Courier() = default;

  // These two are called under the engine's lock.
  virtual absl::Status CheckPeer(std::string_view peer) const = 0;
  // Some shipment's `progress.cancelled` has been set.
  virtual void NoteCancellation() = 0;
  // Returns at once. The first two arguments last until `done` is called.
  virtual void Dispatch(const Shipment& shipment, Progress& progress,
                        Done<CopyResult> done) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_COURIER_H_
