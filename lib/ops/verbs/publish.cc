#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class PublishVerb final : public VerbReturning<BufferInfo> {
 public:
  PublishVerb(BufferRef buffer, std::string name,
              std::optional<uint64_t> if_generation, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        target_(std::move(buffer), false),
        name_(std::move(name)),
        if_generation_(if_generation) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    RETURN_IF_ERROR(CheckName(name_));
    // Counts as a read of it all, so that the name comes to a finished buffer.
    RETURN_IF_ERROR(target_.Admit(scope, {}, accesses));
    for (const Access& claim : Accesses(accesses)) {
      // The buffer gives up the name that it has, or is waiting for.
      const absl::StatusOr<const BufferRecord*> buffer =
          scope.catalog.BufferById(claim.buffer);
      if (IsKey(claim.buffer) || (buffer.ok() && !(*buffer)->name.empty())) {
        accesses.push_back(
            {buffer.ok() ? KeyOfName((*buffer)->name) : claim.buffer,
             ByteRange::All(), true});
      }
      if (!IsKey(claim.buffer)) {
        accesses.push_back(
            {KeyOfName(name_), ByteRange::All(), true, claim.buffer});
      }
    }
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    RETURN_IF_ERROR(RefuseIfLent(*buffer, "published"));
    const BufferRecord* current = scope.catalog.BufferNamed(name_);
    const uint64_t generation = current ? current->generation : 0;
    if (if_generation_.value_or(generation) != generation) {
      return Error(Reason::kGenerationMismatch,
                   "%s is at generation %d, not %d", Quote(name_), generation,
                   *if_generation_);
    }
    BufferRecord record = *buffer;
    record.name = name_;
    record.generation = scope.catalog.NextGeneration(name_);
    record.lease = 0;
    result() = scope.catalog.Describe(record);
    scope.catalog.Commit(std::move(record));
    return absl::OkStatus();
  }

 private:
  Target target_;
  const std::string name_;
  const std::optional<uint64_t> if_generation_;
};

}  // namespace

VerbPtr Publish(BufferRef buffer, std::string name,
                std::optional<uint64_t> if_generation, Done<BufferInfo> done) {
  return std::make_unique<PublishVerb>(std::move(buffer), std::move(name),
                                       if_generation, std::move(done));
}

}  // namespace peercopy::verbs
