// The cases in which a copy has company.

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "client/bench/cases.h"
#include "client/bench/gpu_load.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::bench {
namespace {

// How fast `load` computes while `meanwhile` runs.
double LaunchRate(const GpuLoad& load, absl::FunctionRef<void()> meanwhile) {
  const Instant start = Clock().Now();
  const uint64_t before = load.launches();
  meanwhile();
  return (load.launches() - before) / Seconds(Clock().Now() - start);
}

absl::StatusOr<Client> Another(const Trial& trial) {
  return Client::Connect(trial.client().options());
}

}  // namespace

absl::StatusOr<double> TimeOnBusyGpu(Trial& trial) {
  ASSIGN_OR_RETURN(const BufferInfo buffer,
                   trial.client().Allocate(trial.From(), 1));
  ASSIGN_OR_RETURN(const Mapping on_that_gpu, trial.client().Map(buffer));
  if (!on_that_gpu.cuda_device()) {
    return absl::FailedPreconditionError("it needs a GPU");
  }
  ASSIGN_OR_RETURN(
      const Prepared copy,
      PrepareCopy(trial, trial.From(), trial.From(), trial.size()));
  ASSIGN_OR_RETURN(const std::unique_ptr<GpuLoad> load,
                   GpuLoad::Start(*on_that_gpu.cuda_device()));
  const double alone = LaunchRate(*load, [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  });
  absl::StatusOr<double> seconds;
  const double beside =
      LaunchRate(*load, [&] { seconds = TimePrepared(trial, copy); });
  absl::StrAppendFormat(&trial.detail,
                        "; the computing process kept %.1f%% of its speed",
                        100 * beside / alone);
  RETURN_IF_ERROR(trial.Verify(copy.spec.destination, copy.hash));
  return seconds;
}

absl::StatusOr<double> TimeBehindBulk(Trial& trial) {
  // 5 GiB in all, as five copies, so that little memory need be pinned.
  constexpr int kRepeats = 5;
  ASSIGN_OR_RETURN(const Prepared bulk,
                   PrepareCopy(trial, trial.From(Location::kHost), trial.To(),
                               std::min(kGiB, trial.size() << 14)));
  ASSIGN_OR_RETURN(const Prepared small,
                   PrepareCopy(trial, trial.From(Location::kHost), trial.To(),
                               trial.size()));
  ASSIGN_OR_RETURN(const Client other, Another(trial));
  const auto upload = [&]() -> absl::Status {
    for (int i = 1; i < kRepeats; ++i) {
      RETURN_IF_ERROR(other.StartCopy(bulk.spec).status());
    }
    return other.Copy(bulk.spec).status();
  };
  ASSIGN_OR_RETURN(const double alone, trial.Time(upload));
  std::future<absl::StatusOr<double>> beside =
      std::async(std::launch::async, [&] { return trial.Time(upload); });
  std::vector<double> times;
  do {
    const Instant start = Clock().Now();
    RETURN_IF_ERROR(trial.client().Copy(small.spec).status());
    times.push_back(Seconds(Clock().Now() - start));
  } while (beside.wait_for(std::chrono::microseconds(100)) !=
           std::future_status::ready);
  ASSIGN_OR_RETURN(const double slowed, beside.get());
  for (const Prepared* copy : {&bulk, &small}) {
    RETURN_IF_ERROR(trial.Verify(copy->spec.destination, copy->hash));
  }
  trial.detail = absl::StrFormat(
      "99th percentile; the bulk upload kept %.1f%% of its rate",
      100 * alone / slowed);
  std::ranges::sort(times);
  return times[times.size() * 99 / 100];
}

absl::StatusOr<double> TimeClients(Trial& trial) {
  struct Member {
    Client client;
    Prepared copy;
    uint64_t copies = 0;
    absl::Status status;
  };
  std::vector<Member> members;
  for (int i = 0; i < trial.clients(); ++i) {
    ASSIGN_OR_RETURN(Client client, Another(trial));
    ASSIGN_OR_RETURN(Prepared copy,
                     PrepareCopy(trial, trial.From(Location::kHost), trial.To(),
                                 trial.size()));
    RETURN_IF_ERROR(client.Copy(copy.spec).status());
    members.push_back({std::move(client), std::move(copy)});
  }
  const Instant start = Clock().Now();
  {
    std::vector<std::jthread> threads;
    threads.reserve(members.size());
    for (Member& member : members) {
      threads.emplace_back(
          [&member, end = start + std::chrono::milliseconds(500)] {
            do {
              member.status = member.client.Copy(member.copy.spec).status();
              ++member.copies;
            } while (member.status.ok() && Clock().Now() < end);
          });
    }
  }
  const double seconds = Seconds(Clock().Now() - start);
  uint64_t copies = 0;
  for (const Member& member : members) {
    RETURN_IF_ERROR(member.status);
    RETURN_IF_ERROR(
        trial.Verify(member.copy.spec.destination, member.copy.hash));
    copies += member.copies;
  }
  const auto [least, most] =
      std::ranges::minmax_element(members, {}, &Member::copies);
  trial.detail = absl::StrFormat(
      "%d clients; the slowest got %.0f%% of what the fastest did",
      members.size(), 100.0 * least->copies / most->copies);
  return seconds / copies;
}

}  // namespace peercopy::bench
