#include "server/local/ring_server.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <thread>
#include <utility>

#include "absl/memory/memory.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/batch_format.h"
#include "lib/wire/convert.h"
#include "server/door.h"

namespace peercopy {

using wire::RingKind;
using wire::RingRequest;

namespace {

absl::StatusOr<CopySpec> ParseCopy(const wire::RingText& text, uint64_t size) {
  // A copy, which the client cannot change under the parser.
  const std::string bytes(text.message, std::min(size, sizeof text.message));
  v1::CopySpec message;
  if (message.ParseFromString(bytes)) return wire::FromProto(message);
  return Error(Reason::kInvalidRequest, "the copy's description is malformed");
}

}  // namespace

absl::StatusOr<std::shared_ptr<RingServer>> RingServer::Create(
    Engine& engine, const Caller& caller, Ring ring, Task hang_up) {
  UniqueFd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell.valid()) return absl::ErrnoToStatus(errno, "eventfd");
  return engine.fabric().reaper().Adopt(absl::WrapUnique(
      new RingServer(engine, caller, std::move(ring), std::move(hang_up),
                     std::move(doorbell))));
}

RingServer::RingServer(Engine& engine, const Caller& caller, Ring ring,
                       Task hang_up, UniqueFd doorbell)
    : engine_(engine),
      caller_(caller),
      hang_up_(std::move(hang_up)),
      charge_(std::move(ring.charge)),
      memory_(std::move(ring.memory)),
      ring_(*reinterpret_cast<wire::RingMemory*>(memory_.data())),
      doorbell_(std::move(doorbell)),
      outcomes_(ring_, ring.outcomes),
      coalescer_(engine, caller,
                 [this](uint16_t slot, CopySpec spec) {
                   Submit(slot, verbs::Copy(std::move(spec),
                                            Completing<CopyResult>(slot)));
                 }),
      taken_(ring.requests) {
  SetAsleep(true);
}

void RingServer::TakeNoMore() {
  leaving_ = true;
  while (!closed_) {
    engine_.fabric().WakeForInlets();
    std::this_thread::yield();
  }
}

bool RingServer::Poll() {
  // Then other rings, and the transfers, get their turn.
  constexpr uint64_t kMostTaken = 256;
  constexpr uint64_t kMostSubmitted = 32;
  if (leaving_) {
    SubmitHeld(/*all=*/true);
    Close();
  }
  const uint64_t first = taken_;
  for (submitted_ = 0;
       taken_ - first < kMostTaken && submitted_ < kMostSubmitted && !closed_;
       ++taken_) {
    const auto& entry = ring_.requests[taken_ % wire::kRingEntries];
    if (entry.sequence != taken_ + 1) break;
    RingRequest request;
    std::memcpy(&request, &entry.contents, sizeof request);
    // Keeps the compiler from reading the shared entry again instead.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (MustWait(request)) break;
    ring_.taken.store(taken_ + 1, std::memory_order_release);
    if (!Accept(request)) {
      Close();
      hang_up_();
    }
  }
  return SubmitHeld(/*all=*/false) || taken_ != first;
}

// A crowded engine leaves a ring's requests where they are, and does not refuse
// them, unless that ring has little to do with the crowd.
bool RingServer::MustWait(const RingRequest& request) const {
  constexpr uint64_t kFew = 16;
  return engine_.crowded() && outcomes_.in_flight() >= kFew &&
         request.kind != RingKind::kCancel &&
         request.kind != RingKind::kBarrier &&
         request.kind != RingKind::kRelease;
}

bool RingServer::Accept(const RingRequest& request) {
  if (request.slot >= wire::kRingSlots || request.kind > RingKind::kCancel ||
      request.route > static_cast<uint8_t>(RouteDemand::kStaged) ||
      request.location > static_cast<uint8_t>(Location::kHost)) {
    return false;
  }
  OperationPtr& operation = operations_[request.slot];
  if (request.kind == RingKind::kCancel) {
    SubmitHeld(/*all=*/true);
    if (outcomes_.owed(request.slot) && operation != nullptr) {
      engine_.Cancel(*operation);
    }
    return true;
  }
  if (!outcomes_.Claim(request.slot)) return false;
  operation = nullptr;
  CopySpec spec = ReadCopy(request);
  if (request.kind == RingKind::kCopy && coalescer_.Offer(request.slot, spec)) {
    return true;
  }
  SubmitHeld(/*all=*/true);
  absl::StatusOr<VerbPtr> verb = MakeVerb(request, std::move(spec));
  if (verb.ok() && *verb != nullptr) {
    Submit(request.slot, *std::move(verb));
  } else {
    outcomes_.Complete(request.slot,
                       verb.ok() ? absl::StatusOr<uint64_t>(0) : verb.status());
  }
  return true;
}

