#include "server/rpc/operations.h"

#include <chrono>
#include <utility>

#include "grpcpp/alarm.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/convert.h"
#include "lib/wire/transport.h"
#include "server/local/session.h"
#include "server/rpc/gate.h"
#include "server/rpc/request_log.h"

namespace peercopy {
namespace {

class WaitCall final : public grpc::ServerUnaryReactor {
 public:
  WaitCall(grpc::CallbackServerContext& context,
           absl::StatusOr<TrackedCopyPtr> copy, v1::Operation* out)
      : copy_(std::move(copy)) {
    if (!copy_.ok()) {
      Finish(wire::ToGrpc(copy_.status(), context));
      return;
    }
    token_ = (*copy_)->WhenDone([this, out] {
      (*copy_)->Describe(out);
      Finish(out->done() ? grpc::Status::OK : grpc::Status::CANCELLED);
    });
  }

 private:
  void OnCancel() override {
    if (copy_.ok()) (*copy_)->CallEarly(token_);
  }
  void OnDone() override { delete this; }

  const absl::StatusOr<TrackedCopyPtr> copy_;
  uint64_t token_ = 0;
};

class WatchCall final
    : public grpc::ServerWriteReactor<v1::WatchOperationResponse> {
 public:
  WatchCall(grpc::CallbackServerContext& context,
            absl::StatusOr<TrackedCopyPtr> copy) {
    if (!copy.ok()) {
      Finish(wire::ToGrpc(copy.status(), context));
      return;
    }
    copy_ = *std::move(copy);
    Report();
  }

 private:
  static constexpr std::chrono::milliseconds kInterval{100};

  void Report() {
    copy_->Describe(message_.mutable_operation());
    StartWrite(&message_);
  }

  void OnWriteDone(bool ok) override {
    if (!ok || message_.operation().done()) {
      return Finish(ok ? grpc::Status::OK : grpc::Status::CANCELLED);
    }
    const uint64_t token = copy_->WhenDone([this] { Report(); });
    MutexLock lock(mutex_);
    alarm_.emplace().Set(
        std::chrono::system_clock::now() + kInterval,
        [copy = copy_, token](bool) { copy->CallEarly(token); });
  }
  void OnDone() override { delete this; }

  TrackedCopyPtr copy_;
  v1::WatchOperationResponse message_;
  Mutex mutex_;
  std::optional<grpc::Alarm> alarm_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void TrackedCopy::Describe(v1::Operation* out) const {
  MutexLock lock(mutex_);
  out->set_id(operation_->id());
  out->set_done(outcome_.has_value());
  out->set_bytes_done(operation_->progress().bytes_done);
  out->set_bytes_total(operation_->progress().bytes_total);
  if (!outcome_) return;
  if (!outcome_->ok()) {
    return wire::ToProto(outcome_->status(), out->mutable_error());
  }
  wire::ToProto(**outcome_, out->mutable_result());
}

uint64_t TrackedCopy::WhenDone(Task task) {
  {
    MutexLock lock(mutex_);
    if (!outcome_) {
      waiters_[++last_token_] = std::move(task);
      return last_token_;
    }
  }
  task();
  return 0;
}

void TrackedCopy::CallEarly(uint64_t token) {
  Task task;
  {
    MutexLock lock(mutex_);
    if (auto waiter = waiters_.extract(token)) {
      task = std::move(waiter.mapped());
    }
  }
  if (task) task();
}

void TrackedCopy::Complete(absl::StatusOr<CopyResult> outcome) {
  absl::flat_hash_map<uint64_t, Task> waiters;
  {
    MutexLock lock(mutex_);
    outcome_ = std::move(outcome);
    waiters.swap(waiters_);
  }
  for (auto& [token, task] : waiters) task();
}

absl::Status TrackedCopy::status() const {
  MutexLock lock(mutex_);
  return outcome_ ? outcome_->status() : absl::OkStatus();
}

absl::StatusOr<TrackedCopyPtr> OperationTable::Start(const Caller& caller,
                                                     MakeVerb make_verb) {
  auto copy = std::make_shared<TrackedCopy>();
  ASSIGN_OR_RETURN(VerbPtr verb,
                   make_verb([copy](absl::StatusOr<CopyResult> outcome) {
                     copy->Complete(std::move(outcome));
                   }));
  copy->operation_ = engine_.Submit(caller, std::move(verb));
  RETURN_IF_ERROR(copy->status());
  const Id id = copy->operation_->id();
  {
    MutexLock lock(mutex_);
    copies_[id] = copy;
  }
  copy->WhenDone([this, id] { NoteFinished(id); });
  return copy;
}

absl::StatusOr<TrackedCopyPtr> OperationTable::Find(Id id) const {
  MutexLock lock(mutex_);
  if (const auto found = copies_.find(id); found != copies_.end()) {
    return found->second;
  }
  if (engine_.MayBeEarlier(id)) {
    return Error(Reason::kOutcomeUnknown,
                 "operation %d is from before the daemon's worker was "
                 "replaced, and may or may not have taken effect",
                 id);
  }
  return Error(Reason::kOperationNotFound,
               "there is no operation %d; the last %d finished ones are kept",
               id, kRememberedRequests);
}

void OperationTable::NoteFinished(Id id) {
  MutexLock lock(mutex_);
  finished_.push_back(id);
  if (finished_.size() <= kRememberedRequests) return;
  copies_.erase(finished_.front());
  finished_.pop_front();
}

grpc::ServerUnaryReactor* AnswerWhenDone(grpc::CallbackServerContext& context,
                                         absl::StatusOr<TrackedCopyPtr> copy,
                                         v1::Operation* out) {
  return new WaitCall(context, std::move(copy), out);
}

grpc::ServerWriteReactor<v1::WatchOperationResponse>* ReportUntilDone(
    grpc::CallbackServerContext& context, absl::StatusOr<TrackedCopyPtr> copy) {
  return new WatchCall(context, std::move(copy));
}

}  // namespace peercopy
