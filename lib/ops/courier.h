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
  std::variant<CopySpec, BatchSpec> what;
};

// It reads and writes the local ends with operations of its own, each ordered
// by itself. Claims that were held while a peer is waited for would deadlock
// two daemons that copy to each other.
class Courier {
 public:
  virtual ~Courier() = default;

  // Called under the engine's lock.
  virtual absl::Status CheckPeer(std::string_view peer) const = 0;
  // Returns at once. The first two arguments last until `done` is called.
  virtual void Dispatch(const Shipment& shipment, Progress& progress,
                        Done<CopyResult> done) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_COURIER_H_
