#ifndef PEERCOPY_LIB_MEMORY_BUDGET_H_
#define PEERCOPY_LIB_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

namespace peercopy {

// A bounded number of bytes to hand out. Thread safe.
class Budget {
  struct Refund {
    void operator()(Budget* budget) const { budget->used_ -= bytes; }
    uint64_t bytes;
  };

 public:
  // Gives its bytes back when destroyed.
  using Charge = std::unique_ptr<Budget, Refund>;

  explicit Budget(uint64_t limit) : limit_(limit) {}

  // Null if the bytes do not fit.
  Charge Reserve(uint64_t bytes) {
    uint64_t used = used_;
    do {
      if (bytes > limit_ - used) return {nullptr, Refund{0}};
    } while (!used_.compare_exchange_weak(used, used + bytes));
    return {this, Refund{bytes}};
  }

  uint64_t limit() const { return limit_; }
  uint64_t used() const { return used_; }

 private:
  const uint64_t limit_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_BUDGET_H_
