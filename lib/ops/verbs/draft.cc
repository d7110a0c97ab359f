#include "lib/ops/verbs/draft.h"

#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {

absl::Status CheckKeeper(const Scope& scope, const std::string& name, Id lease,
                         bool replaces, uint64_t others) {
  const Catalog& catalog = scope.catalog;
  if (name.empty() == (lease == 0)) {
    return Error(Reason::kInvalidRequest,
                 "a new buffer needs either a name or a lease");
  }
  if (lease == 0) RETURN_IF_ERROR(CheckName(name));
  RETURN_IF_ERROR(CheckCount(catalog.buffer_count() + others,
                             scope.account.quota().buffers, kMaxBuffers,
                             "buffers"));
  if (lease != 0) return catalog.FindLease(lease).status();
  if (replaces || catalog.BufferNamed(name) == nullptr) return absl::OkStatus();
  return Error(Reason::kNameTaken, "there is already a buffer named %s",
               Quote(name));
}

absl::Status CheckMayUse(const Scope& scope, const KernelRecord& kernel) {
  if (scope.account.MayUse(kernel.lanes->device)) return absl::OkStatus();
  return Error(
      Reason::kNotAllowed,
      "the operator has taken the device of kernel %s from this tenant",
      Quote(kernel.name));
}

void Draft::Admit(const Scope& scope, Accesses& accesses) {
  if (spec_.name.empty()) return;
  id_ = scope.catalog.NewId();
  accesses.push_back({KeyOfName(spec_.name), ByteRange::All(), true, id_});
}

absl::Status Draft::Check(const Scope& scope, uint64_t size,
                          const BufferRecord* like) {
  const Catalog& catalog = scope.catalog;
  RETURN_IF_ERROR(CheckKeeper(scope, spec_.name, spec_.lease_id, replaces_));
  if (spec_.layout) {
    RETURN_IF_ERROR(CheckSpan(*spec_.layout, size));
    meaning_ = {std::make_shared<const Layout>(*spec_.layout)};
  }

  if (const BufferRecord* replaced = catalog.BufferNamed(spec_.name)) {
    name_was_taken_ = true;
    like = replaced;
  }
  const bool inherits = like != nullptr && spec_.kernel.empty();
  if (inherits) like = &catalog.OwnerOf(*like);
  mirrored_ = spec_.mirrored || (inherits && like->mirrored && !spec_.location);
  ASSIGN_OR_RETURN(const KernelRecord* kernel,
                   inherits ? catalog.kernel(like->kernel)
                            : catalog.FindKernel(spec_.kernel));
  RETURN_IF_ERROR(CheckMayUse(scope, *kernel));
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
    // That may have changed while the memory was prepared.
    return CheckKeeper(scope, spec_.name, spec_.lease_id, replaces_, others);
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
      .tag = scope.caller.tag,
      .meaning = meaning_,
      .mirrored = mirrored_};
  if (record.blank()) record.location = Location::kHost;
  BufferInfo info = catalog.Describe(record);
  catalog.Commit(std::move(record));
  return info;
}

}  // namespace peercopy::verbs
