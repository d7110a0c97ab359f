#include "server/local/descriptor_ledger.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <chrono>
#include <thread>

#include "lib/base/status.h"
#include "peercopy/errors.h"

namespace peercopy {

absl::Status DescriptorLedger::Send(const SocketPtr& socket, uint64_t count,
                                    absl::FunctionRef<void()> send) {
  Settle(socket);
  MutexLock lock(mutex_);
  if (total_ + count > limit_) {
    absl::erase_if(unread_,
                   [this](const auto& entry)
                       ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                         return StrikeIfRead(entry.first, entry.second);
                       });
  }
  // One stalled client must leave room for the tenant's others.
  const auto own = unread_.find(socket);
  if (total_ + count > limit_ ||
      (own != unread_.end() &&
       own->second + count > std::max(limit_ / 8, kMaxDescriptors))) {
    return Error(
        Reason::kLimitReached,
        "clients have yet to read %d file descriptors, which is the limit",
        total_);
  }
  send();
  unread_[socket] += count;
  total_ += count;
  // Nobody settles again for a session that has ended, and to which nothing
  // went.
  if (StrikeIfRead(socket, unread_[socket])) unread_.erase(socket);
  return absl::OkStatus();
}

bool DescriptorLedger::Settle(const SocketPtr& socket) {
  MutexLock lock(mutex_);
  const auto found = unread_.find(socket);
  if (found == unread_.end()) return true;
  if (!StrikeIfRead(socket, found->second)) return false;
  unread_.erase(found);
  return true;
}

void DescriptorLedger::Close(const SocketPtr& socket) {
  // The kernel reports a dead client's hang-up a moment before it drops what
  // that has not read.
  for (int tries = 0; tries < 20 && !Settle(socket); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool DescriptorLedger::StrikeIfRead(const SocketPtr& socket, uint64_t count) {
  int queued = 0;
  // A packet that is being freed counts as a byte.
  if (ioctl(socket->get(), SIOCOUTQ, &queued) == 0 && queued > 1) return false;
  total_ -= count;
  return true;
}

}  // namespace peercopy
