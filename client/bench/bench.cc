#include "client/bench/bench.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/bench/measure.h"
#include "lib/base/host_limits.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/unique_fd.h"
#include "lib/base/units.h"

namespace peercopy::bench {
namespace {

// What one case works with. Its lease frees whatever it allocates.
class Trial {
 public:
  Trial(Setup setup, Lease lease, uint64_t size)
      : setup_(std::move(setup)), lease_(std::move(lease)), bytes_(size) {}

  absl::StatusOr<double> Copy(Location from, Location to, RouteDemand route) {
    CopySpec spec{.route = route};
    ASSIGN_OR_RETURN(spec.source,
                     client().Put(Place(setup_.from, from), bytes_.span()));
    ASSIGN_OR_RETURN(spec.destination,
                     client().Allocate(Place(setup_.to, to), size()));
    CopyResult last;
    ASSIGN_OR_RETURN(const double seconds, Time([&]() -> absl::Status {
                       ASSIGN_OR_RETURN(last, client().Copy(spec));
                       return absl::OkStatus();
                     }));
    detail_ = absl::StrCat("route ", RouteName(last.route));
    RETURN_IF_ERROR(Verify(spec.destination));
    return seconds;
  }

  absl::StatusOr<double> Write() {
    ASSIGN_OR_RETURN(const BufferInfo buffer,
                     client().Allocate(Place(setup_.to), size()));
    ASSIGN_OR_RETURN(const double seconds, Time([&] {
                       return client().Write(buffer, 0, bytes_.span());
                     }));
    RETURN_IF_ERROR(Verify(buffer));
    return seconds;
  }

  absl::StatusOr<double> Read() {
    ASSIGN_OR_RETURN(const BufferInfo buffer,
                     client().Put(Place(setup_.from), bytes_.span()));
    std::ranges::fill(bytes_.span(), 0);
    ASSIGN_OR_RETURN(const double seconds, Time([&] {
                       return client().Read(buffer, 0, bytes_.span());
                     }));
    RETURN_IF_ERROR(CheckHash(bytes_.Hash()));
    return seconds;
  }

  absl::StatusOr<double> PutFile() {
    // A memfd is a file that is always in the page cache.
    const UniqueFd file(memfd_create("bench", MFD_CLOEXEC));
    for (absl::Span<char> rest = bytes_.span(); !rest.empty();) {
      const ssize_t written = write(file.get(), rest.data(), rest.size());
      if (written < 0) {
        return absl::ErrnoToStatus(errno, "cannot write the test file");
      }
      rest.remove_prefix(written);
    }
    BufferInfo buffer;
    ASSIGN_OR_RETURN(
        const double seconds, Time([&]() -> absl::Status {
          if (buffer.id != 0) RETURN_IF_ERROR(client().Free(buffer));
          lseek(file.get(), 0, SEEK_SET);
          ASSIGN_OR_RETURN(
              buffer, client().PutDescriptor(Place(setup_.to), file.get()));
          return absl::OkStatus();
        }));
    RETURN_IF_ERROR(Verify(buffer));
    return seconds;
  }

  const std::string& detail() const { return detail_; }

 private:
  const Client& client() const { return setup_.client; }
  uint64_t size() const { return bytes_.span().size(); }
  NewBuffer Place(const std::string& kernel,
                  Location location = Location::kDevice) const {
    return {.lease_id = lease_.id(), .kernel = kernel, .location = location};
  }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> run) const {
    return MedianSeconds([&] {
      return setup_.stop.stop_requested() ? absl::CancelledError("cancelled")
                                          : run();
    });
  }

  absl::Status Verify(const BufferRef& buffer) const {
    ASSIGN_OR_RETURN(const ChecksumResult sum, client().Checksum(buffer));
    return CheckHash(sum.xxh3);
  }
  absl::Status CheckHash(uint64_t hash) const {
    return hash == hash_ ? absl::OkStatus()
                         : absl::DataLossError("the bytes arrived wrong");
  }

