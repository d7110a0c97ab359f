#include "server/local/ring_server.h"

#include <sys/eventfd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/memory/memory.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/convert.h"

namespace peercopy {

using wire::RingKind;
using wire::RingOutcome;
using wire::RingRequest;

absl::StatusOr<std::shared_ptr<RingServer>> RingServer::Create(
    Engine& engine, const Caller& caller, Task hang_up) {
  constexpr uint64_t kBytes = RoundUp(sizeof(wire::RingMemory), kPageBytes);
  Budget::Charge charge = engine.fabric().host_budget().Reserve(kBytes);
  if (!charge) {
    return Error(Reason::kOutOfHostMemory,
                 "the daemon's host memory budget has no room for a ring");
  }
  ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Create(kBytes));
  UniqueFd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell.valid()) return absl::ErrnoToStatus(errno, "eventfd");
  return engine.fabric().reaper().Adopt(absl::WrapUnique(
      new RingServer(engine, caller, std::move(hang_up), std::move(charge),
                     std::move(memory), std::move(doorbell))));
}

RingServer::RingServer(Engine& engine, const Caller& caller, Task hang_up,
                       Budget::Charge charge, SharedMemory memory,
                       UniqueFd doorbell)
    : engine_(engine),
      caller_(caller),
      hang_up_(std::move(hang_up)),
      charge_(std::move(charge)),
      memory_(std::move(memory)),
      ring_(*reinterpret_cast<wire::RingMemory*>(memory_.data())),
      doorbell_(std::move(doorbell)) {
  SetAsleep(true);
}

bool RingServer::Poll() {
  // Then other rings, and the transfers, get their turn.
  constexpr uint64_t kMostAtOnce = 32;
  const uint64_t first = taken_;
  while (taken_ - first < kMostAtOnce && !closed_) {
    const auto& entry = ring_.requests[taken_ % wire::kRingEntries];
    if (entry.sequence != taken_ + 1) break;
    // A full engine leaves requests in the ring, and does not refuse them.
    if (engine_.crowded()) return true;
    RingRequest request;
    std::memcpy(&request, &entry.contents, sizeof request);
    // Keeps the compiler from reading the shared entry again instead.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    ++taken_;
    if (!Accept(request)) {
      Close();
      hang_up_();
    }
  }
  return taken_ != first;
}

bool RingServer::Accept(const RingRequest& request) {
  if (request.slot >= wire::kRingSlots || request.kind > RingKind::kCancel ||
      request.route > static_cast<uint8_t>(RouteDemand::kStaged) ||
      request.location > static_cast<uint8_t>(Location::kHost)) {
    return false;
  }
  Slot& slot = slots_[request.slot];
  if (request.kind == RingKind::kCancel) {
    if (slot.busy) engine_.Cancel(*slot.operation);
    return true;
  }
  if (slot.busy.exchange(true)) return false;
  if (request.kind == RingKind::kBarrier) {
    Complete({.slot = request.slot}, absl::OkStatus());
  } else {
    slot.operation = engine_.Submit(caller_, MakeVerb(request));
  }
  return true;
}

VerbPtr RingServer::MakeVerb(const RingRequest& request) {
  CopySpec spec = ReadCopy(request);
  switch (request.kind) {
    case RingKind::kRelease:
      return verbs::Release(request.source, CompletingWithValue(request.slot));
    case RingKind::kRaiseCounter:
      return verbs::RaiseCounter(std::move(spec.raise_counter),
                                 CompletingWithValue(request.slot));
    case RingKind::kWaitForCounter:
      return verbs::Wait(verbs::Awaited::kCounter,
                         std::move(spec.raise_counter), spec.size,
                         CompletingWithValue(request.slot));
    case RingKind::kWaitForName:
      return verbs::Wait(verbs::Awaited::kGeneration,
                         std::move(spec.source.name), spec.size,
                         CompletingWithValue(request.slot));
    default:
      return verbs::Copy(std::move(spec), CompletingCopy(request.slot));
  }
}

CopySpec RingServer::ReadCopy(const RingRequest& request) const {
  const auto& names = ring_.texts[request.slot].names;
  CopySpec spec{.source = BufferRef(request.source),
                .source_offset = request.source_offset,
                .destination = BufferRef(request.destination),
                .destination_offset = request.destination_offset,
                .route = static_cast<RouteDemand>(request.route),
                .source_lease_id = request.source_lease};
  if (request.has_size) spec.size = request.size;
  spec.source.name.assign(names.source, request.source_name);
  spec.destination.name.assign(names.destination, request.destination_name);
  spec.raise_counter.assign(names.counter, request.counter_name);
  if (request.makes_buffer) {
    BufferRef target = std::exchange(spec.destination, {});
    spec.new_buffer = {std::move(target.name), target.id,
                       std::string(names.kernel, request.kernel_name)};
    if (request.location != 0) {
      spec.new_buffer->location = static_cast<Location>(request.location);
    }
  }
  return spec;
}

Done<CopyResult> RingServer::CompletingCopy(uint16_t slot) {
  return [self = shared_from_this(),
          slot](const absl::StatusOr<CopyResult>& result) {
    if (!result.ok()) return self->Complete({.slot = slot}, result.status());
    uint16_t new_buffer_size = 0;
    if (result->new_buffer) {
      v1::Buffer message;
      wire::ToProto(*result->new_buffer, &message);
      auto& place = self->ring_.texts[slot].outcome.new_buffer;
      new_buffer_size = message.SerializeAsString().copy(place, sizeof place);
    }
    self->Complete({.slot = slot,
                    .route = static_cast<uint8_t>(result->route),
                    .new_buffer_size = new_buffer_size,
                    .bytes = result->bytes,
                    .value = result->counter_value,
                    .seconds = result->seconds},
                   absl::OkStatus(), result->reason);
  };
}

Done<uint64_t> RingServer::CompletingWithValue(uint16_t slot) {
  return [self = shared_from_this(),
          slot](const absl::StatusOr<uint64_t>& value) {
    self->Complete({.slot = slot, .value = value.value_or(0)}, value.status());
  };
}

void RingServer::Complete(RingOutcome outcome, const absl::Status& status,
                          std::string_view text) {
  if (!status.ok()) {
    outcome.code = status.raw_code();
    outcome.reason = static_cast<uint8_t>(ReasonOf(status));
    text = status.message();
  }
  auto& long_text = ring_.texts[outcome.slot].outcome.text;
  outcome.text_size = text.size() <= sizeof outcome.text
                          ? text.copy(outcome.text, sizeof outcome.text)
                          : text.copy(long_text, sizeof long_text);
  slots_[outcome.slot].busy = false;
  {
    MutexLock lock(mutex_);
    auto& entry = ring_.outcomes[completed_ % wire::kRingSlots];
    entry.contents = outcome;
    entry.sequence.store(++completed_, std::memory_order_release);
  }
  wire::Announce(ring_);
}

}  // namespace peercopy
