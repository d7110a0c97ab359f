#include "lib/catalog/catalog.h"

#include <algorithm>
#include <utility>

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

void Catalog::Commit(Change change) {
  std::visit([this](auto& record) { Apply(std::move(record)); }, change);
}

void Catalog::Apply(KernelRecord record) {
  kernel_names_[record.name] = record.id;
  if (record.built_in) {
    device_kernels_[CanonicalUuid(record.device_uuid)] = record.id;
  }
  KernelEntry& entry = kernels_[record.id];
  entry.record = std::move(record);
}

void Catalog::Apply(BufferRecord record) {
  const BufferRecord* namesake = BufferNamed(record.name);
  if (namesake != nullptr && namesake->id != record.id) Orphan(namesake->id);
  const auto [stored, added] = buffers_.try_emplace(record.id);
  if (!added) Unindex(stored->second);
  stored->second = std::move(record);
  Index(stored->second);
  if (!stored->second.name.empty()) {
    risen_.push_back(KeyOfName(stored->second.name));
  }
}

void Catalog::Apply(LeaseRecord record) {
  if (record.held != 0) ++hold_counts_[record.held];
  leases_[record.id].record = record;
}

void Catalog::Apply(MappingRecord record) {
  MappingCounts& counts = mapping_counts_[record.buffer];
  ++counts.all;
  counts.read_only += !record.writable;
  leases_.at(record.lease).mappings.insert(record.id);
  const Id id = record.id;
  mappings_[id] = std::move(record);
}

void Catalog::Apply(CounterRecord record) {
  if (record.value == 0) {
    counters_.erase(record.name);
    return;
  }
  risen_.push_back(KeyOfCounter(record.name));
  CounterRecord& stored = counters_[record.name];
  stored = std::move(record);
}

void Catalog::EraseMapping(Id id) {
  const MappingRecord record = std::move(mappings_.extract(id).mapped());
  MappingCounts& counts = mapping_counts_.at(record.buffer);
  counts.read_only -= !record.writable;
  if (--counts.all == 0) {
    mapping_counts_.erase(record.buffer);
    suspects_.push_back(record.buffer);
  }
  leases_.at(record.lease).mappings.erase(id);
  ++erasures_;
}

void Catalog::EraseBuffer(Id id) {
  Unindex(buffers_.at(id));
  buffers_.erase(id);
  ++erasures_;
}

void Catalog::Apply(Erase erase) {
  if (mappings_.contains(erase.id)) {
    EraseMapping(erase.id);
  } else if (buffers_.contains(erase.id)) {
    mapping_counts_.contains(erase.id) ? Orphan(erase.id)
                                       : EraseBuffer(erase.id);
  } else if (const auto lease = leases_.find(erase.id);
             lease != leases_.end()) {
    const LeaseEntry& entry = lease->second;
    while (!entry.mappings.empty()) EraseMapping(*entry.mappings.begin());
    while (!entry.buffers.empty()) Orphan(*entry.buffers.begin());
    if (const Id held = entry.record.held;
        held != 0 && --hold_counts_[held] == 0) {
      hold_counts_.erase(held);
      suspects_.push_back(held);
    }
    leases_.erase(lease);
  } else if (const auto kernel = kernels_.find(erase.id);
             kernel != kernels_.end()) {
    const KernelEntry& entry = kernel->second;
    while (!entry.buffers.empty()) EraseBuffer(*entry.buffers.begin());
    kernel_names_.erase(entry.record.name);
    kernels_.erase(kernel);
    ++erasures_;
  }
}

void Catalog::Index(const BufferRecord& buffer) {
  buffer_ids_.insert(buffer.id);
  KernelEntry& kernel = kernels_.at(buffer.kernel);
  kernel.buffers.insert(buffer.id);
  kernel.buffer_bytes += buffer.size;
  if (!buffer.name.empty()) buffer_names_[buffer.name] = buffer.id;
  if (buffer.lease != 0) leases_.at(buffer.lease).buffers.insert(buffer.id);
}

void Catalog::Unindex(const BufferRecord& buffer) {
  buffer_ids_.erase(buffer.id);
  KernelEntry& kernel = kernels_.at(buffer.kernel);
  kernel.buffers.erase(buffer.id);
  kernel.buffer_bytes -= buffer.size;
  if (!buffer.name.empty()) {
    buffer_names_.erase(buffer.name);
    NoteGivenUp(buffer.name, buffer.generation);
  }
  if (buffer.lease != 0) leases_.at(buffer.lease).buffers.erase(buffer.id);
}

void Catalog::Orphan(Id id) {
  BufferRecord record = buffers_.at(id);
  record.name.clear();
  record.lease = 0;
  Apply(std::move(record));
  suspects_.push_back(id);
}

void Catalog::NoteGivenUp(std::string_view name, uint64_t generation) {
  if (given_up_.size() == kMaxBuffers) {
    for (const auto& [key, last] : std::exchange(given_up_, {})) {
      generation_floor_ = std::max(generation_floor_, last);
    }
  }
  uint64_t& last = given_up_[KeyOfName(name)];
  last = std::max(last, generation);
}

absl::StatusOr<const KernelRecord*> Catalog::FindKernel(
    std::string_view key) const {
  if (key.empty()) return &kernels_.begin()->second.record;
  if (const auto named = kernel_names_.find(key);
      named != kernel_names_.end()) {
    return kernel(named->second);
  }
  if (const auto device = device_kernels_.find(CanonicalUuid(key));
      device != device_kernels_.end()) {
    return kernel(device->second);
  }
  return Error(Reason::kKernelNotFound, "there is no kernel or device %s",
               Quote(key));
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

std::optional<Id> Catalog::LeaseOf(Id id) const {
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
  return 1 + (last == given_up_.end() ? generation_floor_ : last->second);
}

bool Catalog::IsGarbage(Id id) const {
  const auto found = buffers_.find(id);
  return found != buffers_.end() && found->second.name.empty() &&
         found->second.lease == 0 && !mapping_counts_.contains(id) &&
         (found->second.lent || !hold_counts_.contains(id));
}

BufferInfo Catalog::Describe(const BufferRecord& buffer) const {
  const KernelRecord& home = *kernel(buffer.kernel);
  return {.id = buffer.id,
          .name = buffer.name,
          .generation = buffer.generation,
          .lease_id = buffer.lease,
          .kernel = home.name,
          .device_uuid = home.device_uuid,
          .location = buffer.location,
          .size = buffer.size};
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

Region Catalog::RegionOf(const BufferRecord& buffer, uint64_t offset) const {
  return {buffer.storage, offset, buffer.location,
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
