#ifndef PEERCOPY_LIB_TRANSFER_ACCOUNT_H_
#define PEERCOPY_LIB_TRANSFER_ACCOUNT_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/executor.h"
#include "lib/memory/allocator.h"
#include "lib/memory/budget.h"
#include "lib/memory/vault.h"

namespace peercopy {

class Fabric;

inline constexpr uint64_t kMaxBuffers = 1 << 20;
inline constexpr uint64_t kMaxDedicatedKernels = 32;
inline constexpr uint64_t kMaxPendingOperations = 16384;

// What one tenant may use.
struct Quota {
  // Indices into the platform. Empty means all.
  std::vector<int> devices;
  // These two are for each device.
  uint64_t device_bytes = kUnlimited;
  uint64_t contexts = kMaxDedicatedKernels;
  uint64_t host_bytes = kUnlimited;
  uint64_t descriptors = kUnlimited;
  uint64_t buffers = kMaxBuffers;
  uint64_t operations = kMaxPendingOperations;
  // Whether its clients may lend their memory.
  bool loans = true;
};

// Refuses one more of `what` once `count` has reached `quota`, which is the
// operator's choice if it is below `limit`.
absl::Status CheckCount(uint64_t count, uint64_t quota, uint64_t limit,
                        std::string_view what);

// One tenant's share of the fabric, which owns it. Thread safe.
class Account {
 public:
  Account(Fabric& fabric, std::string name, Quota quota);

  Fabric& fabric() const { return fabric_; }
  const std::string& name() const { return name_; }
  const Quota& quota() const { return quota_; }
  // The first is its default device.
  const std::vector<int>& devices() const { return quota_.devices; }
  bool MayUse(int device) const;

  // Another device's gives an error for anything but a takeover.
  Allocator& allocator(int device) { return allocators_[device]; }
  Budget& host_budget() { return host_budget_; }
  Vault& vault() { return vault_; }
  // For slow driver calls. One tenant cannot take all the threads.
  Executor& slow_executor() { return slow_; }

 private:
  Fabric& fabric_;
  const std::string name_;
  const Quota quota_;
  Budget host_budget_;
  Budget descriptors_;
  std::deque<Budget> device_budgets_;
  Vault vault_;
  std::deque<Allocator> allocators_;
  ExecutorShare slow_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_ACCOUNT_H_
