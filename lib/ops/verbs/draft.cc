#include "lib/ops/verbs/draft.h"

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {

void Draft::Admit(const Scope& scope, Accesses& accesses) {
  if (spec_.name.empty()) return;
  id_ = scope.catalog.NewId();
  accesses.push_back({KeyOfName(spec_.name), ByteRange::All(), true, id_});
}

absl::Status Draft::Check(const Scope& scope, uint64_t size,
                          const BufferRecord* like) {
  const Catalog& catalog = scope.catalog;
  if (spec_.name.empty() == (spec_.lease_id == 0)) {
    return Error(Reason::kInvalidRequest,
                 "a new buffer needs either a name or a lease");
  }
  if (spec_.lease_id == 0) RETURN_IF_ERROR(CheckName(spec_.name));
  RETURN_IF_ERROR(CheckOwner(scope));

  if (const BufferRecord* replaced = catalog.BufferNamed(spec_.name)) {
    name_was_taken_ = true;
    like = replaced;
  }
  const bool inherits = like != nullptr && spec_.kernel.empty();
  ASSIGN_OR_RETURN(const KernelRecord* kernel,
                   inherits ? catalog.kernel(like->kernel)
                            : catalog.FindKernel(spec_.kernel));
  if (!scope.account.MayUse(kernel->lanes->device)) {
    return Error(
        Reason::kNotAllowed,
        "the operator has taken the device of kernel %s from this tenant",
        Quote(kernel->name));
  }
  kernel_ = kernel->id;
  size_ = size;
  region_.lanes = kernel->lanes;
  region_.location =
      spec_.location.value_or(inherits ? like->location : Location::kDevice);
  return absl::OkStatus();
}

absl::Status Draft::Allocate(Account& account, uint64_t overwritten,
                             Work& work) {
  if (size_ == 0) return absl::OkStatus();
  absl::StatusOr<BlockPtr> block = account.allocator(region_.lanes->device)
                                       .Allocate(region_.location, size_);
  RETURN_IF_ERROR(name_was_taken_ ? ExplainReplacing(block.status(), spec_.name)
                                  : block.status());
  region_.storage = {*block};
  ZeroNewBlock(region_, overwritten, work);
  return absl::OkStatus();
}

absl::Status Draft::Borrow(Account& account, const ForeignMemory& memory) {
  ASSIGN_OR_RETURN(region_.storage.emplace_back(),
                   account.allocator(region_.lanes->device).Borrow(memory));
  loan_ = std::make_shared<const ForeignMemory>(memory);
  return absl::OkStatus();
}

absl::Status Draft::CanCommit(const Scope& scope, uint64_t others) const {
  if (scope.catalog.kernel(kernel_) != nullptr) {
    return CheckOwner(scope, others);
  }
  return Error(Reason::kKernelNotFound,
               "the new buffer's kernel was destroyed meanwhile");
}

absl::StatusOr<BufferInfo> Draft::Commit(const Scope& scope) {
  Catalog& catalog = scope.catalog;
  RETURN_IF_ERROR(CanCommit(scope));
  BufferRecord record{
      .id = id_ != 0 ? id_ : catalog.NewId(),
      .kernel = kernel_,
      .name = spec_.name,
      .generation = spec_.name.empty() ? 0 : catalog.NextGeneration(spec_.name),
      .lease = spec_.lease_id,
      .location = region_.location,
      .size = size_,
      .storage = std::move(region_.storage),
      .loan = loan_,
      .tag = scope.caller.tag};
  BufferInfo info = catalog.Describe(record);
  catalog.Commit(std::move(record));
  return info;
}

absl::Status Draft::CheckOwner(const Scope& scope, uint64_t others) const {
  const Catalog& catalog = scope.catalog;
  RETURN_IF_ERROR(CheckCount(catalog.buffer_count() + others,
                             scope.account.quota().buffers, kMaxBuffers,
                             "buffers"));
  if (spec_.lease_id != 0) return catalog.FindLease(spec_.lease_id).status();
  if (!replaces_ && catalog.BufferNamed(spec_.name) != nullptr) {
    return Error(Reason::kNameTaken, "there is already a buffer named %s",
                 Quote(spec_.name));
  }
  return absl::OkStatus();
}

}  // namespace peercopy::verbs
