#include <algorithm>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/cord.h"
#include "lib/base/byte_range.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "lib/wire/transport.h"
#include "server/lease_closer.h"
#include "server/rpc/gate.h"
#include "server/rpc/payloads.h"
#include "server/rpc/request_log.h"
#include "server/rpc/streams.h"

namespace peercopy {
namespace {

// Reads one piece while the one before is sent, and no further ahead, so a slow
// reader costs two pieces and holds no staging slot.
class ReadStream final
    : public grpc::ServerWriteReactor<v1::ReadStreamResponse> {
 public:
  ReadStream(Engine& engine, Replies& replies,
             grpc::CallbackServerContext& context,
             const v1::ReadStreamRequest& request)
      : engine_(engine),
        replies_(replies),
        context_(context),
        range_(wire::RangeOf(request)),
        checksums_(request.checksums()) {
    BufferRef buffer = wire::FromProto(request.buffer());
    if (buffer.empty() == (request.lease_id() == 0)) {
      Begin(Error(Reason::kInvalidRequest,
                  "a read takes either a buffer or a lease that holds one"));
    } else if (request.lease_id() != 0) {
      Begin(Open(request.lease_id()));
    } else {
      engine.Submit({}, verbs::OpenLease(
                            std::move(buffer),
                            [this](absl::StatusOr<verbs::OpenedLease> lease) {
                              if (!lease.ok()) return Begin(lease.status());
                              closer_.emplace(engine_, lease->id);
                              Begin(Open(lease->id));
                            }));
    }
  }

 private:
  absl::Status Open(Id lease) {
    lease_ = lease;
    return engine_.Inspect([this](const Catalog& catalog) -> absl::Status {
      ASSIGN_OR_RETURN(const BufferRecord* buffer, catalog.HeldBy(lease_));
      ASSIGN_OR_RETURN(
          unread_, CheckWithin(range_, buffer->size, buffer->name, buffer->id));
      return absl::OkStatus();
    });
  }

  void Begin(const absl::Status& opened) {
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { status_ = opened; });
  }

  void ReadNext() {
    const uint64_t offset = unread_.begin;
    // Stalled readers keep their pieces. Once those fill half the budget,
    // further pieces are small, which leaves room for everyone.
    const bool tight = replies_.budget.used() > replies_.budget.limit() / 2;
    Range piece{offset, std::min(unread_.size(),
                                 tight ? 16 * kKiB : wire::kPieceBytes)};
    unread_.begin += *piece.size;
    const bool last = unread_.empty();
    // Reading "to the end" notices if the end has moved.
    if (last && !range_.size) piece.size.reset();
    engine_.Submit(
        {},
        ReadIntoMessage({.lease = lease_, .range = piece}, replies_,
                        [this, offset, last](absl::StatusOr<absl::Cord> data) {
                          OnRead(offset, last, std::move(data));
                        }));
  }

  void OnRead(uint64_t offset, bool last, absl::StatusOr<absl::Cord> data) {
    const uint64_t hash =
        checksums_ && data.ok() ? wire::HashOf(*data) ^ offset : 0;
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      reading_ = false;
      read_all_ = last;
      status_.Update(data.status());
      if (!data.ok() || data->empty()) return;
      ready_.emplace().set_offset(offset);
      ready_->set_data(*data);
      ready_->set_xxh3(hash);
    });
  }

  void OnWriteDone(bool ok) override {
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      sending_.reset();
      if (!ok) status_.Update(absl::CancelledError());
    });
  }
  void OnDone() override { delete this; }

  // Changes the state, then sends, reads on or finishes if it now can.
  void Update(absl::FunctionRef<void()> change) ABSL_LOCKS_EXCLUDED(mutex_) {
    const v1::ReadStreamResponse* to_send = nullptr;
    bool read = false;
    std::optional<absl::Status> outcome;
    {
      MutexLock lock(mutex_);
      change();
      if (status_.ok() && ready_ && !sending_) {
        sending_.swap(ready_);
        to_send = &*sending_;
      }
      read = status_.ok() && !read_all_ && !reading_ && !ready_;
      reading_ |= read;
      if (!reading_ && !sending_) outcome = status_;
    }
    // While a write or a read is owed, nothing can finish the call under us.
    if (read) ReadNext();
    if (to_send != nullptr) StartWrite(to_send);
    if (outcome) Finish(wire::ToGrpc(*outcome, context_));
  }

  Engine& engine_;
  Replies& replies_;
  grpc::CallbackServerContext& context_;
  const Range range_;
  const bool checksums_;
  std::optional<LeaseCloser> closer_;
  Id lease_ = 0;
  // Used by one ReadNext() at a time.
  ByteRange unread_;

  Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool read_all_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<v1::ReadStreamResponse> ready_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::ReadStreamResponse> sending_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

grpc::ServerWriteReactor<v1::ReadStreamResponse>* ServeReadStream(
    Engine& engine, Replies& replies, grpc::CallbackServerContext& context,
    const v1::ReadStreamRequest& request) {
  return new ReadStream(engine, replies, context, request);
}

}  // namespace peercopy
