#include "client/bench/trial.h"

#include "lib/base/host_limits.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::bench {

absl::StatusOr<RandomBytes> Trial::MakeBytes(uint64_t size) const {
  if (size <= HostMemoryLimit() / 3) return RandomBytes(size);
  return Error(Reason::kOutOfHostMemory,
               "its %s of test bytes are over a third of this host's memory",
               FormatSize(size));
}

absl::StatusOr<BufferInfo> Trial::Put(const NewBuffer& place,
                                      const RandomBytes& bytes) const {
  ASSIGN_OR_RETURN(Stored stored, client().Put(place, bytes.span()));
  return std::move(stored.buffer);
}

absl::StatusOr<double> Trial::Time(
    absl::FunctionRef<absl::Status()> run,
    absl::FunctionRef<absl::Status()> prepare) const {
  return MedianSeconds(run, [&] {
    return setup_.stop.stop_requested() ? absl::CancelledError("cancelled")
                                        : prepare();
  });
}

absl::Status Trial::Verify(const BufferRef& buffer, uint64_t hash) const {
  ASSIGN_OR_RETURN(const ChecksumResult sum, client().Checksum(buffer));
  return Compare(sum.xxh3, hash);
}

absl::Status Trial::Compare(uint64_t hash, uint64_t expected) {
  return hash == expected ? absl::OkStatus()
                          : absl::DataLossError("the bytes arrived wrong");
}

}  // namespace peercopy::bench
