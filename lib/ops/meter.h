#ifndef PEERCOPY_LIB_OPS_METER_H_
#define PEERCOPY_LIB_OPS_METER_H_

#include <array>
#include <cstdint>
#include <map>
#include <utility>

#include "lib/transfer/router.h"
#include "peercopy/errors.h"
#include "peercopy/types.h"

namespace peercopy {

// Counts one tenant's finished copies. It is plain data under the engine's
// lock, which a verb's commit holds anyway.
class Meter {
 public:
  static constexpr std::array kSecondsBounds = {
      1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0};

  struct Traffic {
    uint64_t bytes = 0;
    uint64_t copies = 0;
    double seconds = 0;
    // Copies by the first bound that they kept to. The last is for the rest.
    std::array<uint64_t, kSecondsBounds.size() + 1> within{};
  };

  // Every count starts at 0, so that a rate sees its first rise.
  Meter();

  void AddCopy(const RouteChoice& choice, uint64_t bytes, double seconds) {
    AddBytes(choice, bytes);
    AddCopies(choice, 1, seconds);
  }
  // The two halves of that, for a batch. Each of the copies took `seconds`.
  void AddBytes(const RouteChoice& choice, uint64_t bytes);
  void AddCopies(const RouteChoice& choice, uint64_t count, double seconds);

  void AddError(Reason reason) {
    if (reason != Reason::kNone) ++errors_[reason];
  }

  const std::map<Reason, uint64_t>& errors() const { return errors_; }
  const std::map<Route, Traffic>& routes() const { return routes_; }
  const std::map<Fallback, uint64_t>& fallbacks() const { return fallbacks_; }
  // From one device to another, by any route.
  uint64_t BytesBetween(int source, int destination) const;

 private:
  std::map<Route, Traffic> routes_;
  std::map<Fallback, uint64_t> fallbacks_;
  std::map<Reason, uint64_t> errors_;
  std::map<std::pair<int, int>, uint64_t> link_bytes_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_METER_H_
