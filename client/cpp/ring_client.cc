#include "client/cpp/ring_client.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/ring_codec.h"
#include "client/cpp/waiting.h"
#include "lib/base/spin.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

using wire::RingKind;

// Waking from a sleep takes 50 µs or more, which after this long no longer
// shows.
constexpr Duration kSpin = std::chrono::milliseconds(1);
constexpr uint64_t kPrefetched = 4;

bool Changes(RingKind kind) {
  return kind == RingKind::kCopy || kind == RingKind::kCopyMessage ||
         kind == RingKind::kBatch || kind == RingKind::kRaiseCounter;
}

absl::Status NothingChanged() {
  return Error(Reason::kCancelled, "cancelled; nothing was changed");
}

}  // namespace

RingClient::RingClient(SharedMemory memory)
    : memory_(std::move(memory)),
      ring_(*reinterpret_cast<wire::RingMemory*>(memory_.data())),
      free_slots_(wire::kRingSlots) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

TicketPtr RingClient::Submit(RingKind kind, const CopySpec& spec,
                             StreamMarks marks,
                             std::shared_ptr<void> keep_alive) {
  auto ticket = std::make_shared<Ticket>();
  ticket->waits_ =
      kind == RingKind::kWaitForCounter || kind == RingKind::kWaitForName;
  ticket->keep_alive_ = std::move(keep_alive);
  Dropped dropped;
  MutexLock lock(mutex_);
  ++(ticket->waits_ ? waits_ : unfinished_);
  keeping_alive_ += ticket->keep_alive_ != nullptr;
  if (free_slots_.empty()) TakeOutcomes(dropped);
  if (closed_) {
    Complete(*ticket, why_closed_, dropped);
  } else if (marks.empty() && doorbell_.valid() && !free_slots_.empty() &&
             (held_.empty() || ticket->waits_)) {
    Send(ticket, kind, spec);
    if (keeping_alive_ > 0 && std::exchange(tender_asleep_, false)) {
      needs_tending_.NotifyOne();
    }
  } else {
    held_.push_back({ticket, kind, spec, std::move(marks)});
    if (++held_count_ == 1) needs_tending_.NotifyOne();
  }
  return ticket;
}

void RingClient::Send(TicketPtr ticket, RingKind kind, const CopySpec& spec) {
  const uint16_t slot = free_slots_.back();
  const uint64_t position = pushed_;
  const wire::RingRequest request =
      EncodeRequest(kind, spec, slot, ring_.texts[slot]);
  Push(request);
  free_slots_.pop_back();
  ticket->slot_ = slot;
  slots_[slot] = {std::move(ticket), request, position};
}

RingClient::Counts RingClient::Suspend() {
  Dropped dropped;
  MutexLock lock(mutex_);
  TakeOutcomes(dropped);
  doorbell_ = {};
  wire::Announce(ring_);
  return {pushed_, collected_};
}

void RingClient::Resume(UniqueFd doorbell) {
  Dropped dropped;
  MutexLock lock(mutex_);
  doorbell_ = std::move(doorbell);
  for (const uint16_t slot : SortOutTheLost(absl::OkStatus(), dropped)) {
    slots_[slot].position = pushed_;
    Push(slots_[slot].request);
  }
  needs_tending_.NotifyOne();
}

void RingClient::GiveUp(const absl::Status& why) {
  Dropped dropped;
  MutexLock lock(mutex_);
  SortOutTheLost(why, dropped);
}

