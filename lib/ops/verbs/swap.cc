#include <array>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class SwapVerb final : public VerbReturning<BufferPair> {
 public:
  SwapVerb(BufferRef first, BufferRef second, Done<BufferPair> done)
      : VerbReturning(std::move(done)),
        targets_{Target(std::move(first), true),
                 Target(std::move(second), true)} {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    for (Target& target : targets_) {
      RETURN_IF_ERROR(target.AdmitWhole(scope, accesses));
    }
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord first, Swappable(scope, targets_[0]));
    ASSIGN_OR_RETURN(const BufferRecord second, Swappable(scope, targets_[1]));
    result() = {Become(scope, first, second), Become(scope, second, first)};
    return absl::OkStatus();
  }

 private:
  static absl::StatusOr<BufferRecord> Swappable(const Scope& scope,
                                                const Target& target) {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target.Find(scope));
    if (buffer->base != 0) {
      return Error(Reason::kInvalidRequest,
                   "%s is a view, which has no memory of its own to swap",
                   buffer->label());
    }
    RETURN_IF_ERROR(RefuseIfFixed(scope, *buffer, "swapped"));
    return *buffer;
  }

  // The kernel goes with the memory.
  static BufferInfo Become(const Scope& scope, const BufferRecord& self,
                           BufferRecord contents) {
    contents.id = self.id;
    contents.name = self.name;
    contents.generation = self.generation;
    contents.lease = self.lease;
    contents.tag = self.tag;
    NoteChange(scope, self.id);
    BufferInfo info = scope.catalog.Describe(contents);
    scope.catalog.Commit(std::move(contents));
    return info;
  }

  std::array<Target, 2> targets_;
};

}  // namespace

VerbPtr Swap(BufferRef first, BufferRef second, Done<BufferPair> done) {
  return std::make_unique<SwapVerb>(std::move(first), std::move(second),
                                    std::move(done));
}

}  // namespace peercopy::verbs
