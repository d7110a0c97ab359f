#ifndef PEERCOPY_LIB_OPS_WRITE_WATCHES_H_
#define PEERCOPY_LIB_OPS_WRITE_WATCHES_H_

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "lib/base/byte_range.h"
#include "lib/catalog/catalog.h"
#include "lib/catalog/records.h"

namespace peercopy {

// For each lease that holds a buffer, remembers what has been written since it
// opened, so that a read made of many operations is never torn. Not thread
// safe.
class WriteWatches {
 public:
  // Past this many separate ranges, all between them counts as written too.
  static constexpr size_t kMaxRanges = 1024;
  // Every write to a buffer visits each of its watches.
  static constexpr size_t kMaxPerBuffer = 1024;

  explicit WriteWatches(Catalog& catalog) : catalog_(catalog) {}

  // Writes by operations admitted up to `operation` do not count: every read
  // under the lease is ordered after them.
  void Open(const LeaseRecord& lease, Id operation);
  void Close(const LeaseRecord& lease);

  void NoteWrite(Id buffer, ByteRange range, Id operation);
  bool Watches(Id buffer) const { return watches_.contains(buffer); }
  bool IsFull(Id buffer) const {
    return Watches(buffer) && watches_.at(buffer).size() >= kMaxPerBuffer;
  }
  bool WasWritten(const LeaseRecord& lease, ByteRange range) const;

 private:
  struct Watch {
    Id opened_by = 0;
    // From end to begin. The ranges neither overlap nor touch.
    absl::btree_map<uint64_t, uint64_t> written;
  };

  // It keeps only whether there was a write, so the next worker counts all the
  // buffer as written or none.
  Catalog& catalog_;
  // By buffer, then by lease.
  absl::flat_hash_map<Id, absl::flat_hash_map<Id, Watch>> watches_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_WRITE_WATCHES_H_