std::vector<uint16_t> RingClient::SortOutTheLost(const absl::Status& why,
                                                 Dropped& dropped) {
  std::map<uint64_t, uint16_t> in_order;
  for (const Slot& slot : slots_) {
    if (slot.ticket != nullptr) in_order[slot.position] = slot.request.slot;
  }
  const absl::Status not_run =
      Error(Reason::kRecovering,
            "the daemon's worker was replaced, and the operation was not run");
  // A change that follows one in doubt may depend on it, as a counter's rise
  // does.
  bool doubt = false;
  const auto fate = [&](RingKind kind, const Ticket& ticket, bool taken) {
    if (kind == RingKind::kRelease) return absl::OkStatus();
    if (taken && Changes(kind)) {
      doubt = true;
      return Error(Reason::kOutcomeUnknown,
                   "the daemon's worker died during the operation, which may "
                   "or may not have taken effect");
    }
    if (ticket.cancelled_) return NothingChanged();
    if (!why.ok() || kind == RingKind::kBarrier) return why;
    return taken || (doubt && Changes(kind)) ? not_run : absl::OkStatus();
  };

  std::vector<uint16_t> again;
  for (const auto& [position, number] : in_order) {
    Slot& slot = slots_[number];
    const absl::Status ending =
        fate(slot.request.kind, *slot.ticket, position < ring_.taken);
    (ending.ok() ? again : free_slots_).push_back(number);
    if (!ending.ok()) {
      Complete(*std::exchange(slot.ticket, nullptr), ending, dropped);
    }
  }
  for (auto held = held_.begin(); held != held_.end();) {
    const absl::Status ending = fate(held->kind, *held->ticket, false);
    if (!ending.ok()) Complete(*held->ticket, ending, dropped);
    held = ending.ok() ? std::next(held) : held_.erase(held);
  }
  held_count_ = held_.size();
  wire::Announce(ring_);
  return again;
}

[[gnu::target("prfchw")]] void RingClient::Push(
    const wire::RingRequest& request) {
  auto& entry = ring_.requests[pushed_ % wire::kRingEntries];
  // The store below waits for its line, which the daemon's core had last.
  __builtin_prefetch(
      &ring_.requests[(pushed_ + kPrefetched) % wire::kRingEntries], /*rw=*/1);
  entry.contents = request;
  entry.sequence = ++pushed_;
  if (ring_.daemon_asleep != 0 && ring_.daemon_asleep.exchange(0) != 0) {
    eventfd_write(doorbell_.get(), 1);
  }
}

void RingClient::SendHeld(Dropped& dropped) {
  for (; doorbell_.valid() && !held_.empty() && !free_slots_.empty();
       held_.pop_front(), --held_count_) {
    Held& next = held_.front();
    if (const absl::Status status = next.marks.Poll(); !status.ok()) {
      Complete(*next.ticket, status, dropped);
      wire::Announce(ring_);
    } else if (next.marks.empty()) {
      Send(std::move(next.ticket), next.kind, next.spec);
    } else {
      return;
    }
  }
}

bool RingClient::HasOutcome() const {
  const uint64_t next = collected_.load(std::memory_order_relaxed);
  return ring_.outcomes[next % wire::kRingSlots].sequence.load(
             std::memory_order_acquire) == next + 1;
}

void RingClient::TakeOutcomes(Dropped& dropped) {
  while (!closed_ && HasOutcome()) {
    const wire::RingOutcome& outcome =
        ring_.outcomes[collected_ % wire::kRingSlots].contents;
    if (unfinished_ > kPrefetched) {
      const auto& later =
          ring_.outcomes[(collected_ + kPrefetched) % wire::kRingSlots];
      __builtin_prefetch(&later);
      __builtin_prefetch(std::end(later.contents.text) - 1);
    }
    const TicketPtr ticket = std::move(slots_[outcome.slot].ticket);
    free_slots_.push_back(outcome.slot);
    Complete(*ticket, DecodeOutcome(outcome, ring_.texts[outcome.slot]),
             dropped);
    // Last, so that a thread which finds no outcome finds its ticket done.
    collected_.store(collected_ + 1, std::memory_order_release);
  }
}

void RingClient::Complete(Ticket& ticket, absl::StatusOr<CopyResult> outcome,
                          Dropped& dropped) {
  ticket.outcome_ = std::move(outcome);
  if (ticket.keep_alive_ != nullptr) {
    dropped.push_back(std::move(ticket.keep_alive_));
    --keeping_alive_;
  }
  --(ticket.waits_ ? waits_ : unfinished_);
  ticket.done_.store(true, std::memory_order_release);
}

void RingClient::Collect() {
  if (!HasOutcome()) return;
  Dropped dropped;
  MutexLock lock(mutex_);
  TakeOutcomes(dropped);
}

absl::Status RingClient::AwaitCondition(absl::FunctionRef<bool()> condition,
                                        const CallOptions& options) {
  if (condition()) return absl::OkStatus();
  Spinner spinner(kSpin);
  return WaitInSlices(options, [&](Duration slice) {
    do {
      Collect();
      if (condition()) return true;
    } while (spinner.Spin());
    const Instant end = Clock().Now() + slice;
    for (; slice.count() > 0; slice = end - Clock().Now()) {
      const uint32_t seen = ring_.events;
      Collect();
      if (condition()) return true;
      wire::AwaitEvent(ring_, seen, slice.count());
    }
    return false;
  });
}

