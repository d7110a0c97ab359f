#ifndef PEERCOPY_LIB_MEMORY_VAULT_H_
#define PEERCOPY_LIB_MEMORY_VAULT_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/base/keeper.h"
#include "peercopy/types.h"

namespace peercopy {

// Gives the keeper a descriptor for each of a tenant's allocations, which keeps
// its bytes alive when this process dies. Thread safe and slow.
class Vault {
  struct Withdraw {
    void operator()(Vault* vault) const { vault->Discard(number); }
    uint64_t number;
  };

 public:
  // Withdraws its allocation when destroyed.
  using Receipt = std::unique_ptr<Vault, Withdraw>;

  struct Label {
    std::string device_uuid;
    Location location = Location::kDevice;
    uint64_t size = 0;
  };
  struct Deposited {
    Label label;
    UniqueFd fd;
  };

  Vault(Keeper& keeper, std::string_view tenant);

  // What earlier workers left, by number. Call it before any deposit.
  absl::StatusOr<std::map<uint64_t, Deposited>> List();
  Receipt ReceiptFor(uint64_t number) { return {this, {number}}; }

  absl::StatusOr<Receipt> Deposit(const Label& label, int fd);
  void Discard(uint64_t number);

  // Nothing is withdrawn while it is locked, which it is at first. So neither a
  // takeover that fails nor a worker that leaves takes any memory along.
  void SetLocked(bool locked) { locked_ = locked; }

 private:
  Keeper& keeper_;
  const std::string prefix_;
  std::atomic<uint64_t> last_number_ = 0;
  std::atomic<bool> locked_ = true;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_VAULT_H_
