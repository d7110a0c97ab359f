#ifndef PEERCOPY_LIB_CATALOG_CATALOG_H_
#define PEERCOPY_LIB_CATALOG_CATALOG_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/catalog/journal.h"
#include "lib/catalog/record_format.h"
#include "lib/catalog/records.h"
#include "lib/transfer/account.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

inline constexpr uint64_t kMaxKernels = 4096;
inline constexpr uint64_t kMaxLeases = 1 << 16;
inline constexpr uint64_t kMaxMappings = 1 << 18;
// With the longest names, a list of them all fits a stock client's 4 MiB.
inline constexpr uint64_t kMaxCounters = 1 << 13;

// One tenant's records, and indexes that follow from them. Not thread safe. A
// pointer into it lasts until the next commit.
class Catalog {
 public:
  // Ids start after `last_id`.
  Catalog(Id last_id, Journal& journal)
      : last_id_(last_id), journal_(journal) {}

  Id NewId() { return ++last_id_; }

  // The only way in which records change. The caller has checked `change`.
  void Commit(Change change);
  // Before a buffer's leading side is written.
  void NoteWrite(Id buffer) {
    if (in_sync_.contains(buffer)) EndSync(buffer);
  }
  // Puts the commits so far into the journal, as one. No id or change may be
  // seen outside the process before that.
  void Flush() {
    if (!unflushed_.empty() || last_id_ > marks_.id_ceiling) WriteJournal();
  }

  // For a takeover. Commits reach the journal only after StartKeeping().
  void Restore(const MarksRecord& marks);
  void Restore(const GivenUpRecord& record) {
    given_up_[record.name_key] = record.generation;
  }
  void StartKeeping() { keeping_ = true; }
  void Forget(RecordKind kind, const auto& key) {
    unflushed_.Erase(RecordKey(kind, key));
  }
  void SetDefaultKernel(Id id) { default_kernel_ = id; }
  // There is always one.
  Id oldest_kernel() const { return kernels_.begin()->first; }
  bool Has(Id id) const;
  bool HasKernelNamed(std::string_view name) const {
    return kernel_names_.contains(name);
  }
  // The built-in one, or null.
  const KernelRecord* DeviceKernel(std::string_view uuid) const;

  // By name or by device UUID. An empty key means the first device's kernel.
  absl::StatusOr<const KernelRecord*> FindKernel(std::string_view key) const;
  const KernelRecord* kernel(Id id) const;
  // An orphan is found only while a lease or a mapping holds it.
  absl::StatusOr<const BufferRecord*> FindBuffer(const BufferRef& ref) const;
  // Finds any orphan too, for operations that were admitted earlier.
  absl::StatusOr<const BufferRecord*> BufferById(Id id) const;
  const BufferRecord* BufferNamed(std::string_view name) const;
  // The buffer itself, or a view's base.
  const BufferRecord& OwnerOf(const BufferRecord& buffer) const {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
    return buffer.base == 0 ? buffer : buffers_.at(buffer.base);
  }
  absl::StatusOr<const LeaseRecord*> FindLease(Id id) const;
  absl::StatusOr<const BufferRecord*> HeldBy(Id lease) const;

  std::vector<LeaseRecord> ListLeases() const;
  // The lease that owns a buffer, a mapping or a lease, if any does.
  std::optional<Id> LeaseOf(Id id) const;
  // What a lease owns through its requests with these tags.
  std::vector<Id> GrantedTo(Id lease, absl::Span<const uint64_t> tags) const;
  // Those that have been erased since the last call.
  std::vector<LeaseRecord> TakeEndedLeases() {
    return std::exchange(ended_leases_, {});
  }

  struct MappingCounts {
    uint64_t all = 0;
    uint64_t read_only = 0;
  };
  MappingCounts MappingsOf(Id buffer) const;

  uint64_t counter(std::string_view name) const;
  const std::map<std::string, CounterRecord, std::less<>>& counters() const {
    return counters_;
  }
  // The keys of the names and counters that have risen since the last call.
  std::vector<Id> TakeRisen() { return std::exchange(risen_, {}); }

  // What publishing `name` now would make its generation.
  uint64_t NextGeneration(std::string_view name) const;

