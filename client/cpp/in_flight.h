#ifndef PEERCOPY_CLIENT_CPP_IN_FLIGHT_H_
#define PEERCOPY_CLIENT_CPP_IN_FLIGHT_H_

#include <cstdint>
#include <memory>

#include "client/cpp/connection.h"
#include "client/cpp/local_channel.h"

namespace peercopy {

// What a PendingCopy stands for.
class CopyInFlight {
 public:
  static std::shared_ptr<CopyInFlight> InRing(
      std::shared_ptr<LocalChannel> channel, TicketPtr ticket);
  static std::shared_ptr<CopyInFlight> OverGrpc(
      std::shared_ptr<Connection> connection, uint64_t operation,
      std::shared_ptr<void> keep_alive);

  virtual ~CopyInFlight() = default;
  virtual bool Done() = 0;
  virtual absl::StatusOr<CopyResult> Wait(const CallOptions& options) = 0;
  virtual absl::StatusOr<CopyResult> Cancel(const CallOptions& options) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_IN_FLIGHT_H_
