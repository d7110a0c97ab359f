#include "lib/base/layout.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class SetTensorsVerb final : public VerbReturning<BufferInfo> {
 public:
  SetTensorsVerb(BufferRef buffer, TensorSet set, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        target_(std::move(buffer), true),
        bytes_(FootprintOf(set)),
        set_(std::move(set)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    charge_ = scope.account.host_budget().Reserve(bytes_);
    if (!charge_) {
      return Error(Reason::kOutOfHostMemory,
                   "the host memory budget has no room to describe %d tensors",
                   set_.tensors.size());
    }
    return target_.AdmitWhole(scope, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    if (buffer->base != 0) {
      return Error(Reason::kInvalidRequest,
                   "%s is a view, and a set needs a buffer", buffer->label());
    }
    size_ = buffer->size;
    // A large set takes too long to check under the lock.
    work.needs_preparing = true;
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& /*account*/, Work& /*work*/) override {
    return CheckSet(set_, size_);
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    BufferRecord record = *buffer;
    record.meaning = {nullptr, Charged(std::move(set_), std::move(charge_)),
                      scope.operation};
    NoteChange(scope, record.id);
    result() = scope.catalog.Describe(record);
    scope.catalog.Commit(std::move(record));
    return absl::OkStatus();
  }

 private:
  Target target_;
  const uint64_t bytes_;
  TensorSet set_;
  Budget::Charge charge_{nullptr, {}};
  uint64_t size_ = 0;
};

class GetTensorsVerb final : public VerbReturning<Meaning> {
 public:
  GetTensorsVerb(BufferRef buffer, Done<Meaning> done)
      : VerbReturning(std::move(done)), buffer_(std::move(buffer)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    AwaitName(scope, buffer_, accesses);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer,
                     scope.catalog.FindBuffer(buffer_));
    result() = buffer->meaning;
    return buffer->Set().status();
  }

 private:
  const BufferRef buffer_;
};

}  // namespace

VerbPtr SetTensors(BufferRef buffer, TensorSet set, Done<BufferInfo> done) {
  return std::make_unique<SetTensorsVerb>(std::move(buffer), std::move(set),
                                          std::move(done));
}

VerbPtr GetTensors(BufferRef buffer, Done<Meaning> done) {
  return std::make_unique<GetTensorsVerb>(std::move(buffer), std::move(done));
}

}  // namespace peercopy::verbs
