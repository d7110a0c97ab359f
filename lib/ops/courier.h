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

// A copy or a batch. Its local ends are ids, which the operation has claimed,
// and its remote ends are names without their peer.
struct Shipment {
  Id operation = 0;
  std::string peer;
  bool outbound = false;
  std::variant<CopySpec, BatchSpec> what;
  // The first local end, and its set if it has one.
  BufferInfo local;
  std::shared_ptr<const TensorSet> set;
};

struct Delivery {
  // For an inbound copy, `new_buffer` is a leased one that the operation then
  // takes over.
  CopyResult result;
  // Keeps that buffer until then.
  std::shared_ptr<void> lease;
};

// It reads and writes the local ends with nested operations.
class Courier {
 public:
  virtual ~Courier() = default;

  // Called under the engine's lock.
  virtual absl::Status CheckPeer(std::string_view peer) const = 0;
  // Returns at once. The first two arguments last until `done` is called.
  virtual void Dispatch(const Shipment& shipment, Progress& progress,
                        Done<Delivery> done) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_COURIER_H_