absl::Status RingClient::Await(const Ticket& ticket,
                               const CallOptions& options) {
  return AwaitCondition([&] { return ticket.done(); }, options);
}

absl::Status RingClient::AwaitRoom(const CallOptions& options) {
  constexpr uint64_t kMaxHeld = 1 << 16;
  return AwaitCondition([this] { return held_count_ < kMaxHeld; }, options);
}

absl::Status RingClient::AwaitIdle(const CallOptions& options) {
  return AwaitCondition([this] { return !busy(); }, options);
}

void RingClient::Cancel(Ticket& ticket) {
  Dropped dropped;
  MutexLock lock(mutex_);
  if (ticket.done() || std::exchange(ticket.cancelled_, true)) return;
  if (ticket.slot_ != Ticket::kNotSent) {
    if (!doorbell_.valid()) return;
    return Push({.slot = static_cast<uint16_t>(ticket.slot_),
                 .kind = RingKind::kCancel});
  }
  Complete(ticket, NothingChanged(), dropped);
  held_.erase(std::ranges::find(
      held_, &ticket, [](const Held& held) { return held.ticket.get(); }));
  --held_count_;
  wire::Announce(ring_);
}

absl::StatusOr<CopyResult> RingClient::Finish(
    Ticket& ticket, const CallOptions& options,
    const std::shared_ptr<void>& keep_alive) {
  absl::Status waited = Await(ticket, options);
  if (ReasonOf(waited) == Reason::kForked) return waited;
  if (!waited.ok()) {
    Cancel(ticket);
    if (!Await(ticket, ForCleanUp()).ok()) {
      MutexLock lock(mutex_);
      if (keep_alive != nullptr && !ticket.done()) {
        ticket.keep_alive_ = keep_alive;
        ++keeping_alive_;
        needs_tending_.NotifyOne();
      }
      return Reword(
          waited,
          absl::StrCat(waited.message(),
                       ", and the daemon has yet to stop the operation"));
    }
    const absl::Status& status = ticket.outcome().status();
    if (absl::IsCancelled(status) && absl::IsDeadlineExceeded(waited)) {
      return ticket.waits_ ? waited
                           : absl::DeadlineExceededError(
                                 Annotate(status, waited.message()).message());
    }
  }
  return std::move(ticket.outcome());
}

void RingClient::Tend() {
  Spinner spinner(kSpin);
  while (!closed_) {
    const bool spinning = held_count_ > 0 && spinner.Spin();
    Dropped dropped;
    MutexLock lock(mutex_);
    if (!doorbell_.valid() && !closed_) {
      needs_tending_.Wait(mutex_);
      continue;
    }
    const uint64_t pushed = pushed_;
    TakeOutcomes(dropped);
    SendHeld(dropped);
    if (pushed_ != pushed || held_.empty()) spinner.Reset();
    if (closed_ || !dropped.empty() || pushed_ != pushed) continue;
    if (!held_.empty()) {
      if (!spinning) {
        needs_tending_.WaitFor(mutex_, std::chrono::microseconds(20));
      }
    } else if (keeping_alive_ > 0) {
      // Sleeping on the ring would cost the daemon a system call per outcome.
      needs_tending_.WaitFor(mutex_, std::chrono::milliseconds(10));
    } else {
      tender_asleep_ = true;
      needs_tending_.Wait(mutex_);
    }
  }
}

void RingClient::Close(const absl::Status& why) {
  Dropped dropped;
  MutexLock lock(mutex_);
  TakeOutcomes(dropped);
  if (closed_.exchange(true)) return;
  why_closed_ = why;
  for (Slot& sent : slots_) {
    if (const TicketPtr ticket = std::move(sent.ticket)) {
      Complete(*ticket, why, dropped);
    }
  }
  for (const Held& held : std::exchange(held_, {})) {
    Complete(*held.ticket, why, dropped);
  }
  held_count_ = 0;
  wire::Announce(ring_);
  needs_tending_.NotifyOne();
}

}  // namespace peercopy
