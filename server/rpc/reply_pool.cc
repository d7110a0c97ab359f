#include "server/rpc/reply_pool.h"

#include <chrono>

#include "lib/transfer/fabric.h"
#include "lib/wire/transport.h"

namespace peercopy {

BlockPtr ReplyPool::Take(uint64_t size) {
  // Four for each of the client library's streams.
  constexpr size_t kMaxBlocks = 32;
  if (!account_.fabric().platform().has_gpus || size < wire::kPieceBytes / 4 ||
      size > wire::kPieceBytes) {
    return nullptr;
  }
  MutexLock lock(mutex_);
  wanted_lately_ = true;
  if (idle_.empty()) {
    if (count_ == kMaxBlocks) return nullptr;
    ++count_;
    account_.slow_executor().Post(
        [self = shared_from_this()] { self->Grow(); });
    return nullptr;
  }
  const BlockPtr block = std::move(idle_.back());
  idle_.pop_back();
  return {block.get(), [self = shared_from_this(), block](Block* /*same*/) {
            self->Return(block);
          }};
}

void ReplyPool::Grow() {
  Return(account_.fabric()
             .allocator(account_.devices().front())
             .AllocateWhole(Location::kHost, wire::kPieceBytes)
             .value_or(nullptr));
}

void ReplyPool::Return(BlockPtr block) {
  MutexLock lock(mutex_);
  block == nullptr ? void(--count_) : idle_.push_back(std::move(block));
  if (expiry_ == nullptr) PlanExpiry();
}

void ReplyPool::PlanExpiry() {
  expiry_ = std::make_unique<grpc::Alarm>();
  expiry_->Set(
      std::chrono::system_clock::now() + std::chrono::milliseconds(300),
      [pool = weak_from_this()](bool /*on_time*/) {
        if (const auto self = pool.lock()) self->Expire();
      });
}

void ReplyPool::Expire() {
  MutexLock lock(mutex_);
  if (std::exchange(wanted_lately_, false)) return PlanExpiry();
  count_ -= std::exchange(idle_, {}).size();
  expiry_.reset();
}

}  // namespace peercopy
