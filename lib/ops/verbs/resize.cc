#include "lib/base/layout.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/sizing.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

// Resizes, and with a layout reshapes. A view changes within its base, whose
// bytes stay as they are.
class ResizeVerb final : public VerbReturning<BufferInfo> {
 public:
  ResizeVerb(BufferRef buffer, absl::StatusOr<uint64_t> size,
             std::shared_ptr<const Layout> layout, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        target_(std::move(buffer), true),
        size_(std::move(size)),
        layout_(std::move(layout)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    RETURN_IF_ERROR(size_.status());
    return target_.AdmitWhole(scope, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    return buffer->base != 0 ? absl::OkStatus()
                             : sizing_.Check(scope, *buffer, *size_, 0, work);
  }

  absl::Status Prepare(Account& account, Work& work) override {
    return sizing_.Prepare(account, work);
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* found, target_.Find(scope));
    BufferRecord record = *found;
    const BufferRecord& owner = scope.catalog.OwnerOf(*found);
    const Id owner_id = owner.id;
    if (record.base == 0) {
      ASSIGN_OR_RETURN(record, sizing_.Finish(scope));
    } else if (std::exchange(record.size, *size_) != *size_) {
      record.meaning = {};
    }
    if (layout_ != nullptr) record.meaning = {layout_};
    if (record.base != 0) RETURN_IF_ERROR(CheckFits(record, owner));
    if (record.base != 0 || layout_ != nullptr) {
      NoteChange(scope, owner_id, record.offset);
    }
    result() = scope.catalog.Describe(record);
    scope.catalog.Commit(std::move(record));
    return absl::OkStatus();
  }

 private:
  Target target_;
  const absl::StatusOr<uint64_t> size_;
  const std::shared_ptr<const Layout> layout_;
  Sizing sizing_;
};

}  // namespace

VerbPtr Resize(BufferRef buffer, uint64_t size, Done<BufferInfo> done) {
  return std::make_unique<ResizeVerb>(std::move(buffer), size, nullptr,
                                      std::move(done));
}

VerbPtr Reshape(BufferRef buffer, const Layout& layout, Done<BufferInfo> done) {
  return std::make_unique<ResizeVerb>(std::move(buffer), SpanOf(layout),
                                      std::make_shared<const Layout>(layout),
                                      std::move(done));
}

}  // namespace peercopy::verbs
