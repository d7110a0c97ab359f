#include "lib/ops/engine.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/memory/memory.h"
#include "lib/base/status.h"
#include "lib/catalog/takeover.h"
#include "lib/ops/courier.h"

namespace peercopy {

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(Account& account,
                                                       Id last_id) {
  Fabric& fabric = account.fabric();
  ASSIGN_OR_RETURN(
      std::shared_ptr<Journal> journal,
      Journal::Open(fabric.keeper(), account.name(), fabric.slow_executor()));
  auto engine =
      absl::WrapUnique(new Engine(account, std::move(journal), last_id));
  MutexLock lock(engine->mutex_);
  RETURN_IF_ERROR(TakeOver(account, *engine->journal_, engine->catalog_));
  for (const LeaseRecord& lease : engine->catalog_.ListLeases()) {
    engine->watches_.Open(lease, 0);
  }
  engine->oldest_id_ = engine->catalog_.oldest_kernel();
  engine->first_id_ = engine->catalog_.NewId();
  return engine;
}

Engine::~Engine() {
  Refuse(Error(Reason::kShuttingDown, "the daemon is shutting down"));
  Drain(Clock().Now());
  account_.vault().SetLocked(true);
}

OperationPtr Engine::Submit(const Caller& caller, VerbPtr verb) {
  return Enter(caller, std::move(verb), /*tentative=*/false);
}

OperationPtr Engine::TrySubmit(const Caller& caller, VerbPtr verb) {
  OperationPtr operation = Enter(caller, std::move(verb), /*tentative=*/true);
  return operation->tentative_ ? nullptr : operation;
}

OperationPtr Engine::Enter(const Caller& caller, VerbPtr verb, bool tentative) {
  auto operation = std::make_shared<Operation>();
  operation->tentative_ = tentative;
  operation->caller_ = caller;
  operation->verb_ = std::move(verb);
  Agenda agenda;
  {
    MutexLock lock(mutex_);
    ++unreplied_;
    operation->id_ = catalog_.NewId();
    operation->status_ = Admit(*operation);
    if (operation->status_.ok()) {
      pending_.emplace_hint(pending_.end(), operation->id_, operation);
      ordering_.Enter(*operation, operation->accesses_);
      if (!operation->waiting()) {
        Check(operation, agenda);
      } else if (tentative) {
        RequestCancel(*operation, agenda);
      }
    } else {
      agenda.to_reply.push_back(operation);
    }
    Settle(agenda);
  }
  Perform(agenda);
  return operation;
}

void Engine::Cancel(Operation& operation) {
  Agenda agenda;
  {
    MutexLock lock(mutex_);
    RequestCancel(operation, agenda);
    Settle(agenda);
  }
  Perform(agenda);
}

void Engine::Refuse(const absl::Status& why) {
  Agenda agenda;
  {
    MutexLock lock(mutex_);
    refusal_.Update(why);
    Unpark(0, ~Id{0}, agenda);
    Settle(agenda);
  }
  Perform(agenda);
}

void Engine::Drain(Instant deadline) {
  std::map<Id, OperationPtr> late;
  {
    Clock clock;
    MutexLock lock(mutex_);
    while (unreplied_ > 0 && clock.Now() < deadline) {
      all_replied_.WaitFor(mutex_, deadline - clock.Now());
    }
    late = pending_;
    overdue_ = true;
  }
  // Newest first, so that cancelling one does not start those behind it.
  for (auto next = late.rbegin(); next != late.rend(); ++next) {
    Cancel(*next->second);
  }
  MutexLock lock(mutex_);
  while (unreplied_ > 0) all_replied_.Wait(mutex_);
  drained_ = true;
}

absl::Status Engine::status() const {
  MutexLock lock(mutex_);
  return Refusal();
}

absl::Status Engine::Refusal() const {
  if (!fabric_.health().failed()) return refusal_;
  return MakeError(Reason::kRecovering, fabric_.health().status().message());
}

absl::Status Engine::Cancelled(const Operation& operation) const {
  const Progress& progress = operation.progress_;
  const bool cut_short = overdue_ && !refusal_.ok();
  if (operation.work_.overwrites.empty() || progress.bytes_done == 0) {
    return cut_short
               ? refusal_
               : Error(Reason::kCancelled, "cancelled; nothing was changed");
  }
  absl::Status interrupted = Error(
      Reason::kInterrupted,
      "cancelled after %d of %d %s; the destination range is partly written",
      progress.bytes_done.load(), progress.bytes_total.load(),
      operation.work_.unit);
  if (!cut_short) return interrupted;
  return Error(Reason::kOutcomeUnknown, "%s: %s", refusal_.message(),
               interrupted.message());
}

uint64_t Engine::pending_operations() const {
  MutexLock lock(mutex_);
  return unreplied_;
}

Scope Engine::ScopeOf(const Operation& operation) {
  return {operation.caller_,  operation.id_, catalog_, ordering_, watches_,
          MeterOf(operation), account_,      fabric_,  courier_};
}

absl::Status Engine::Admit(Operation& operation) {
  const bool releases = operation.verb_->releases();
  // The courier's steps share the grace that their copy gets.
  const bool goes_on =
      operation.caller_.is_courier && !overdue_ && !fabric_.health().failed();
  if ((!releases && !goes_on) || drained_) RETURN_IF_ERROR(Refusal());
  if (!releases && !goes_on && !operation.verb_->reclaims()) {
    RETURN_IF_ERROR(CheckCount(pending_.size() - parked_.size(),
                               account_.quota().operations,
                               kMaxPendingOperations, "pending operations"));
  }
  if (operation.caller_.lease != 0) {
    RETURN_IF_ERROR(catalog_.FindLease(operation.caller_.lease).status());
  }
  return operation.verb_->Admit(ScopeOf(operation), operation.accesses_);
}

void Engine::Check(const OperationPtr& operation, Agenda& agenda) {
  Work& work = operation->work_;
  absl::Status& status = operation->status_;
  // A wait has changed nothing, and can be made again.
  if (!operation->verb_->releases() && fabric_.health().failed()) {
    status = work.awaits != 0 ? Refusal() : fabric_.health().status();
  }
  if (status.ok()) status = CheckVerb(*operation);
  if (status.ok() && work.awaits != 0) {
    status = Park(*operation);
    if (status.ok()) return;
  }
  if (operation->tentative_ && work.needs_preparing && !work.prepares_quickly) {
    status.Update(absl::CancelledError());
  }
  if (!status.ok() ||
      (work.steps.empty() && !work.needs_preparing && !work.errand)) {
    agenda.to_reply.push_back(operation);
    return;
  }
  operation->by_courier_ = work.shipment != nullptr;
  if (!work.needs_preparing) NoteWrites(*operation);
  agenda.to_start.push_back(operation);
}

absl::Status Engine::CheckVerb(Operation& operation) {
  Work& work = operation.work_;
  while (true) {
    absl::Status checked = operation.active().Check(ScopeOf(operation), work);
    if (work.prelude != nullptr) {
      if (operation.tentative_) return absl::CancelledError();
      operation.prelude_ = std::exchange(work, {}).prelude;
      continue;
    }
    if (!checked.ok() || operation.prelude_ == nullptr ||
        work.needs_preparing || !work.steps.empty()) {
      return checked;
    }
    RETURN_IF_ERROR(EndPrelude(operation));
  }
}

absl::Status Engine::EndPrelude(Operation& operation) {
  operation.work_ = {};
  operation.progress_.bytes_done = operation.progress_.bytes_total = 0;
  return std::exchange(operation.prelude_, nullptr)->Commit(ScopeOf(operation));
}

void Engine::NoteWrites(const Operation& operation) {
  for (const Access& write : operation.work_.overwrites) {
    if (!write.range.empty()) catalog_.NoteWrite(write.buffer);
    watches_.NoteWrite(write.buffer, write.range, operation.id_);
  }
}

absl::Status Engine::Park(const Operation& operation) {
  RETURN_IF_ERROR(refusal_);
  if (parked_.size() >= kMaxWaits) {
    return Error(Reason::kLimitReached,
                 "%d calls are waiting, which is the limit", kMaxWaits);
  }
  parked_.emplace(operation.work_.awaits, operation.id_);
  return absl::OkStatus();
}

void Engine::Unpark(Id first, Id last, Agenda& agenda) {
  const auto begin = parked_.lower_bound({first, 0});
  const auto end = parked_.upper_bound({last, ~Id{0}});
  const std::vector<std::pair<Id, Id>> woken(begin, end);
  parked_.erase(begin, end);
  for (const auto& [key, id] : woken) Check(pending_.at(id), agenda);
}

void Engine::RequestCancel(Operation& operation, Agenda& agenda) {
  operation.progress_.cancelled = true;
  if (Courier* courier = courier_;
      courier != nullptr && operation.by_courier_) {
    courier->NoteCancellation();
  }
  const bool idle = operation.waiting() ||
                    parked_.erase({operation.work_.awaits, operation.id_}) > 0;
  if (!idle || !operation.status_.ok()) return;
  operation.status_ = Cancelled(operation);
  agenda.to_reply.push_back(pending_.at(operation.id_));
}

void Engine::Settle(Agenda& agenda) {
  // Retiring one operation can append others.
  for (size_t next = 0; next < agenda.to_reply.size(); ++next) {
    Retire(*agenda.to_reply[next], agenda);
  }
  catalog_.Flush();
  crowded_.store(
      pending_.size() - parked_.size() >= account_.quota().operations / 2,
      std::memory_order_relaxed);
}

void Engine::Retire(Operation& operation, Agenda& agenda) {
  const uint64_t erasures = catalog_.erasures();
  if (operation.status_.ok()) {
    operation.status_ = operation.verb_->Commit(ScopeOf(operation));
  }
  if (!operation.status_.ok() && !operation.tentative_) {
    MeterOf(operation).AddError(ReasonOf(operation.status_));
  }
  const std::vector<LeaseRecord> ended = catalog_.TakeEndedLeases();
  for (const LeaseRecord& lease : ended) watches_.Close(lease);
  pending_.erase(operation.id_);
  for (Ordering::Ticket* ticket : ordering_.Leave(operation)) {
    const auto& released = static_cast<Operation&>(*ticket);
    // One that was cancelled while it waited is on the agenda already.
    if (released.status_.ok()) Check(pending_.at(released.id_), agenda);
  }
  if (!ended.empty()) CancelThoseOfEndedLeases(agenda);
  for (const Id key : catalog_.TakeRisen()) Unpark(key, key, agenda);
  if (fabric_.health().failed()) Unpark(0, ~Id{0}, agenda);
  CollectGarbage(operation.accesses_);
  operation.frees_memory_ =
      catalog_.erasures() != erasures ||
      (operation.work_.needs_preparing && !operation.work_.prepares_quickly &&
       !operation.status_.ok());
}

void Engine::CancelThoseOfEndedLeases(Agenda& agenda) {
  for (const auto& [id, operation] : pending_) {
    const Id lease = operation->caller_.lease;
    if (lease != 0 && !catalog_.FindLease(lease).ok()) {
      RequestCancel(*operation, agenda);
    }
  }
}

void Engine::CollectGarbage(const Accesses& accesses) {
  const auto collect = [this](Id buffer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (catalog_.IsGarbage(buffer) && !ordering_.InUse(buffer)) {
      catalog_.Commit(Erase{buffer});
    }
  };
  for (const Access& access : accesses) collect(access.buffer);
  // The last view of an orphan takes that along.
  for (std::vector<Id> suspects;
       !(suspects = catalog_.TakeSuspects()).empty();) {
    for (const Id suspect : suspects) collect(suspect);
  }
}

void Engine::Perform(Agenda& agenda) {
  for (OperationPtr& operation : agenda.to_start) Start(std::move(operation));
  for (const OperationPtr& operation : agenda.to_reply) Reply(*operation);
}

void Engine::Start(OperationPtr operation) {
  if (!operation->work_.needs_preparing || operation->work_.prepares_quickly) {
    return PrepareAndRun(operation);
  }
  account_.slow_executor().Post(
      [this, operation = std::move(operation)] { PrepareAndRun(operation); });
}

void Engine::PrepareAndRun(const OperationPtr& operation) {
  Work& work = operation->work_;
  Progress& progress = operation->progress_;
  absl::Status status;
  if (work.needs_preparing) {
    if (!progress.cancelled) {
      status = operation->active().Prepare(account_, work);
    }
    if (progress.cancelled) status.Update(absl::CancelledError());
    if (status.ok() && !work.overwrites.empty()) {
      MutexLock lock(mutex_);
      NoteWrites(*operation);
      catalog_.Flush();
    }
  }
  if (status.ok() && !work.steps.empty()) operation->tentative_ = false;

  Storage unpinned;
  for (const Transfer& step : work.steps) {
    std::ranges::move(UnpinnedBlocks(step), std::back_inserter(unpinned));
  }
  if (!status.ok() || unpinned.empty()) return Run(operation, status);
  account_.slow_executor().Post([this, operation, unpinned]() mutable {
    absl::Status pinned;
    for (const BlockPtr& block : std::exchange(unpinned, {})) {
      pinned.Update(block->Pin());
    }
    Run(operation, pinned);
  });
}

void Engine::Run(const OperationPtr& operation, const absl::Status& prepared) {
  // Only device work tells a refusal by the driver from a fatal error.
  if (ReasonOf(prepared) == Reason::kDeviceFailed) {
    fabric_.Probe(fabric_.shared_lanes(account_.devices().front()));
  }
  Progress& progress = operation->progress_;
  if (auto errand = std::exchange(operation->work_.errand, nullptr)) {
    operation->running_steps_ = 1;
    return errand(progress, [this, operation](const absl::Status& status) {
      EndStep(operation, status);
    });
  }
  // Once the last step is submitted, the operation may end at any moment.
  auto steps = std::move(operation->work_.steps);
  if (!prepared.ok()) steps.clear();
  operation->running_steps_ = std::max<size_t>(steps.size(), 1);
  if (steps.empty()) return EndStep(operation, prepared);
  for (const Transfer& step : steps) progress.bytes_total += step.size;
  for (Transfer& step : steps) {
    step.tenant = reinterpret_cast<uintptr_t>(&account_);
    step.client = operation->caller_.lease != 0 ? operation->caller_.lease
                                                : operation->id_;
    fabric_.Submit(std::move(step), progress,
                   [this, operation](const absl::Status& landed) {
                     EndStep(operation, landed);
                   });
  }
}

void Engine::EndStep(OperationPtr operation, const absl::Status& status) {
  Agenda agenda;
  {
    MutexLock lock(mutex_);
    absl::Status& outcome = operation->status_;
    // A fatal error matters more than a cancellation.
    if (!status.ok() && (outcome.ok() || absl::IsCancelled(outcome))) {
      outcome = status;
    }
    if (--operation->running_steps_ > 0) return;
    const bool goes_on = outcome.ok() && operation->prelude_ != nullptr;
    if (goes_on) outcome = EndPrelude(*operation);
    if (goes_on && operation->progress_.cancelled) {
      outcome = absl::CancelledError();
    }
    if (absl::IsCancelled(outcome)) outcome = Cancelled(*operation);
    goes_on ? Check(operation, agenda)
            : agenda.to_reply.push_back(std::move(operation));
    Settle(agenda);
  }
  Perform(agenda);
}

void Engine::Reply(Operation& operation) {
  Task reply = operation.tentative_
                   ? Task([] {})
                   : operation.verb_->TakeReply(operation.status_);
  operation.verb_.reset();
  operation.prelude_.reset();
  operation.work_.prelude.reset();
  operation.work_.steps.clear();
  if (!operation.frees_memory_) {
    SendReply(std::move(reply));
    return;
  }
  // The caller may count on the memory being back.
  fabric_.brief_executor().Post([this, reply = std::move(reply)]() mutable {
    fabric_.FinishFreeing();
    SendReply(std::move(reply));
  });
}

void Engine::SendReply(Task reply) {
  std::exchange(reply, nullptr)();
  MutexLock lock(mutex_);
  if (--unreplied_ == 0) all_replied_.NotifyAll();
}

}  // namespace peercopy