  const Setup setup_;
  const Lease lease_;
  RandomBytes bytes_;
  const uint64_t hash_ = bytes_.Hash();
  std::string detail_;
};

}  // namespace

struct Kind {
  std::string_view name;
  // 0 if the case's name must give one.
  uint64_t default_size;
  std::string_view help;
  absl::StatusOr<double> (*measure)(Trial&);
};

namespace {

using enum Location;

// A name comes before any that is its prefix.
constexpr Kind kKinds[] = {
    {"staged", 0, "between two kernels, through pinned host memory",
     [](Trial& trial) {
       return trial.Copy(kDevice, kDevice, RouteDemand::kStaged);
     }},
    {"direct", 0, "between two kernels, by the local or peer route",
     [](Trial& trial) {
       return trial.Copy(kDevice, kDevice, RouteDemand::kDirect);
     }},
    {"upload", 0, "from a pinned host buffer to a device buffer",
     [](Trial& trial) {
       return trial.Copy(kHost, kDevice, RouteDemand::kAuto);
     }},
    {"download", 0, "from a device buffer to a pinned host buffer",
     [](Trial& trial) {
       return trial.Copy(kDevice, kHost, RouteDemand::kAuto);
     }},
    {"grpc-write", kGiB, "from the client's memory to a device buffer",
     [](Trial& trial) { return trial.Write(); }},
    {"grpc-read", kGiB, "from a device buffer to the client's memory",
     [](Trial& trial) { return trial.Read(); }},
    {"grpc", 0, "one unary Copy call between two kernels",
     [](Trial& trial) {
       return trial.Copy(kDevice, kDevice, RouteDemand::kAuto);
     }},
    {"file-to-gpu", 4 * kGiB, "put of a cached file, allocation included",
     [](Trial& trial) { return trial.PutFile(); }},
};

}  // namespace

absl::StatusOr<Case> Case::Parse(std::string_view name) {
  for (const Kind& kind : kKinds) {
    std::string_view rest = name;
    if (!absl::ConsumePrefix(&rest, kind.name)) continue;
    uint64_t size = rest.empty() ? kind.default_size : 0;
    if (absl::ConsumePrefix(&rest, "-")) size = ParseSize(rest).value_or(0);
    if (size > 0) return Case{std::string(name), &kind, size};
  }
  return Error(Reason::kInvalidRequest, "%s is not a case; these are:\n%s",
               Quote(name), Help());
}

absl::StatusOr<Result> Case::Run(const Setup& setup) const {
  if (size > HostMemoryLimit() / 3) {
    return Error(Reason::kOutOfHostMemory,
                 "its %s of test bytes are over a third of this host's memory",
                 FormatSize(size));
  }
  ASSIGN_OR_RETURN(const TopologyInfo topology, setup.client.GetTopology());
  Setup placed = setup;
  if (placed.from.empty()) placed.from = topology.devices.front().kernel;
  if (placed.to.empty()) placed.to = topology.devices.back().kernel;
  ASSIGN_OR_RETURN(Lease lease, setup.client.OpenLease());
  Trial trial(std::move(placed), std::move(lease), size);
  ASSIGN_OR_RETURN(const double seconds, kind->measure(trial));
  // A small copy is all latency.
  if (size <= kMiB) return Result{name, seconds * 1e6, "us", trial.detail()};
  return Result{name, size / seconds / 1e9, "GB/s", trial.detail()};
}

std::vector<std::string> DefaultCases() {
  return {"staged-1GiB", "staged-16MiB", "direct-1GiB",
          "grpc-4KiB",   "grpc-write",   "grpc-read"};
}

std::string Help() {
  std::string help;
  for (const Kind& kind : kKinds) {
    absl::StrAppendFormat(
        &help, "%s  %-20s %s", help.empty() ? "" : "\n",
        absl::StrCat(kind.name, kind.default_size ? "[-SIZE]" : "-SIZE"),
        kind.help);
  }
  return help;
}

}  // namespace peercopy::bench
