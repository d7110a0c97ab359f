#include "client/bench/bench.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "client/bench/cases.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::bench {

enum class Unit { kBySize, kMicroseconds, kGigabytes, kCopies };

struct Kind {
  std::string_view name;
  // 0 if the case's name must give one.
  uint64_t default_size;
  std::string_view help;
  absl::StatusOr<double> (*measure)(Trial&);
  Unit unit = Unit::kBySize;
};

namespace {

using enum Location;

constexpr Kind kKinds[] = {
    {"staged", 0, "between two kernels, through pinned host memory",
     [](Trial& trial) {
       return TimeCopy(trial, kDevice, kDevice, RouteDemand::kStaged);
     }},
    {"direct", 0, "between two kernels, by the local or peer route",
     [](Trial& trial) {
       return TimeCopy(trial, kDevice, kDevice, RouteDemand::kDirect);
     }},
    {"upload", 0, "from a pinned host buffer to a device buffer",
     [](Trial& trial) { return TimeCopy(trial, kHost, kDevice); }},
    {"download", 0, "from a device buffer to a pinned host buffer",
     [](Trial& trial) { return TimeCopy(trial, kDevice, kHost); }},
    {"ring", 0, "one copy by the ring, after the caller's idle CUDA stream",
     TimeOrderedCopy},
    {"ring-rate", 4 * kKiB, "many separate copies in flight, after no stream",
     TimeRingRate, Unit::kCopies},
    {"scatter-d2d", 4 * kKiB,
     "a batch of segments of that size, between two kernels",
     [](Trial& trial) { return TimeScatter(trial, kDevice, kDevice); },
     Unit::kGigabytes},
    {"scatter-staged", 4 * kKiB, "the same, staged",
     [](Trial& trial) {
       return TimeScatter(trial, kDevice, kDevice, RouteDemand::kStaged);
     },
     Unit::kGigabytes},
    {"scatter-h2d", 4 * kKiB, "the same, from a pinned host buffer",
     [](Trial& trial) { return TimeScatter(trial, kHost, kDevice); },
     Unit::kGigabytes},
    {"scatter-d2h", 4 * kKiB, "the same, to a pinned host buffer",
     [](Trial& trial) { return TimeScatter(trial, kDevice, kHost); },
     Unit::kGigabytes},
    {"busy", 0, "within one GPU, while this process computes on it",
     TimeOnBusyGpu},
    {"behind-bulk", 64 * kKiB,
     "a small upload during another client's large ones", TimeBehindBulk,
     Unit::kMicroseconds},
    {"clients", 0, "uploads by several clients at once, in all", TimeClients,
     Unit::kGigabytes},
    {"write", kGiB, "from the client's memory to a device buffer", TimeWrite},
    {"read", kGiB, "from a device buffer to the client's memory", TimeRead},
    {"grpc", 0, "one unary Copy call between two kernels",
     [](Trial& trial) { return TimeCopy(trial, kDevice, kDevice); }},
    {"grpc-write", kGiB, "write, through gRPC alone", TimeWrite},
    {"grpc-read", kGiB, "read, through gRPC alone", TimeRead},
    {"file-to-gpu", 4 * kGiB, "put of a cached file, allocation included",
     TimePutFile},
    {"map", 0, "the first mapping of a device buffer", TimeMap,
     Unit::kMicroseconds},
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

absl::StatusOr<Result> Case::Run(Setup setup) const {
  if (kind->name.starts_with("grpc")) {
    ClientOptions options = setup.client.options();
    options.shared_memory = false;
    ASSIGN_OR_RETURN(setup.client, Client::Connect(options));
  }
  ASSIGN_OR_RETURN(const TopologyInfo topology, setup.client.GetTopology());
  if (setup.from.empty()) setup.from = topology.devices.front().kernel;
  if (setup.to.empty()) setup.to = topology.devices.back().kernel;
  ASSIGN_OR_RETURN(Lease lease, setup.client.OpenLease());
  Trial trial(std::move(setup), std::move(lease), size);
  ASSIGN_OR_RETURN(const double seconds, kind->measure(trial));
  if (kind->unit == Unit::kCopies) {
    return Result{name, 1 / seconds, "copies/s", trial.detail};
  }
  // A small copy is all latency.
  if (kind->unit == Unit::kMicroseconds ||
      (kind->unit == Unit::kBySize && size <= kMiB)) {
    return Result{name, seconds * 1e6, "us", trial.detail};
  }
  return Result{name, size / seconds / 1e9, "GB/s", trial.detail};
}

std::vector<std::string> DefaultCases() {
  return {"staged-1GiB", "staged-16MiB", "direct-1GiB", "ring-4KiB",
          "ring-rate",   "scatter-d2d",  "scatter-h2d", "scatter-d2h",
          "grpc-4KiB",   "write",        "read",        "grpc-write",
          "grpc-read"};
}

std::string Help() {
  std::string help;
  for (const Kind& kind : kKinds) {
    absl::StrAppendFormat(
        &help, "%s  %-22s %s", help.empty() ? "" : "\n",
        absl::StrCat(kind.name, kind.default_size ? "[-SIZE]" : "-SIZE"),
        kind.help);
  }
  return help;
}

}  // namespace peercopy::bench
