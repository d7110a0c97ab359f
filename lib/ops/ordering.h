#ifndef PEERCOPY_LIB_OPS_ORDERING_H_
#define PEERCOPY_LIB_OPS_ORDERING_H_

#include <cstdint>
#include <list>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "lib/base/byte_range.h"
#include "lib/catalog/records.h"

namespace peercopy {

// Bytes that an operation may touch.
struct Access {
  Id buffer = 0;
  ByteRange range;
  bool writes = false;
  // For a write to a name's key: a buffer that may get the name.
  Id heir = 0;
};
using Accesses = absl::InlinedVector<Access, 2>;

// Lets an operation run once no earlier one writes what it touches or touches
// what it writes. Not thread safe.
class Ordering {
 public:
  class Ticket;

 private:
  struct Entry {
    Access access;
    Ticket* ticket;
  };
  struct Queue {
    std::list<Entry> entries;
    uint64_t writers = 0;
  };
  struct Place {
    Queue* queue;
    std::list<Entry>::iterator entry;
  };

 public:
  // An operation's place in line. It must not move between Enter() and Leave().
  class Ticket {
   public:
    bool waiting() const { return blocker_ != nullptr; }

   private:
    friend class Ordering;
    absl::InlinedVector<Place, 2> places_;
    Ticket* blocker_ = nullptr;
    std::vector<Ticket*> waiters_;
  };

  void Enter(Ticket& ticket, const Accesses& accesses);
  // Also for a ticket that still waits. Gives those that may now run.
  std::vector<Ticket*> Leave(Ticket& ticket);

  // The heir of each pending write to `key`, which is 0 where it has none.
  std::vector<Id> Heirs(Id key) const;

  bool HasWriters(Id buffer) const {
    const auto found = queues_.find(buffer);
    return found != queues_.end() && found->second.writers > 0;
  }
  bool InUse(Id buffer) const { return queues_.contains(buffer); }

 private:
  // A ticket waits only for its nearest conflict and then looks again, so a
  // chain of n operations costs n steps and not n squared.
  static void FindBlocker(Ticket& ticket);

  absl::node_hash_map<Id, Queue> queues_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_ORDERING_H_
