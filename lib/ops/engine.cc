#include "lib/ops/engine.h"

#include <utility>

#include "absl/memory/memory.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

absl::Status ShuttingDown() {
  return Error(Reason::kShuttingDown, "the daemon is shutting down");
}

absl::Status Cancelled(const Progress& progress, const Work& work) {
  if (work.overwrites.empty() || progress.bytes_done == 0) {
    return Error(Reason::kCancelled, "cancelled; nothing was changed");
  }
  return Error(
      Reason::kInterrupted,
      "cancelled after %d of %d bytes; the destination range is partly written",
      progress.bytes_done.load(), progress.bytes_total.load());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(
    std::unique_ptr<Fabric> fabric, Id last_id) {
  auto engine = absl::WrapUnique(new Engine(std::move(fabric), last_id));
  for (int device = 0; device < engine->fabric().device_count(); ++device) {
    ASSIGN_OR_RETURN(std::shared_ptr<Lanes> lanes,
                     engine->fabric().OpenLanes(device, /*dedicated=*/false));
    const DeviceInfo& info = engine->fabric().info(device);
    MutexLock lock(engine->mutex_);
    engine->catalog_.Commit(KernelRecord{.id = engine->catalog_.NewId(),
                                         .name = info.kernel,
                                         .device_uuid = info.uuid,
                                         .built_in = true,
                                         .lanes = std::move(lanes)});
  }
  return engine;
}

Engine::~Engine() { Drain(Duration::zero()); }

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

void Engine::Drain(Duration grace) {
  Agenda agenda;
  {
    MutexLock lock(mutex_);
    draining_ = true;
    Unpark(0, ~Id{0}, agenda);
    Settle(agenda);
  }
  Perform(agenda);
  std::map<Id, OperationPtr> late;
  {
    Clock clock;
    const Instant deadline = clock.Now() + grace;
    MutexLock lock(mutex_);
    while (unreplied_ > 0 && clock.Now() < deadline) {
      all_replied_.WaitFor(mutex_, deadline - clock.Now());
    }
    late = pending_;
  }
  // Newest first, so that cancelling one does not start those behind it.
  for (auto next = late.rbegin(); next != late.rend(); ++next) {
    Cancel(*next->second);
  }
  MutexLock lock(mutex_);
  while (unreplied_ > 0) all_replied_.Wait(mutex_);
}

uint64_t Engine::pending_operations() const {
  MutexLock lock(mutex_);
  return unreplied_;
}

Scope Engine::ScopeOf(const Operation& operation) {
  return {operation.caller_, operation.id_, catalog_,
          ordering_,         watches_,      *fabric_};
}

absl::Status Engine::Admit(Operation& operation) {
  if (!operation.verb_->releases()) {
    RETURN_IF_ERROR(fabric_->health().status());
    if (draining_) return ShuttingDown();
    if (pending_.size() - parked_.size() >= kMaxPendingOperations) {
      return Error(Reason::kLimitReached,
                   "%d operations are pending, which is the limit",
                   kMaxPendingOperations);
    }
  }
  if (operation.caller_.lease != 0) {
    RETURN_IF_ERROR(catalog_.FindLease(operation.caller_.lease).status());
  }
  return operation.verb_->Admit(ScopeOf(operation), operation.accesses_);
}

void Engine::Check(const OperationPtr& operation, Agenda& agenda) {
  Work& work = operation->work_;
  absl::Status& status = operation->status_;
  if (!operation->verb_->releases()) status = fabric_->health().status();
  if (status.ok()) status = operation->verb_->Check(ScopeOf(*operation), work);
  if (status.ok() && work.awaits != 0) {
    status = Park(*operation);
    if (status.ok()) return;
  }
  if (operation->tentative_ && work.needs_preparing && !work.prepares_quickly) {
    status.Update(absl::CancelledError());
  }
  if (!status.ok() || (work.steps.empty() && !work.needs_preparing)) {
    agenda.to_reply.push_back(operation);
    return;
  }
  if (!work.needs_preparing) NoteWrites(*operation);
  agenda.to_start.push_back(operation);
}

void Engine::NoteWrites(const Operation& operation) {
  for (const Access& write : operation.work_.overwrites) {
    watches_.NoteWrite(write.buffer, write.range, operation.id_);
  }
}

absl::Status Engine::Park(const Operation& operation) {
  if (draining_) return ShuttingDown();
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
  const bool idle = operation.waiting() ||
                    parked_.erase({operation.work_.awaits, operation.id_}) > 0;
  if (!idle || !operation.status_.ok()) return;
  operation.status_ = Cancelled(operation.progress_, operation.work_);
  agenda.to_reply.push_back(pending_.at(operation.id_));
}

void Engine::Settle(Agenda& agenda) {
  // Retiring one operation can append others.
  for (size_t next = 0; next < agenda.to_reply.size(); ++next) {
    Retire(*agenda.to_reply[next], agenda);
  }
  crowded_.store(pending_.size() - parked_.size() >= kMaxPendingOperations / 2,
                 std::memory_order_relaxed);
}

void Engine::Retire(Operation& operation, Agenda& agenda) {
  const uint64_t erasures = catalog_.erasures();
  const uint64_t leases = catalog_.lease_count();
  if (operation.status_.ok()) {
    operation.status_ = operation.verb_->Commit(ScopeOf(operation));
  }
  pending_.erase(operation.id_);
  for (Ordering::Ticket* ticket : ordering_.Leave(operation)) {
    const auto& released = static_cast<Operation&>(*ticket);
    // One that was cancelled while it waited is on the agenda already.
    if (released.status_.ok()) Check(pending_.at(released.id_), agenda);
  }
  if (catalog_.lease_count() < leases) CancelThoseOfEndedLeases(agenda);
  for (const Id key : catalog_.TakeRisen()) Unpark(key, key, agenda);
  if (fabric_->health().failed()) Unpark(0, ~Id{0}, agenda);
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
  for (const Id suspect : catalog_.TakeSuspects()) collect(suspect);
  for (const Access& access : accesses) collect(access.buffer);
}

void Engine::Perform(Agenda& agenda) {
  for (OperationPtr& operation : agenda.to_start) Start(std::move(operation));
  for (const OperationPtr& operation : agenda.to_reply) Reply(*operation);
}

void Engine::Start(OperationPtr operation) {
  if (!operation->work_.needs_preparing || operation->work_.prepares_quickly) {
    return PrepareAndRun(operation);
  }
  fabric_->slow_executor().Post(
      [this, operation = std::move(operation)] { PrepareAndRun(operation); });
}

void Engine::PrepareAndRun(const OperationPtr& operation) {
  Work& work = operation->work_;
  Progress& progress = operation->progress_;
  absl::Status status;
  if (work.needs_preparing) {
    if (!progress.cancelled) status = operation->verb_->Prepare(*fabric_, work);
    // Only device work tells a refusal by the driver from a fatal error.
    if (ReasonOf(status) == Reason::kDeviceFailed) {
      fabric_->Probe(Inspect([](const Catalog& catalog) {
        return (*catalog.FindKernel(""))->lanes;
      }));
    }
    if (progress.cancelled) status.Update(absl::CancelledError());
    if (status.ok() && !work.overwrites.empty()) {
      MutexLock lock(mutex_);
      NoteWrites(*operation);
    }
  }
  // Once the last step is submitted, the operation may end at any moment.
  auto steps = std::move(work.steps);
  if (!status.ok()) steps.clear();
  operation->running_steps_ = std::max<size_t>(steps.size(), 1);
  if (steps.empty()) return EndStep(operation, status);
  operation->tentative_ = false;
  for (const Transfer& step : steps) progress.bytes_total += step.size;
  for (Transfer& step : steps) {
    step.client = operation->caller_.lease != 0 ? operation->caller_.lease
                                                : operation->id_;
    fabric_->Submit(std::move(step), progress,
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
    if (absl::IsCancelled(outcome)) {
      outcome = Cancelled(operation->progress_, operation->work_);
    }
    agenda.to_reply.push_back(std::move(operation));
    Settle(agenda);
  }
  Perform(agenda);
}

void Engine::Reply(Operation& operation) {
  Task reply = operation.tentative_
                   ? Task([] {})
                   : operation.verb_->TakeReply(operation.status_);
  operation.verb_.reset();
  operation.work_.steps.clear();
  if (!operation.frees_memory_) {
    SendReply(std::move(reply));
    return;
  }
  // The caller may count on the memory being back.
  fabric_->brief_executor().Post([this, reply = std::move(reply)]() mutable {
    fabric_->FinishFreeing();
    SendReply(std::move(reply));
  });
}

void Engine::SendReply(Task reply) {
  std::exchange(reply, nullptr)();
  MutexLock lock(mutex_);
  if (--unreplied_ == 0) all_replied_.NotifyAll();
}

}  // namespace peercopy
