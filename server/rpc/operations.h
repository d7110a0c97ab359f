// Copies that outlive the call that started them.

#ifndef PEERCOPY_SERVER_RPC_OPERATIONS_H_
#define PEERCOPY_SERVER_RPC_OPERATIONS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "grpcpp/support/server_callback.h"
#include "lib/base/executor.h"
#include "lib/base/mutex.h"
#include "lib/ops/engine.h"
#include "peercopy/v1/peercopy.pb.h"
#include "server/rpc/grpc_server.h"

namespace peercopy {

// Thread safe.
class TrackedCopy {
 public:
  Operation& operation() const { return *operation_; }
  void Describe(v1::Operation* out) const ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls `task` once: when the copy is done, or at CallEarly() with the token.
  uint64_t WhenDone(Task task) ABSL_LOCKS_EXCLUDED(mutex_);
  void CallEarly(uint64_t token) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  friend class OperationTable;

  void Complete(absl::StatusOr<CopyResult> outcome) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status status() const ABSL_LOCKS_EXCLUDED(mutex_);

  OperationPtr operation_;
  mutable Mutex mutex_;
  std::optional<absl::StatusOr<CopyResult>> outcome_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, Task> waiters_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_token_ ABSL_GUARDED_BY(mutex_) = 0;
};
using TrackedCopyPtr = std::shared_ptr<TrackedCopy>;

// The running copies and the latest finished ones. Thread safe.
class OperationTable {
 public:
  explicit OperationTable(Engine& engine) : engine_(engine) {}

  using MakeVerb = absl::FunctionRef<absl::StatusOr<VerbPtr>(Done<CopyResult>)>;
  absl::StatusOr<TrackedCopyPtr> Start(const Caller& caller, MakeVerb make_verb)
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<TrackedCopyPtr> Find(Id id) const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void NoteFinished(Id id) ABSL_LOCKS_EXCLUDED(mutex_);

  Engine& engine_;
  mutable Mutex mutex_;
  absl::flat_hash_map<Id, TrackedCopyPtr> copies_ ABSL_GUARDED_BY(mutex_);
  std::deque<Id> finished_ ABSL_GUARDED_BY(mutex_);
};

// Each of these answers a call about `copy`, or with its error.
grpc::ServerUnaryReactor* AnswerWhenDone(grpc::CallbackServerContext& context,
                                         absl::StatusOr<TrackedCopyPtr> copy,
                                         v1::Operation* out);
grpc::ServerWriteReactor<v1::WatchOperationResponse>* ReportUntilDone(
    grpc::CallbackServerContext& context, absl::StatusOr<TrackedCopyPtr> copy);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_OPERATIONS_H_
