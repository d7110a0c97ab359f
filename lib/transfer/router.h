#ifndef PEERCOPY_LIB_TRANSFER_ROUTER_H_
#define PEERCOPY_LIB_TRANSFER_ROUTER_H_

#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/transfer/contention.h"
#include "lib/transfer/link_tester.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

// Why a copy is staged although its caller did not ask for that.
enum class Fallback {
  kNone,
  kLinkUnavailable,
  kLinkDisabled,
  kLinkFailed,
  kAccessRefused,
  kDeviceBusy,
};
std::string_view FallbackName(Fallback fallback);

struct RouteChoice {
  Route route = Route::kHost;
  std::string reason;
  Fallback fallback = Fallback::kNone;
  // Those of the source and the destination, if the bytes go between two.
  std::pair<int, int> devices;
};

// Chooses routes, from the links' states and how busy each device is. Thread
// safe.
class Router {
 public:
  // `links` has a row for each source device.
  Router(const Platform& platform, std::vector<Link> links)
      : platform_(platform),
        links_(std::move(links)),
        contention_(platform.devices.size()) {}

  const Link& link(int source, int destination) const {
    return links_[source * platform_.devices.size() + destination];
  }
  Contention& contention(int device) { return contention_[device]; }

  // The route between two regions, or why the demand cannot be met. Only a
  // contiguous copy, whose `size` is given, can go round a busy device.
  absl::StatusOr<RouteChoice> Choose(const Region& source,
                                     const Region& destination,
                                     RouteDemand demand,
                                     std::optional<uint64_t> size) const;

  // A peer copy needs its source's device to have access to the destination.
  bool NeedsGrant(const RouteChoice& choice, const Region& source,
                  const Region& destination) const;
  // Grants that access, which is slow. If it is refused, changes `choice` to
  // the route to take instead.
  absl::Status Grant(RouteChoice& choice, const Region& source,
                     const Region& destination, RouteDemand demand) const;

 private:
  const Device& DeviceOf(const Region& region) const {
    return *platform_.devices[region.lanes->device];
  }
  RouteChoice WithinDevice(const Region& source, RouteDemand demand,
                           std::optional<uint64_t> size) const;
  absl::StatusOr<RouteChoice> Stage(const Region& source,
                                    const Region& destination,
                                    RouteDemand demand, Fallback fallback,
                                    std::string_view cause) const;

  const Platform& platform_;
  const std::vector<Link> links_;
  std::deque<Contention> contention_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_ROUTER_H_
