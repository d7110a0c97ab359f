#ifndef PEERCOPY_LIB_CATALOG_JOURNAL_H_
#define PEERCOPY_LIB_CATALOG_JOURNAL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/executor.h"
#include "lib/base/keeper.h"
#include "lib/base/mutex.h"
#include "lib/catalog/records.h"

namespace peercopy {

// Rises with any change to what is kept: the journal's framing, its records, or
// the labels in the vault.
inline constexpr int kRecordVersion = 1;

// One tenant's keys and values, as a log of transactions in a memory file that
// the keeper holds. A transaction costs one system call, and a crash leaves it
// whole or undone. Thread safe.
class Journal : public std::enable_shared_from_this<Journal> {
 public:
  using Contents = absl::btree_map<std::string, std::string>;

  class Transaction {
   public:
    // An empty value erases the key.
    void Put(std::string_view key, std::string_view value);
    void Erase(std::string_view key) { Put(key, {}); }
    bool empty() const { return bytes_.empty(); }

   private:
    friend class Journal;
    std::string bytes_;
  };

  // The tenants that have one. Fails if this program cannot read them all.
  static absl::StatusOr<std::vector<std::string>> Tenants(Keeper& keeper);
  static void Remove(Keeper& keeper, std::string_view tenant);

  // The tenant's journal, or a new one. `background` keeps it short.
  static absl::StatusOr<std::shared_ptr<Journal>> Open(Keeper& keeper,
                                                       std::string_view tenant,
                                                       Executor& background);

  // The values whose keys start with `prefix`, by the rest of each key. Slow.
  absl::StatusOr<Contents> Read(std::string_view prefix) const
      ABSL_LOCKS_EXCLUDED(mutex_);

  // A failure ends the process: what cannot be kept must not be acknowledged.
  void Append(const Transaction& transaction) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Journal(Keeper& keeper, std::string key, Executor& background)
      : keeper_(keeper), key_(std::move(key)), background_(background) {}

  // Moves to a new file without what has been overwritten.
  absl::Status Compact() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status MoveTo(UniqueFd file, uint64_t size)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Keeper& keeper_;
  const std::string key_;
  Executor& background_;

  mutable Mutex mutex_;
  std::shared_ptr<const UniqueFd> file_ ABSL_GUARDED_BY(mutex_);
  uint64_t size_ ABSL_GUARDED_BY(mutex_) = 0;
  // Its size when last compacted.
  uint64_t compact_size_ ABSL_GUARDED_BY(mutex_) = 0;
  bool compacting_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_CATALOG_JOURNAL_H_
