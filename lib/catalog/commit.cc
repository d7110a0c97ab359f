// How the catalog changes: its records, their indexes and the journal.

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "lib/catalog/catalog.h"
#include "lib/device/selection.h"

namespace peercopy {

// The journal has these keys, so they must be the same in every build.
Id KeyOfName(std::string_view name) {
  return XXH3_64bits(name.data(), name.size()) << 1 | Id{1} << 63;
}

void Catalog::Keep(RecordKind kind, const auto& key, const auto& record) {
  if (keeping_) {
    unflushed_.Put(RecordKey(kind, key), RecordWriter::Write(record));
  }
}

void Catalog::LetGo(const Storage& storage) {
  let_go_.insert(let_go_.end(), storage.begin(), storage.end());
  ++erasures_;
}

void Catalog::WriteJournal() {
  if (last_id_ > marks_.id_ceiling) {
    constexpr Id kIdsPerMark = 1 << 20;
    marks_.id_ceiling = last_id_ + kIdsPerMark;
    Keep(RecordKind::kMarks, "", marks_);
  }
  journal_.Append(std::exchange(unflushed_, {}));
  let_go_.clear();
}

void Catalog::Restore(const MarksRecord& marks) {
  marks_ = marks;
  last_id_ = std::max(last_id_, marks.id_ceiling);
}

void Catalog::Commit(Change change) {
  std::visit([this](auto& record) { Apply(std::move(record)); }, change);
}

void Catalog::Apply(KernelRecord record) {
  Keep(RecordKind::kKernel, record.id, record);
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
  if (!added) {
    Unindex(stored->second);
    for (const Storage* side :
         {&stored->second.storage, &stored->second.twin}) {
      const auto goes_on_in = [side](const Storage& after) {
        return std::ranges::mismatch(*side, after).in1 == side->end();
      };
      if (!goes_on_in(record.storage) && !goes_on_in(record.twin)) LetGo(*side);
    }
  }
  Keep(RecordKind::kBuffer, record.id, record);
  stored->second = std::move(record);
  Index(stored->second);
  if (!stored->second.name.empty()) {
    risen_.push_back(KeyOfName(stored->second.name));
  }
}

void Catalog::Apply(LeaseRecord record) {
  Keep(RecordKind::kLease, record.id, record);
  if (record.held != 0 && !leases_.contains(record.id)) {
    ++hold_counts_[record.held];
  }
  if (record.parent != 0) leases_.at(record.parent).leases.insert(record.id);
  leases_[record.id].record = record;
}

void Catalog::Apply(MappingRecord record) {
  Keep(RecordKind::kMapping, record.id, record);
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
    return Forget(RecordKind::kCounter, record.name);
  }
  Keep(RecordKind::kCounter, record.name, record);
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
  Forget(RecordKind::kMapping, id);
  LetGo(record.storage);
}

void Catalog::EraseBuffer(Id id) {
  while (views_.contains(id)) EraseBuffer(*views_.at(id).begin());
  const BufferRecord record = std::move(buffers_.extract(id).mapped());
  Unindex(record);
  Forget(RecordKind::kBuffer, id);
  LetGo(record.storage);
  LetGo(record.twin);
}

void Catalog::EraseLease(Id id) {
  const LeaseEntry& entry = leases_.at(id);
  while (!entry.leases.empty()) EraseLease(*entry.leases.begin());
  while (!entry.mappings.empty()) EraseMapping(*entry.mappings.begin());
  while (!entry.buffers.empty()) Orphan(*entry.buffers.begin());
  const LeaseRecord& lease = ended_leases_.emplace_back(entry.record);
  if (lease.held != 0 && --hold_counts_[lease.held] == 0) {
    hold_counts_.erase(lease.held);
    suspects_.push_back(lease.held);
  }
  if (lease.parent != 0) leases_.at(lease.parent).leases.erase(id);
  leases_.erase(id);
  Forget(RecordKind::kLease, id);
}

void Catalog::EraseKernel(Id id) {
  const KernelEntry& entry = kernels_.at(id);
  while (!entry.buffers.empty()) EraseBuffer(*entry.buffers.begin());
  kernel_names_.erase(entry.record.name);
  if (entry.record.built_in) {
    device_kernels_.erase(CanonicalUuid(entry.record.device_uuid));
  }
  kernels_.erase(id);
  Forget(RecordKind::kKernel, id);
  ++erasures_;
}

void Catalog::Apply(Erase erase) {
  if (mappings_.contains(erase.id)) {
    EraseMapping(erase.id);
  } else if (buffers_.contains(erase.id)) {
    IsHeldOpen(erase.id) ? Orphan(erase.id) : EraseBuffer(erase.id);
  } else if (leases_.contains(erase.id)) {
    EraseLease(erase.id);
  } else if (kernels_.contains(erase.id)) {
    EraseKernel(erase.id);
  }
}

void Catalog::Index(const BufferRecord& buffer) {
  buffer_ids_.insert(buffer.id);
  if (buffer.in_sync) in_sync_.insert(buffer.id);
  if (buffer.base != 0) {
    views_[buffer.base].insert(buffer.id);
  } else {
    KernelEntry& kernel = kernels_.at(buffer.kernel);
    kernel.buffers.insert(buffer.id);
    kernel.buffer_bytes += buffer.size;
  }
  if (!buffer.name.empty()) buffer_names_[buffer.name] = buffer.id;
  if (buffer.lease != 0) leases_.at(buffer.lease).buffers.insert(buffer.id);
}

void Catalog::Unindex(const BufferRecord& buffer) {
  buffer_ids_.erase(buffer.id);
  in_sync_.erase(buffer.id);
  if (buffer.base != 0) {
    absl::btree_set<Id>& siblings = views_.at(buffer.base);
    siblings.erase(buffer.id);
    if (siblings.empty()) views_.erase(buffer.base);
    suspects_.push_back(buffer.base);
  } else {
    KernelEntry& kernel = kernels_.at(buffer.kernel);
    kernel.buffers.erase(buffer.id);
    kernel.buffer_bytes -= buffer.size;
  }
  if (!buffer.name.empty()) {
    buffer_names_.erase(buffer.name);
    NoteGivenUp(buffer.name, buffer.generation);
  }
  if (buffer.lease != 0) leases_.at(buffer.lease).buffers.erase(buffer.id);
}

void Catalog::EndSync(Id id) {
  BufferRecord record = buffers_.at(id);
  record.in_sync = false;
  Apply(std::move(record));
}

void Catalog::Orphan(Id id) {
  BufferRecord record = buffers_.at(id);
  record.name.clear();
  record.lease = 0;
  Apply(std::move(record));
  suspects_.push_back(id);
}

void Catalog::NoteGivenUp(std::string_view name, uint64_t generation) {
  // These records are charged to no quota, and every takeover reads them.
  constexpr size_t kMaxGivenUp = 1 << 16;
  if (given_up_.size() >= kMaxGivenUp) {
    for (const auto& [key, last] : std::exchange(given_up_, {})) {
      marks_.generation_floor = std::max(marks_.generation_floor, last);
      Forget(RecordKind::kGivenUp, key);
    }
    Keep(RecordKind::kMarks, "", marks_);
  }
  const Id key = KeyOfName(name);
  uint64_t& last = given_up_[key];
  last = std::max(last, generation);
  Keep(RecordKind::kGivenUp, key, GivenUpRecord{key, last});
}

}  // namespace peercopy
