#ifndef PEERCOPY_TESTS_SIM_SIMULATION_H_
#define PEERCOPY_TESTS_SIM_SIMULATION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lib/base/units.h"
#include "lib/device/device.h"

namespace peercopy::test {

enum class SimLink { kWorks, kAbsent, kCorrupts, kHangs };

struct SimOptions {
  uint64_t seed = 1;
  int devices = 2;
  std::function<SimLink(int from, int to)> link = [](int, int) {
    return SimLink::kWorks;
  };
  // How many peers can be granted access to one device's memory.
  int max_peers = 8;
  // Work waits for up to this many polls of its stream before it starts.
  int max_delay = 4;
  // 0 keeps the back end's own figure.
  uint64_t memory_bytes = 0;
  uint64_t chunk_bytes = 0;
};

struct SimState;

// Presents a back end as any number of devices, each with its own context. It
// dirties new memory, delays work, and notes every access that the real thing
// would not allow. Thread safe, and must outlive its platform.
class Simulation {
 public:
  Simulation(Platform inner, SimOptions options);
  ~Simulation();

  // As for a new process, which has none of the faults that were injected.
  Platform MakePlatform();

  // While paused, no work starts.
  void Pause(bool paused);
  // Work within a device waits this many more polls, as for a time slice.
  void SetBusy(int polls);
  // From now on every stream fails, as after an illegal address.
  void InjectFatalError();
  // The chance that an allocation, and that a grant, is refused.
  void SetRefusalRates(double allocation, double grant);

  // Accesses without a grant or outside memory, and memory released in use.
  std::vector<std::string> violations() const;
  uint64_t allocated_bytes() const;
  uint64_t peer_copies() const;
  // Copies and gathers.
  uint64_t launches() const;
  uint64_t downloaded_bytes() const;
  // Whether a download and an upload were ever queued together.
  bool overlapped() const;

 private:
  std::unique_ptr<SimState> state_;
};

}  // namespace peercopy::test

#endif  // PEERCOPY_TESTS_SIM_SIMULATION_H_
