#include "lib/ops/meter.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace peercopy {
namespace {

// Gives `counts` every key that has a name. They are numbered from 1.
template <typename Key, typename Count>
void StartAtZero(std::map<Key, Count>& counts, std::string_view (*name)(Key)) {
  for (int key = 1;; ++key) {
    const std::string_view text = name(static_cast<Key>(key));
    if (text.empty() || text == "unknown") return;
    counts.try_emplace(static_cast<Key>(key));
  }
}

}  // namespace

Meter::Meter() {
  StartAtZero(routes_, RouteName);
  StartAtZero(fallbacks_, FallbackName);
  StartAtZero(errors_, ReasonName);
}

void Meter::AddBytes(const RouteChoice& choice, uint64_t bytes) {
  routes_[choice.route].bytes += bytes;
  if (choice.devices.first != choice.devices.second) {
    link_bytes_[choice.devices] += bytes;
  }
}

void Meter::AddCopies(const RouteChoice& choice, uint64_t count,
                      double seconds) {
  Traffic& traffic = routes_[choice.route];
  traffic.copies += count;
  traffic.seconds += seconds * count;
  traffic.within[std::ranges::lower_bound(kSecondsBounds, seconds) -
                 kSecondsBounds.begin()] += count;
  if (choice.fallback != Fallback::kNone) fallbacks_[choice.fallback] += count;
}

uint64_t Meter::BytesBetween(int source, int destination) const {
  const auto found = link_bytes_.find({source, destination});
  return found == link_bytes_.end() ? 0 : found->second;
}

}  // namespace peercopy
