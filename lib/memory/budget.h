#ifndef PEERCOPY_LIB_MEMORY_BUDGET_H_
#define PEERCOPY_LIB_MEMORY_BUDGET_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>

namespace peercopy {

inline constexpr uint64_t kUnlimited = std::numeric_limits<uint64_t>::max();

// A bounded number of bytes to hand out. Thread safe.
class Budget {
  struct Refund {
    void operator()(Budget* budget) const {
      for (; budget != nullptr; budget = budget->whole_) budget->used_ -= bytes;
    }
    uint64_t bytes;
  };

 public:
  // Gives its bytes back when destroyed.
  using Charge = std::unique_ptr<Budget, Refund>;

  // What it hands out counts against `whole` too.
  explicit Budget(uint64_t limit, Budget* whole = nullptr)
      : limit_(limit), whole_(whole) {}

  // Null if the bytes do not fit.
  Charge Reserve(uint64_t bytes) {
    return Take(bytes) ? Charge(this, {bytes}) : Charge(nullptr, {0});
  }
  // For what exists already, even if a limit has been lowered since.
  Charge Force(uint64_t bytes) {
    for (Budget* next = this; next != nullptr; next = next->whole_) {
      next->used_ += bytes;
    }
    return {this, {bytes}};
  }

  uint64_t limit() const { return limit_; }
  uint64_t used() const { return used_; }
  // By its own limit alone.
  bool HasRoom(uint64_t bytes) const { return Fits(bytes, used_); }
  // The budget that it is a share of, or else itself.
  Budget& whole() { return whole_ != nullptr ? *whole_ : *this; }

 private:
  bool Fits(uint64_t bytes, uint64_t used) const {
    return bytes <= limit_ - std::min(used, limit_);
  }
  bool Take(uint64_t bytes) {
    uint64_t used = used_;
    do {
      if (!Fits(bytes, used)) return false;
    } while (!used_.compare_exchange_weak(used, used + bytes));
    if (whole_ == nullptr || whole_->Take(bytes)) return true;
    used_ -= bytes;
    return false;
  }

  const uint64_t limit_;
  Budget* const whole_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_BUDGET_H_
