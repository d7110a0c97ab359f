#include "lib/catalog/catalog.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/device/selection.h"

namespace peercopy {
namespace {

absl::Status NoSuchBuffer(Id id) {
  return Error(Reason::kBufferNotFound,
               "there is no buffer with id %d: it was freed or replaced, or "
               "belonged to an earlier daemon",
               id);
}

}  // namespace

absl::StatusOr<const KernelRecord*> Catalog::FindKernel(
    std::string_view key) const {
  if (key.empty()) return kernel(default_kernel_);
  if (const auto named = kernel_names_.find(key);
      named != kernel_names_.end()) {
    return kernel(named->second);
  }
  if (const KernelRecord* built_in = DeviceKernel(key)) return built_in;
  return Error(Reason::kKernelNotFound, "there is no kernel or device %s",
               Quote(key));
}

const KernelRecord* Catalog::DeviceKernel(std::string_view uuid) const {
  const auto found = device_kernels_.find(CanonicalUuid(uuid));
  return found == device_kernels_.end() ? nullptr : kernel(found->second);
}

bool Catalog::Has(Id id) const {
  return kernels_.contains(id) || buffers_.contains(id) ||
         leases_.contains(id) || mappings_.contains(id);
}

const KernelRecord* Catalog::kernel(Id id) const {
  const auto found = kernels_.find(id);
  return found == kernels_.end() ? nullptr : &found->second.record;
}

absl::StatusOr<const BufferRecord*> Catalog::FindBuffer(
    const BufferRef& ref) const {
  if (ref.empty()) {
    return Error(Reason::kInvalidRequest, "a buffer's id or name is needed");
  }
  if (ref.id != 0) {
    if (IsGarbage(ref.id)) return NoSuchBuffer(ref.id);
    return BufferById(ref.id);
  }
  if (const BufferRecord* buffer = BufferNamed(ref.name)) return buffer;
  return Error(Reason::kBufferNotFound, "there is no buffer named %s",
               Quote(ref.name));
}

absl::StatusOr<const BufferRecord*> Catalog::BufferById(Id id) const {
  const auto found = buffers_.find(id);
  if (found == buffers_.end()) return NoSuchBuffer(id);
  return &found->second;
}

const BufferRecord* Catalog::BufferNamed(std::string_view name) const {
  const auto found = buffer_names_.find(name);
  return found == buffer_names_.end() ? nullptr : &buffers_.at(found->second);
}

absl::StatusOr<const LeaseRecord*> Catalog::FindLease(Id id) const {
  const auto found = leases_.find(id);
  if (found == leases_.end()) {
    return Error(Reason::kLeaseNotFound, "lease %d has ended, or never began",
                 id);
  }
  return &found->second.record;
}

absl::StatusOr<const BufferRecord*> Catalog::HeldBy(Id lease) const {
  ASSIGN_OR_RETURN(const LeaseRecord* record, FindLease(lease));
  if (record->held == 0) {
    return Error(Reason::kInvalidRequest, "lease %d holds no buffer", lease);
  }
  return BufferById(record->held);
}

std::vector<LeaseRecord> Catalog::ListLeases() const {
  std::vector<LeaseRecord> list;
  list.reserve(leases_.size());
  for (const auto& [id, entry] : leases_) list.push_back(entry.record);
  std::ranges::sort(list, {}, &LeaseRecord::id);
  return list;
}

std::vector<Id> Catalog::GrantedTo(Id lease,
                                   absl::Span<const uint64_t> tags) const {
  const absl::flat_hash_set<uint64_t> wanted(tags.begin(), tags.end());
  std::vector<Id> granted;
  const auto consider = [&](const auto& record) {
    if (record.tag != 0 && wanted.contains(record.tag)) {
      granted.push_back(record.id);
    }
  };
  const LeaseEntry& entry = leases_.at(lease);
  for (const Id id : entry.leases) consider(leases_.at(id).record);
  for (const Id id : entry.mappings) consider(mappings_.at(id));
  for (const Id id : entry.buffers) consider(buffers_.at(id));
  return granted;
}

std::optional<Id> Catalog::LeaseOf(Id id) const {
  if (const auto lease = leases_.find(id);
      lease != leases_.end() && lease->second.record.parent != 0) {
    return lease->second.record.parent;
  }
  if (const auto mapping = mappings_.find(id); mapping != mappings_.end()) {
    return mapping->second.lease;
  }
  const auto buffer = buffers_.find(id);
  if (buffer == buffers_.end() || buffer->second.lease == 0) {
    return std::nullopt;
  }
  return buffer->second.lease;
}

Catalog::MappingCounts Catalog::MappingsOf(Id buffer) const {
  const auto found = mapping_counts_.find(buffer);
  return found == mapping_counts_.end() ? MappingCounts() : found->second;
}

uint64_t Catalog::counter(std::string_view name) const {
  const auto found = counters_.find(name);
  return found == counters_.end() ? 0 : found->second.value;
}

uint64_t Catalog::NextGeneration(std::string_view name) const {
  if (const BufferRecord* current = BufferNamed(name)) {
    return current->generation + 1;
  }
  const auto last = given_up_.find(KeyOfName(name));
  return 1 + (last == given_up_.end() ? marks_.generation_floor : last->second);
}

bool Catalog::IsGarbage(Id id) const {
  const auto found = buffers_.find(id);
  return found != buffers_.end() && found->second.name.empty() &&
         found->second.lease == 0 && !IsHeldOpen(id) &&
         (found->second.loan || !hold_counts_.contains(id));
}

BufferInfo Catalog::Describe(const BufferRecord& buffer) const {
  const BufferRecord& owner = OwnerOf(buffer);
  const KernelRecord& home = *kernel(owner.kernel);
  BufferInfo info{.id = buffer.id,
                  .name = buffer.name,
                  .generation = buffer.generation,
                  .lease_id = buffer.lease,
                  .kernel = home.name,
                  .device_uuid = home.device_uuid,
                  .location = owner.location,
                  .size = buffer.size,
                  .capacity = Capacity(buffer.storage),
                  .base_id = buffer.base,
                  .base_offset = buffer.offset};
  if (owner.mirrored) info.mirror = owner.state();
  if (buffer.meaning.layout != nullptr) info.layout = *buffer.meaning.layout;
  if (buffer.meaning.set != nullptr) {
    info.tensor_count = buffer.meaning.set->tensors.size();
  }
  return info;
}

absl::StatusOr<BufferInfo> Catalog::Describe(const BufferRef& ref) const {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, FindBuffer(ref));
  return Describe(*buffer);
}

