#include "client/cpp/connection.h"
#include "client/cpp/local_channel.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

using wire::RingKind;

absl::StatusOr<uint64_t> ValueFrom(Connection& connection,
                                   const LocalChannel& channel, RingKind kind,
                                   const CopySpec& spec,
                                   const CallOptions& options) {
  ASSIGN_OR_RETURN(const CopyResult result,
                   connection.RunInRing(channel, kind, spec, options));
  return result.counter_value;
}

absl::StatusOr<uint64_t> Wait(Connection& connection, RingKind kind,
                              const std::string& name,
                              std::optional<uint64_t> at_least,
                              const CallOptions& options) {
  RETURN_IF_ERROR(CheckName(name));
  // Fixed first, so that a wait which is made again under a new worker misses
  // no rise.
  if (!at_least) {
    ASSIGN_OR_RETURN(const uint64_t now,
                     Wait(connection, kind, name, 0, options));
    at_least = now + 1;
  }
  const bool counter = kind == RingKind::kWaitForCounter;
  if (const auto channel = connection.Local(options);
      channel.ok() && (*channel)->ring().takes_waits()) {
    CopySpec spec{.size = at_least};
    (counter ? spec.raise_counter : spec.source.name) = name;
    return ValueFrom(connection, **channel, kind, spec, options);
  }
  v1::WaitRequest request;
  *(counter ? request.mutable_counter() : request.mutable_buffer_name()) = name;
  request.set_at_least(*at_least);
  ASSIGN_OR_RETURN(
      const auto response,
      connection.Unary(&Stub::AsyncWait, request, ForSteps(options)));
  return response.value();
}

}  // namespace

absl::StatusOr<uint64_t> Client::RaiseCounter(
    const std::string& name, const CallOptions& options) const {
  RETURN_IF_ERROR(CheckName(name));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  if (const auto channel = connection_->Local(options);
      channel.ok() && options.request_id.empty()) {
    return ValueFrom(*connection_, **channel, RingKind::kRaiseCounter,
                     {.raise_counter = name}, options);
  }
  v1::RaiseCounterRequest request;
  request.set_name(name);
  ASSIGN_OR_RETURN(
      const auto response,
      connection_->Unary(&Stub::AsyncRaiseCounter, request, options));
  return response.value();
}

absl::StatusOr<uint64_t> Client::WaitForCounter(
    const std::string& name, std::optional<uint64_t> at_least,
    const CallOptions& options) const {
  return Wait(*connection_, RingKind::kWaitForCounter, name, at_least, options);
}

absl::StatusOr<uint64_t> Client::WaitForGeneration(
    const std::string& name, std::optional<uint64_t> at_least,
    const CallOptions& options) const {
  return Wait(*connection_, RingKind::kWaitForName, name, at_least, options);
}

absl::StatusOr<std::vector<CounterInfo>> Client::ListCounters(
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncListCounters, {}, options));
  std::vector<CounterInfo> counters;
  for (const v1::Counter& counter : response.counters()) {
    counters.push_back({counter.name(), counter.value()});
  }
  return counters;
}

absl::Status Client::RemoveCounter(const std::string& name,
                                   const CallOptions& options) const {
  RETURN_IF_ERROR(CheckName(name));
  v1::RemoveCounterRequest request;
  request.set_name(name);
  return connection_->Unary(&Stub::AsyncRemoveCounter, request, options)
      .status();
}

}  // namespace peercopy
