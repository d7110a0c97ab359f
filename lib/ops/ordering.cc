#include "lib/ops/ordering.h"

#include <iterator>
#include <utility>

namespace peercopy {

void Ordering::Enter(Ticket& ticket, const Accesses& accesses) {
  for (const Access& access : accesses) {
    Queue& queue = queues_[access.buffer];
    queue.writers += access.writes;
    ticket.places_.push_back(
        {&queue, queue.entries.insert(queue.entries.end(), {access, &ticket})});
  }
  FindBlocker(ticket);
}

std::vector<Ordering::Ticket*> Ordering::Leave(Ticket& ticket) {
  if (Ticket* blocker = std::exchange(ticket.blocker_, nullptr)) {
    std::erase(blocker->waiters_, &ticket);
  }
  for (const auto& [queue, entry] : ticket.places_) {
    const Access access = entry->access;
    queue->writers -= access.writes;
    queue->entries.erase(entry);
    if (queue->entries.empty()) queues_.erase(access.buffer);
  }
  std::vector<Ticket*> released = std::move(ticket.waiters_);
  for (Ticket* waiter : released) FindBlocker(*waiter);
  std::erase_if(released,
                [](const Ticket* waiter) { return waiter->waiting(); });
  return released;
}

std::vector<Id> Ordering::Heirs(Id key) const {
  std::vector<Id> heirs;
  const auto found = queues_.find(key);
  if (found == queues_.end() || found->second.writers == 0) return heirs;
  for (const Entry& entry : found->second.entries) {
    if (entry.access.writes) heirs.push_back(entry.access.heir);
  }
  return heirs;
}

void Ordering::FindBlocker(Ticket& ticket) {
  ticket.blocker_ = nullptr;
  for (const auto& [queue, entry] : ticket.places_) {
    if (queue->writers == 0) continue;
    const Access& mine = entry->access;
    for (auto earlier = std::make_reverse_iterator(entry);
         earlier != queue->entries.rend(); ++earlier) {
      if (earlier->ticket != &ticket &&
          (mine.writes || earlier->access.writes) &&
          mine.range.Overlaps(earlier->access.range)) {
        ticket.blocker_ = earlier->ticket;
        ticket.blocker_->waiters_.push_back(&ticket);
        return;
      }
    }
  }
}

}  // namespace peercopy
