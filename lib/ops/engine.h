#ifndef PEERCOPY_LIB_OPS_ENGINE_H_
#define PEERCOPY_LIB_OPS_ENGINE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "lib/base/mutex.h"
#include "lib/catalog/catalog.h"
#include "lib/ops/ordering.h"
#include "lib/ops/verb.h"
#include "lib/ops/write_watches.h"
#include "lib/transfer/fabric.h"

namespace peercopy {

inline constexpr uint64_t kMaxPendingOperations = 16384;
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

  Id id_ = 0;
  Caller caller_;
  VerbPtr verb_;
  Accesses accesses_;
  Work work_;
  size_t running_steps_ = 0;
  // Set by TrySubmit() until the steps start.
  bool tentative_ = false;
  Progress progress_;
  // How it ends, once that is known.
  absl::Status status_;
  bool frees_memory_ = false;
};
using OperationPtr = std::shared_ptr<Operation>;

// Takes every operation the same way:
//
//   admit -> order -> check -> prepare -> run -> commit -> reply
//
// Thread safe. One lock covers the records and the order, and is never held
// during a driver call or a reply.
class Engine {
 public:
  // Makes a kernel for each device. Ids start after `last_id`.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(
      std::unique_ptr<Fabric> fabric, Id last_id);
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

  // Refuses new operations, gives the pending ones `grace` to finish, cancels
  // the rest and waits for their replies.
  void Drain(Duration grace) ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls `look` with the catalog, under the lock.
  template <typename Look>
  auto Inspect(Look look) const ABSL_LOCKS_EXCLUDED(mutex_) {
    MutexLock lock(mutex_);
    return look(catalog_);
  }
  uint64_t pending_operations() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether callers that can wait should, to leave room for those that cannot.
  bool crowded() const { return crowded_; }
  Fabric& fabric() const { return *fabric_; }

 private:
  // What is to be done after the lock is released.
  struct Agenda {
    absl::InlinedVector<OperationPtr, 2> to_start;
    absl::InlinedVector<OperationPtr, 2> to_reply;
  };

  Engine(std::unique_ptr<Fabric> fabric, Id last_id)
      : fabric_(std::move(fabric)), catalog_(last_id) {}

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
  // Ends the operation if that was its last step.
  void EndStep(OperationPtr operation, const absl::Status& status)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Reply(Operation& operation) ABSL_LOCKS_EXCLUDED(mutex_);
  void SendReply(Task reply) ABSL_LOCKS_EXCLUDED(mutex_);

  const std::unique_ptr<Fabric> fabric_;
  mutable Mutex mutex_;
  CondVar all_replied_;
  Catalog catalog_ ABSL_GUARDED_BY(mutex_);
  Ordering ordering_ ABSL_GUARDED_BY(mutex_);
  WriteWatches watches_ ABSL_GUARDED_BY(mutex_);
  std::map<Id, OperationPtr> pending_ ABSL_GUARDED_BY(mutex_);
  // What each of the pending waits awaits, and its id.
  std::set<std::pair<Id, Id>> parked_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> crowded_ = false;
  uint64_t unreplied_ ABSL_GUARDED_BY(mutex_) = 0;
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_ENGINE_H_
