#include <algorithm>

#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/draft.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class ViewVerb final : public VerbReturning<BufferInfo> {
 public:
  ViewVerb(ViewSpec spec, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        spec_(std::move(spec)),
        base_(spec_.base, false) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    if (!spec_.tensor.empty() &&
        (spec_.layout || spec_.range.offset != 0 || spec_.range.size)) {
      return Error(
          Reason::kInvalidRequest,
          "a view takes a tensor's name, or a range and a layout, not both");
    }
    RETURN_IF_ERROR(base_.Admit(scope, {}, accesses));
    // Until it exists, what is sent to its name claims its base.
    for (const Access& claim : Accesses(accesses)) {
      if (!spec_.name.empty() && !IsKey(claim.buffer)) {
        accesses.push_back(
            {KeyOfName(spec_.name), ByteRange::All(), true, claim.buffer});
      }
    }
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    Catalog& catalog = scope.catalog;
    RETURN_IF_ERROR(
        CheckKeeper(scope, spec_.name, spec_.lease_id, /*replaces=*/false));
    ASSIGN_OR_RETURN(const BufferRecord* base, base_.Find(scope));
    RETURN_IF_ERROR(RefuseIfLent(*base, "viewed"));
    if (!spec_.tensor.empty()) RETURN_IF_ERROR(TakeTensor(*base));
    if (spec_.layout) {
      ASSIGN_OR_RETURN(const uint64_t span, SpanOf(*spec_.layout));
      RETURN_IF_ERROR(
          CheckSpan(*spec_.layout, spec_.range.size.value_or(span)));
      spec_.range.size = span;
    }
    ASSIGN_OR_RETURN(const ByteRange range, CheckWithin(spec_.range, base->size,
                                                        base->name, base->id));
    const BufferRecord& owner = catalog.OwnerOf(*base);
    BufferRecord view{.id = catalog.NewId(),
                      .name = spec_.name,
                      .generation = spec_.name.empty()
                                        ? 0
                                        : catalog.NextGeneration(spec_.name),
                      .lease = spec_.lease_id,
                      .size = range.size(),
                      .tag = scope.caller.tag,
                      .base = owner.id,
                      .offset = base->offset + range.begin};
    if (spec_.layout) {
      view.meaning = {std::make_shared<const Layout>(*spec_.layout)};
    }
    RETURN_IF_ERROR(CheckFits(view, owner));
    result() = catalog.Describe(view);
    catalog.Commit(std::move(view));
    return absl::OkStatus();
  }

 private:
  absl::Status TakeTensor(const BufferRecord& base) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const TensorSet> set, base.Set());
    const auto found =
        std::ranges::find(set->tensors, spec_.tensor, &TensorInfo::name);
    if (found == set->tensors.end()) {
      return Error(Reason::kBufferNotFound, "%s has no tensor named %s",
                   base.label(), Quote(spec_.tensor));
    }
    spec_.range = {found->offset};
    spec_.layout = found->layout;
    return absl::OkStatus();
  }

  ViewSpec spec_;
  Target base_;
};

}  // namespace

VerbPtr CreateView(ViewSpec spec, Done<BufferInfo> done) {
  return std::make_unique<ViewVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
