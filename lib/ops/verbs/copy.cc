#include <algorithm>
#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/destination.h"
#include "lib/ops/verbs/raiser.h"
#include "lib/ops/verbs/remote.h"

namespace peercopy::verbs {
namespace {

class CopyVerb final : public VerbReturning<CopyResult> {
 public:
  CopyVerb(CopySpec spec, Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        source_(std::move(spec.source), false, spec.source_lease_id),
        range_{spec.source_offset, spec.size},
        size_is_limit_(spec.size_is_limit && spec.size),
        destination_({std::move(spec.destination), spec.destination_offset,
                      std::move(spec.new_buffer)},
                     spec.route, spec.assign),
        raiser_(std::move(spec.raise_counter)) {
    if (!spec.through.empty()) {
      through_ =
          std::make_unique<Through>(Target(std::move(spec.through), true));
    }
  }

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    RETURN_IF_ERROR(raiser_.Admit(scope, accesses));
    RETURN_IF_ERROR(source_.Admit(scope, SourceRange(), accesses));
    if (through_ != nullptr) {
      RETURN_IF_ERROR(through_->target.AdmitWhole(scope, accesses));
    }
    return destination_.Admit(scope, range_.size, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(Target::Checked from,
                     source_.Check(scope, SourceRange(), work));
    if (size_is_limit_ && from.range.size() > *range_.size) {
      return Error(Reason::kOutOfRange,
                   "the source's %d bytes do not fit the destination's %d",
                   from.range.size(), *range_.size);
    }
    RETURN_IF_ERROR(destination_.Check(scope, from, work));
    if (through_ != nullptr) {
      RETURN_IF_ERROR(CheckThrough(scope, from.range.size(), work));
    }
    from_ = std::move(from);
    if (!work.needs_preparing) AddStep(work);
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    RETURN_IF_ERROR(destination_.Prepare(account, from_.region, work));
    if (through_ != nullptr) {
      RETURN_IF_ERROR(through_->sizing.Prepare(account, work));
    }
    AddStep(work);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(result(), destination_.Commit(scope, accepted_));
    result().counter_value = raiser_.Commit(scope);
    if (through_ == nullptr) return absl::OkStatus();
    // Its kernel may have been destroyed, which does the copy no harm.
    if (absl::StatusOr<BufferRecord> grown = through_->sizing.Finish(scope);
        grown.ok()) {
      scope.catalog.Commit(*std::move(grown));
    }
    return absl::OkStatus();
  }

 private:
  // The caller's own staging buffer.
  struct Through {
    Target target;
    Sizing sizing;
  };

  absl::Status CheckThrough(const Scope& scope, uint64_t size, Work& work) {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, through_->target.Find(scope));
    if (buffer->location != Location::kHost || buffer->mirrored ||
        buffer->base != 0) {
      return Error(Reason::kInvalidRequest,
                   "a copy goes through a plain host buffer, which %s is not",
                   buffer->label());
    }
    if (destination_.route() != Route::kStaged) {
      through_.reset();
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(
        through_->target.Check(scope, {0, std::min(size, buffer->size)}, work)
            .status());
    return through_->sizing.Check(scope, *buffer, std::max(size, buffer->size),
                                  size, work);
  }

  void AddStep(Work& work) {
    work.steps.push_back({std::move(from_.region), destination_.region(),
                          from_.range.size(), destination_.route()});
    if (through_ != nullptr) {
      work.steps.back().through =
          std::make_shared<const Region>(through_->sizing.region());
    }
  }

  Range SourceRange() const {
    return size_is_limit_ ? Range{range_.offset} : range_;
  }

  Target source_;
  const Range range_;
  const bool size_is_limit_;
  Destination destination_;
  const Raiser raiser_;
  std::unique_ptr<Through> through_;
  Target::Checked from_;
  Instant accepted_;
};

}  // namespace

VerbPtr Copy(CopySpec spec, Done<CopyResult> done) {
  if (IsRemote(spec)) return CopyRemotely(std::move(spec), std::move(done));
  return std::make_unique<CopyVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
