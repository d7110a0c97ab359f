#ifndef PEERCOPY_SERVER_RPC_REPLY_POOL_H_
#define PEERCOPY_SERVER_RPC_REPLY_POOL_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "grpcpp/alarm.h"
#include "lib/base/mutex.h"
#include "lib/memory/block.h"
#include "lib/transfer/account.h"

namespace peercopy {

// Pinned blocks that a GPU downloads into and gRPC sends from, which spares
// large reads a copy. They are made when reads come and freed when reads stop.
// Thread safe.
class ReplyPool : public std::enable_shared_from_this<ReplyPool> {
 public:
  explicit ReplyPool(Account& account) : account_(account) {}

  // Null if none is at hand, or worth it. It never waits, and the block comes
  // back by itself.
  BlockPtr Take(uint64_t size) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Grow() ABSL_LOCKS_EXCLUDED(mutex_);
  void Return(BlockPtr block) ABSL_LOCKS_EXCLUDED(mutex_);
  void PlanExpiry() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Expire() ABSL_LOCKS_EXCLUDED(mutex_);

  Account& account_;
  Mutex mutex_;
  std::vector<BlockPtr> idle_ ABSL_GUARDED_BY(mutex_);
  // With those in use and those being made.
  size_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  bool wanted_lately_ ABSL_GUARDED_BY(mutex_) = false;
  std::unique_ptr<grpc::Alarm> expiry_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_REPLY_POOL_H_
