#ifndef PEERCOPY_LIB_TRANSFER_FAIR_QUEUE_H_
#define PEERCOPY_LIB_TRANSFER_FAIR_QUEUE_H_

#include <algorithm>
#include <cstdint>
#include <list>

#include "absl/container/flat_hash_map.h"

namespace peercopy {

// Keeps parties in order of how few turns they have lately had. Not thread
// safe.
template <typename Holdings>
class FairQueue {
 public:
  struct Party {
    uint64_t key = 0;
    // The turns that it has had, on top of the fair share when it came.
    double turns = 0;
    uint64_t jobs = 0;
    Holdings holdings;
  };

  auto begin() { return parties_.begin(); }
  auto end() { return parties_.end(); }
  bool idle() const { return active_ == 0; }

  // These two count a party's jobs. It stays in place until Reorder().
  Party& AddJob(uint64_t key) {
    Party*& party = by_key_[key];
    if (party == nullptr) {
      const auto ahead = std::find_if(
          parties_.rbegin(), parties_.rend(),
          [this](const Party& other) { return other.turns <= fair_share_; });
      party = &*parties_.emplace(ahead.base(), key, fair_share_);
    }
    active_ += party->jobs++ == 0;
    return *party;
  }
  void EndJob(Party& party) { active_ -= --party.jobs == 0; }

  void Charge(Party& party, double turns) {
    party.turns += turns;
    fair_share_ += turns / active_;
  }

  void Reorder() {
    if (idle()) fair_share_ = 0;
    // Parties on different engines drift apart, which must not starve either of
    // them for long once they meet on one.
    const double most_drift = idle() ? 0 : 64;
    for (Party& party : parties_) {
      party.turns = std::clamp(party.turns, fair_share_ - most_drift,
                               fair_share_ + most_drift);
    }
    // A lone party is likely to be back, and then finds its place ready.
    if (parties_.size() == 1) return;
    // Between its jobs, a party is remembered only while it is ahead.
    std::erase_if(parties_, [this](const Party& party) {
      return party.jobs == 0 && party.turns <= fair_share_ &&
             by_key_.erase(party.key) > 0;
    });
    const auto fewer_turns = [](const Party& a, const Party& b) {
      return a.turns < b.turns;
    };
    if (!std::ranges::is_sorted(parties_, fewer_turns)) {
      parties_.sort(fewer_turns);
    }
  }

 private:
  std::list<Party> parties_;
  absl::flat_hash_map<uint64_t, Party*> by_key_;
  // The turns of a party that had been there all along with an even share.
  double fair_share_ = 0;
  // How many parties have jobs.
  uint64_t active_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_FAIR_QUEUE_H_