KernelInfo Catalog::Describe(const KernelRecord& kernel) const {
  const KernelEntry& entry = kernels_.at(kernel.id);
  return {.name = kernel.name,
          .device_uuid = kernel.device_uuid,
          .dedicated = kernel.dedicated,
          .buffer_count = entry.buffers.size(),
          .buffer_bytes = entry.buffer_bytes};
}

Region Catalog::RegionOf(const BufferRecord& buffer, uint64_t offset,
                         Location side) const {
  return {side == buffer.location ? buffer.storage : buffer.twin, offset, side,
          kernel(buffer.kernel)->lanes};
}

std::vector<KernelInfo> Catalog::ListKernels() const {
  std::vector<KernelInfo> list;
  list.reserve(kernel_names_.size());
  for (const auto& [name, id] : kernel_names_) {
    list.push_back(Describe(*kernel(id)));
  }
  return list;
}

std::vector<BufferInfo> Catalog::ListBuffers(Id after, size_t count,
                                             const KernelRecord* kernel) const {
  const absl::btree_set<Id>& ids = kernel ? BuffersOf(*kernel) : buffer_ids_;
  std::vector<BufferInfo> list;
  for (auto id = ids.upper_bound(after); id != ids.end() && list.size() < count;
       ++id) {
    if (!IsGarbage(*id)) list.push_back(Describe(buffers_.at(*id)));
  }
  return list;
}

uint64_t Catalog::DedicatedKernelCount(int device) const {
  return std::ranges::count_if(kernels_, [device](const auto& entry) {
    const KernelRecord& record = entry.second.record;
    return record.dedicated && record.lanes->device == device;
  });
}

}  // namespace peercopy
