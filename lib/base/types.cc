#include "peercopy/types.h"

namespace peercopy {

std::string_view LocationName(Location location) {
  return location == Location::kHost ? "host" : "device";
}

std::string_view MirrorStateName(MirrorState state) {
  switch (state) {
    case MirrorState::kDeviceUnallocated:
      return "device-unallocated";
    case MirrorState::kHostNewer:
      return "host-newer";
    case MirrorState::kDeviceNewer:
      return "device-newer";
    case MirrorState::kInSync:
      return "in-sync";
  }
  return "unknown";
}

std::string_view RouteName(Route route) {
  switch (route) {
    case Route::kLocal:
      return "local";
    case Route::kPeer:
      return "peer";
    case Route::kStaged:
      return "staged";
    case Route::kRemote:
      return "remote";
    case Route::kHost:
      return "host";
  }
  return "unknown";
}

std::string_view LinkStateName(LinkState state) {
  switch (state) {
    case LinkState::kVerified:
      return "verified";
    case LinkState::kUnavailable:
      return "unavailable";
    case LinkState::kDisabled:
      return "disabled";
    case LinkState::kFailed:
      return "failed";
  }
  return "unknown";
}

}  // namespace peercopy
