#ifndef PEERCOPY_CLIENT_BENCH_TRIAL_H_
#define PEERCOPY_CLIENT_BENCH_TRIAL_H_

#include <stop_token>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "client/bench/measure.h"
#include "peercopy/client.h"

namespace peercopy::bench {

struct Setup {
  Client client;
  // Kernels. Empty ones mean the daemon's first device and its last.
  std::string from;
  std::string to;
  std::stop_token stop;
  // For the case that has several.
  int clients = 8;
};

// What one case works with. Its lease frees whatever it allocates.
class Trial {
 public:
  Trial(Setup setup, Lease lease, uint64_t size)
      : setup_(std::move(setup)), lease_(std::move(lease)), size_(size) {}

  const Client& client() const { return setup_.client; }
  uint64_t size() const { return size_; }
  int clients() const { return setup_.clients; }

  // Places for new buffers.
  NewBuffer From(Location location = Location::kDevice) const {
    return {"", lease_.id(), setup_.from, location};
  }
  NewBuffer To(Location location = Location::kDevice) const {
    return {"", lease_.id(), setup_.to, location};
  }

  absl::StatusOr<RandomBytes> MakeBytes(uint64_t size) const;
  absl::StatusOr<BufferInfo> Put(const NewBuffer& place,
                                 const RandomBytes& bytes) const;

  // The median time of `run`. `prepare` comes before each, and is not timed.
  absl::StatusOr<double> Time(
      absl::FunctionRef<absl::Status()> run,
      absl::FunctionRef<absl::Status()> prepare = absl::OkStatus) const;

  absl::Status Verify(const BufferRef& buffer, uint64_t hash) const;
  static absl::Status Compare(uint64_t hash, uint64_t expected);

  // What the result should mention, such as the route.
  std::string detail;

 private:
  const Setup setup_;
  const Lease lease_;
  const uint64_t size_;
};

}  // namespace peercopy::bench

#endif  // PEERCOPY_CLIENT_BENCH_TRIAL_H_