  // Whether `id` is an orphan that no lease, mapping or view holds.
  bool IsGarbage(Id id) const;
  // The buffers that may have become garbage since the last call.
  std::vector<Id> TakeSuspects() { return std::exchange(suspects_, {}); }

  BufferInfo Describe(const BufferRecord& buffer) const;
  absl::StatusOr<BufferInfo> Describe(const BufferRef& ref) const;
  KernelInfo Describe(const KernelRecord& kernel) const;
  // Not of a view.
  Region RegionOf(const BufferRecord& buffer, uint64_t offset,
                  Location side) const;
  const absl::btree_set<Id>& BuffersOf(const KernelRecord& kernel) const {
    return kernels_.at(kernel.id).buffers;
  }
  std::vector<KernelInfo> ListKernels() const;
  // Up to `count` buffers with ids above `after`, of one kernel unless null.
  std::vector<BufferInfo> ListBuffers(Id after, size_t count,
                                      const KernelRecord* kernel) const;

  uint64_t buffer_count() const { return buffers_.size(); }
  uint64_t kernel_count() const { return kernels_.size(); }
  uint64_t lease_count() const { return leases_.size(); }
  uint64_t mapping_count() const { return mappings_.size(); }
  uint64_t DedicatedKernelCount(int device) const;
  // Rises whenever a commit lets go of memory.
  uint64_t erasures() const { return erasures_; }

 private:
  struct KernelEntry {
    KernelRecord record;
    absl::btree_set<Id> buffers;
    uint64_t buffer_bytes = 0;
  };
  struct LeaseEntry {
    LeaseRecord record;
    absl::btree_set<Id> leases;
    absl::btree_set<Id> mappings;
    absl::btree_set<Id> buffers;
  };

  void Apply(KernelRecord record);
  void Apply(BufferRecord record);
  void Apply(LeaseRecord record);
  void Apply(MappingRecord record);
  void Apply(CounterRecord record);
  void Apply(Erase erase);
  void EraseLease(Id id);
  void EraseKernel(Id id);
  void EraseMapping(Id id);
  void EraseBuffer(Id id);
  void NoteGivenUp(std::string_view name, uint64_t generation);
  void Index(const BufferRecord& buffer);
  void Unindex(const BufferRecord& buffer);
  void Orphan(Id id);
  void EndSync(Id id);
  bool IsHeldOpen(Id id) const {
    return mapping_counts_.contains(id) || views_.contains(id);
  }

  void Keep(RecordKind kind, const auto& key, const auto& record);
  void LetGo(const Storage& storage);
  void WriteJournal();

  Id last_id_;
  Journal& journal_;
  bool keeping_ = false;
  Journal::Transaction unflushed_;
  // Blocks that the journal still names, and so must not be reused yet.
  Storage let_go_;
  MarksRecord marks_;

  Id default_kernel_ = 0;
  std::map<Id, KernelEntry> kernels_;
  absl::node_hash_map<Id, BufferRecord> buffers_;
  absl::flat_hash_map<Id, LeaseEntry> leases_;

  absl::flat_hash_map<Id, MappingRecord> mappings_;
  std::map<std::string, CounterRecord, std::less<>> counters_;

  absl::flat_hash_map<Id, MappingCounts> mapping_counts_;
  absl::btree_set<Id> buffer_ids_;
  absl::flat_hash_map<std::string, Id> buffer_names_;
  std::map<std::string, Id, std::less<>> kernel_names_;
  absl::flat_hash_map<std::string, Id> device_kernels_;
  absl::flat_hash_map<Id, uint64_t> hold_counts_;
  // By base.
  absl::flat_hash_map<Id, absl::btree_set<Id>> views_;
  absl::flat_hash_set<Id> in_sync_;
  // Keeps a name's generations rising after a removal: the last generation of
  // recent names, by key. The floor in `marks_` stands for all older ones.
  absl::flat_hash_map<Id, uint64_t> given_up_;
  std::vector<LeaseRecord> ended_leases_;
  std::vector<Id> suspects_;
  std::vector<Id> risen_;
  uint64_t erasures_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_CATALOG_CATALOG_H_
