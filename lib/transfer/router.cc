#include "lib/transfer/router.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

std::pair<int, int> DevicesOf(const Region& source, const Region& destination) {
  return {source.lanes->device, destination.lanes->device};
}

Fallback FallbackFor(LinkState state) {
  if (state == LinkState::kDisabled) return Fallback::kLinkDisabled;
  return state == LinkState::kFailed ? Fallback::kLinkFailed
                                     : Fallback::kLinkUnavailable;
}

}  // namespace

std::string_view FallbackName(Fallback fallback) {
  switch (fallback) {
    case Fallback::kNone:
      return "none";
    case Fallback::kLinkUnavailable:
      return "link_unavailable";
    case Fallback::kLinkDisabled:
      return "link_disabled";
    case Fallback::kLinkFailed:
      return "link_failed";
    case Fallback::kAccessRefused:
      return "access_refused";
    case Fallback::kDeviceBusy:
      return "device_busy";
  }
  return "unknown";
}

absl::StatusOr<RouteChoice> Router::Choose(const Region& source,
                                           const Region& destination,
                                           RouteDemand demand,
                                           std::optional<uint64_t> size) const {
  if (source.location == Location::kHost ||
      destination.location == Location::kHost) {
    if (demand == RouteDemand::kAuto) {
      return RouteChoice{Route::kHost, "an end is in host memory"};
    }
    return Error(Reason::kRouteUnavailable,
                 "a direct or staged route needs two device buffers, and the "
                 "%s is in host memory",
                 source.location == Location::kHost ? "source" : "destination");
  }
  if (demand == RouteDemand::kStaged) {
    return RouteChoice{Route::kStaged, "the caller asked for it",
                       Fallback::kNone, DevicesOf(source, destination)};
  }
  if (source.lanes->device == destination.lanes->device) {
    return WithinDevice(source, demand, size);
  }
  const Link& between = link(source.lanes->device, destination.lanes->device);
  if (between.state != LinkState::kVerified) {
    return Stage(source, destination, demand, FallbackFor(between.state),
                 between.reason);
  }
  return RouteChoice{Route::kPeer, between.reason, Fallback::kNone,
                     DevicesOf(source, destination)};
}

RouteChoice Router::WithinDevice(const Region& source, RouteDemand demand,
                                 std::optional<uint64_t> size) const {
  // Between what staging reaches on PCIe 4 and on PCIe 5.
  constexpr uint64_t kStagedBytesPerNanosecond = 25;
  const Duration wait = contention_[source.lanes->device].wait();
  if (demand == RouteDemand::kAuto && size &&
      Duration(*size / kStagedBytesPerNanosecond) < wait) {
    return {Route::kStaged,
            absl::StrCat("another process is computing on ",
                         DeviceOf(source).traits().info.kernel,
                         ", and staging does not wait for it"),
            Fallback::kDeviceBusy};
  }
  return {Route::kLocal, "on one device"};
}

bool Router::NeedsGrant(const RouteChoice& choice, const Region& source,
                        const Region& destination) const {
  return choice.route == Route::kPeer &&
         !std::ranges::all_of(destination.storage, [&](const BlockPtr& block) {
           return block->HasAccess(DeviceOf(source));
         });
}

absl::Status Router::Grant(RouteChoice& choice, const Region& source,
                           const Region& destination,
                           RouteDemand demand) const {
  if (!NeedsGrant(choice, source, destination)) return absl::OkStatus();
  for (const BlockPtr& block : destination.storage) {
    const absl::Status granted = block->GrantAccess(DeviceOf(source));
    if (granted.ok()) continue;
    ASSIGN_OR_RETURN(
        choice,
        Stage(source, destination, demand, Fallback::kAccessRefused,
              Annotate(granted, "the destination refused access").message()));
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<RouteChoice> Router::Stage(const Region& source,
                                          const Region& destination,
                                          RouteDemand demand, Fallback fallback,
                                          std::string_view cause) const {
  std::string reason =
      absl::StrFormat("no direct route from %s to %s: %s",
                      DeviceOf(source).traits().info.kernel,
                      DeviceOf(destination).traits().info.kernel, cause);
  if (demand == RouteDemand::kDirect) {
    return MakeError(Reason::kRouteUnavailable, reason);
  }
  return RouteChoice{Route::kStaged, std::move(reason), fallback,
                     DevicesOf(source, destination)};
}

}  // namespace peercopy