bool RingServer::SubmitHeld(bool all) {
  return !coalescer_.empty() &&
         coalescer_.Submit({shared_from_this(), &outcomes_}, all);
}

void RingServer::Submit(uint16_t slot, VerbPtr verb) {
  operations_[slot] = engine_.Submit(caller_, std::move(verb));
  ++submitted_;
}

absl::StatusOr<VerbPtr> RingServer::MakeVerb(const RingRequest& request,
                                             CopySpec spec) {
  const uint16_t slot = request.slot;
  switch (request.kind) {
    case RingKind::kBarrier:
      return nullptr;
    case RingKind::kCopyMessage: {
      ASSIGN_OR_RETURN(spec, ParseCopy(ring_.texts[slot], request.size));
      return verbs::Copy(std::move(spec), Completing<CopyResult>(slot));
    }
    case RingKind::kBatch:
      return MakeBatch(slot, std::move(spec));
    case RingKind::kDescribe:
      return verbs::Describe(
          std::move(spec.source),
          [done = Completing<CopyResult>(slot)](
              absl::StatusOr<BufferInfo> buffer) mutable {
            buffer.ok() ? done(CopyResult{.new_buffer = *std::move(buffer)})
                        : done(buffer.status());
          });
    case RingKind::kRelease:
      return verbs::Release(request.source, Completing<uint64_t>(slot));
    case RingKind::kRaiseCounter:
      return verbs::RaiseCounter(std::move(spec.raise_counter),
                                 Completing<uint64_t>(slot));
    case RingKind::kWaitForCounter:
      return verbs::Wait(verbs::Awaited::kCounter,
                         std::move(spec.raise_counter), spec.size,
                         Completing<uint64_t>(slot));
    case RingKind::kWaitForName:
      return verbs::Wait(verbs::Awaited::kGeneration,
                         std::move(spec.source.name), spec.size,
                         Completing<uint64_t>(slot));
    default:
      return verbs::Copy(std::move(spec), Completing<CopyResult>(slot));
  }
}

absl::StatusOr<VerbPtr> RingServer::MakeBatch(uint16_t slot, CopySpec spec) {
  BlockPtr block;
  ASSIGN_OR_RETURN(
      const ByteRange range,
      engine_.Inspect([&](const Catalog& catalog) -> absl::StatusOr<ByteRange> {
        ASSIGN_OR_RETURN(const BufferRecord* buffer,
                         catalog.FindBuffer(spec.source));
        if (buffer->location != Location::kHost ||
            buffer->storage.size() != 1 || buffer->lease != caller_.lease) {
          return Error(
              Reason::kInvalidRequest,
              "a batch must be described in a host buffer of this connection");
        }
        block = buffer->storage.front();
        return CheckRange({spec.source_offset, spec.size}, buffer->size);
      }));
  BatchSpec batch{.route = spec.route,
                  .raise_counter = std::move(spec.raise_counter)};
  ASSIGN_OR_RETURN(
      batch.parts,
      wire::DecodeParts(
          {HostPointer(block->address()) + range.begin, range.size()}));
  return verbs::CopyBatch(std::move(batch), std::move(block),
                          verbs::Origin::kOneRequest,
                          Completing<CopyResult>(slot));
}

CopySpec RingServer::ReadCopy(const RingRequest& request) const {
  const auto& names = ring_.texts[request.slot].names;
  CopySpec spec{.source = BufferRef(request.source),
                .source_offset = request.source_offset,
                .destination = BufferRef(request.destination),
                .destination_offset = request.destination_offset,
                .route = static_cast<RouteDemand>(request.route),
                .source_lease_id = request.source_lease,
                .size_is_limit = request.size_is_limit != 0};
  if (request.has_size) spec.size = request.size;
  if (request.source_name > 0) {
    spec.source.name.assign(names.source, request.source_name);
  }
  if (request.destination_name > 0) {
    spec.destination.name.assign(names.destination, request.destination_name);
  }
  if (request.counter_name > 0) {
    spec.raise_counter.assign(names.counter, request.counter_name);
  }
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

template <typename Result>
Done<Result> RingServer::Completing(uint16_t slot) {
  return
      [self = shared_from_this(), slot](const absl::StatusOr<Result>& result) {
        self->outcomes_.Complete(slot, result);
        // Requests may have been left waiting for this one.
        self->engine_.fabric().WakeForInlets();
      };
}

}  // namespace peercopy
