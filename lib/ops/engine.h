#ifndef PEERCOPY_LIB_OPS_ENGINE_H_
#define PEERCOPY_LIB_OPS_ENGINE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/mutex.h"
#include "lib/catalog/catalog.h"
#include "lib/ops/meter.h"
#include "lib/ops/ordering.h"
#include "lib/ops/verb.h"
#include "lib/ops/write_watches.h"
#include "lib/transfer/fabric.h"

namespace peercopy {

// Waits for a counter or a name are counted apart, since they can last for
// ever.
inline constexpr uint64_t kMaxWaits = 16384;

// A submitted verb.
class Operation : private Ordering::Ticket {
 public:
  Id id() const { return id_; }
  const Progress& progress() const { return progress_; }

 private:
  friend class Engine;

  Verb& active() const { return prelude_ != nullptr ? *prelude_ : *verb_; }

  Id id_ = 0;
  Caller caller_;
  VerbPtr verb_;
  // While there is one, `work_` is its.
  VerbPtr prelude_;
  Accesses accesses_;
  Work work_;
  size_t running_steps_ = 0;
  // Set by TrySubmit() until the steps start.
  bool tentative_ = false;
  // Whether its work is a shipment. Unlike `work_`, it changes only under the
  // lock.
  bool by_courier_ = false;
  Progress progress_;
  // How it ends, once that is known.
  absl::Status status_;
  bool frees_memory_ = false;
};
using OperationPtr = std::shared_ptr<Operation>;

// An operation that is moving bytes, as monitoring.proto describes it.
struct RunningTransfer {
  Id id = 0;
  std::string source;
  std::string destination;
  uint64_t bytes_done = 0;
  uint64_t bytes_total = 0;
};

// Takes every operation of one tenant the same way:
//
//   admit -> order -> check -> prepare -> run -> commit -> reply
//
// Thread safe. One lock covers the records and the order, and is never held
// during a driver call or a reply.
class Engine {
 public:
  // Takes over what the keeper has of the account's tenant. Ids start after
  // `last_id`.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(Account& account,
                                                        Id last_id);
  // Leaves everything with the keeper.
  ~Engine();

  // The verb's reply may come before this returns.
  OperationPtr Submit(const Caller& caller, VerbPtr verb)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Starts the verb's steps now, on this thread. If it would have to wait or is
  // refused, gives null and drops it without a reply.
  OperationPtr TrySubmit(const Caller& caller, VerbPtr verb)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Asks it to stop. Its reply still comes only once its memory is quiet.
  void Cancel(Operation& operation) ABSL_LOCKS_EXCLUDED(mutex_);

  // From now on, new operations and all waits fail with `why`.
  void Refuse(const absl::Status& why) ABSL_LOCKS_EXCLUDED(mutex_);
  // After that: lets the pending ones run until `deadline`, cancels the rest
  // and waits for their replies. From then on nothing changes, and so leases
  // outlast their connections.
  void Drain(Instant deadline) ABSL_LOCKS_EXCLUDED(mutex_);
  // Why it takes no operations, if it does not.
  absl::Status status() const ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls `look` with the catalog, under the lock.
  template <typename Look>
  auto Inspect(Look look) const ABSL_LOCKS_EXCLUDED(mutex_) {
    MutexLock lock(mutex_);
    return look(catalog_);
  }
  uint64_t pending_operations() const ABSL_LOCKS_EXCLUDED(mutex_);
  Meter ReadMeter() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Oldest first.
  std::vector<RunningTransfer> ListTransfers(size_t most) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether callers that can wait should, to leave room for those that cannot.
  bool crowded() const { return crowded_; }
  // For copies between daemons. It must outlast those that are pending.
  void SetCourier(Courier* courier) { courier_ = courier; }

  Account& account() const { return account_; }
  Fabric& fabric() const { return fabric_; }
  Journal& journal() const { return *journal_; }
  // Whether an earlier worker could have given out `id`.
  bool MayBeEarlier(Id id) const { return id > oldest_id_ && id < first_id_; }

 private:
  // What is to be done after the lock is released.
  struct Agenda {
    absl::InlinedVector<OperationPtr, 2> to_start;
    absl::InlinedVector<OperationPtr, 2> to_reply;
  };

  Engine(Account& account, std::shared_ptr<Journal> journal, Id last_id)
      : account_(account),
        fabric_(account.fabric()),
        journal_(std::move(journal)),
        catalog_(last_id, *journal_) {}

  absl::Status Refusal() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Meter& MeterOf(const Operation& operation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return operation.caller_.is_courier ? unread_meter_ : meter_;
  }
  absl::Status Cancelled(const Operation& operation) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  OperationPtr Enter(const Caller& caller, VerbPtr verb, bool tentative)
      ABSL_LOCKS_EXCLUDED(mutex_);
  Scope ScopeOf(const Operation& operation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Admit(Operation& operation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // These put an operation on the agenda, to start or to reply.
  void Check(const OperationPtr& operation, Agenda& agenda)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RequestCancel(Operation& operation, Agenda& agenda)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Checks the verb, and any preludes that it asks for, until one has work to
  // do.
  absl::Status CheckVerb(Operation& operation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status EndPrelude(Operation& operation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteWrites(const Operation& operation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Park(const Operation& operation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Checks again those that are parked on keys from `first` to `last`.
  void Unpark(Id first, Id last, Agenda& agenda)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Commits and retires all that is to reply, and checks what that releases.
  void Settle(Agenda& agenda) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Retire(Operation& operation, Agenda& agenda)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CancelThoseOfEndedLeases(Agenda& agenda)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CollectGarbage(const Accesses& accesses)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void Perform(Agenda& agenda) ABSL_LOCKS_EXCLUDED(mutex_);
  void Start(OperationPtr operation) ABSL_LOCKS_EXCLUDED(mutex_);
  void PrepareAndRun(const OperationPtr& operation) ABSL_LOCKS_EXCLUDED(mutex_);
  void Run(const OperationPtr& operation, const absl::Status& prepared)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Ends the operation if that was its last step.
  void EndStep(OperationPtr operation, const absl::Status& status)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Reply(Operation& operation) ABSL_LOCKS_EXCLUDED(mutex_);
  void SendReply(Task reply) ABSL_LOCKS_EXCLUDED(mutex_);

  Account& account_;
  Fabric& fabric_;
  const std::shared_ptr<Journal> journal_;
  // The tenant's first, and this worker's.
  Id oldest_id_ = 0;
  Id first_id_ = 0;
  mutable Mutex mutex_;
  CondVar all_replied_;
  Catalog catalog_ ABSL_GUARDED_BY(mutex_);
  Ordering ordering_ ABSL_GUARDED_BY(mutex_);
  WriteWatches watches_ ABSL_GUARDED_BY(mutex_){catalog_};
  Meter meter_ ABSL_GUARDED_BY(mutex_);
  // Takes the courier's steps, whose bytes would otherwise count twice.
  Meter unread_meter_ ABSL_GUARDED_BY(mutex_);
  std::map<Id, OperationPtr> pending_ ABSL_GUARDED_BY(mutex_);
  // What each of the pending waits awaits, and its id.
  std::set<std::pair<Id, Id>> parked_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> crowded_ = false;
  std::atomic<Courier*> courier_ = nullptr;
  // Whether Drain() has run out of time.
  bool overdue_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t unreplied_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  bool drained_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_ENGINE_H_
