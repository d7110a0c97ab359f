#include <atomic>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "lib/base/byte_range.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "lib/wire/transport.h"
#include "server/rpc/gate.h"
#include "server/rpc/payloads.h"
#include "server/rpc/request_log.h"
#include "server/rpc/streams.h"

namespace peercopy {
namespace {

// Each message is an operation of its own and takes a staging slot only once it
// is whole, so a stalled client holds up nobody.
class WriteStream final
    : public grpc::ServerReadReactor<v1::WriteStreamRequest> {
 public:
  WriteStream(Engine& engine, Budget& requests,
              grpc::CallbackServerContext& context,
              v1::WriteStreamResponse& response)
      : engine_(engine),
        requests_(requests),
        context_(context),
        response_(response) {
    StartRead(&message_);
  }

 private:
  // One is written while the next arrives.
  static constexpr int kMaxWriting = 2;

  void OnReadDone(bool ok) override {
    const absl::Status status = ok ? WriteMessage() : CheckComplete();
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      reading_ = false;
      ended_ = !ok;
      status_.Update(status);
    });
  }
  void OnDone() override { delete this; }

  absl::Status Open() {
    lease_ = message_.lease_id();
    ASSIGN_OR_RETURN(
        const BufferInfo buffer,
        engine_.Inspect(
            [this](const Catalog& catalog) -> absl::StatusOr<BufferInfo> {
              if (lease_ != 0) {
                RETURN_IF_ERROR(catalog.FindLease(lease_).status());
              }
              return catalog.Describe(wire::FromProto(message_.buffer()));
            }));
    buffer_ = wire::FromProto(message_.buffer());
    buffer_.id = buffer.id;
    buffer_.name.clear();
    if (!message_.has_total_size()) return absl::OkStatus();
    total_size_ = message_.total_size();
    return CheckWithin({message_.offset(), total_size_}, buffer.size,
                       buffer.name, buffer.id)
        .status();
  }

  absl::Status WriteMessage() {
    if (buffer_.empty()) RETURN_IF_ERROR(Open());
    const uint64_t offset =
        message_.has_offset() ? message_.offset() : next_offset_;
    if (message_.has_xxh3()) {
      RETURN_IF_ERROR(
          wire::CheckHash(message_.data(), message_.xxh3() ^ offset));
    }
    const uint64_t size = message_.data().size();
    if (total_size_ && size > *total_size_ - received_) {
      return Error(Reason::kInvalidRequest,
                   "the stream carries more than the %d bytes it announced",
                   *total_size_);
    }
    // Checked now, so that no message is accepted after one that will be
    // refused.
    RETURN_IF_ERROR(engine_.Inspect([&](const Catalog& catalog)
                                        -> absl::Status {
      ASSIGN_OR_RETURN(const BufferRecord* buffer, catalog.FindBuffer(buffer_));
      return CheckWithin({offset, size}, buffer->size, buffer->name, buffer->id)
          .status();
    }));
    ASSIGN_OR_RETURN(
        VerbPtr write,
        WriteFromMessage(buffer_, offset, message_.data(), requests_,
                         [this](const absl::StatusOr<uint64_t>& written) {
                           OnWritten(written.status());
                         }));
    message_.Clear();
    next_offset_ = offset + size;
    received_ += size;
    {
      MutexLock lock(mutex_);
      if (!status_.ok()) return status_;
      ++writing_;
    }
    engine_.Submit({.lease = lease_}, std::move(write));
    return absl::OkStatus();
  }

  absl::Status CheckComplete() {
    if (buffer_.empty()) {
      return Error(Reason::kInvalidRequest, "the stream had no message");
    }
    if (total_size_.value_or(received_) != received_) {
      return Error(
          Reason::kIncompleteStream,
          "the stream ended after %d of its %d bytes, which were written",
          received_, *total_size_);
    }
    response_.set_bytes(received_);
    return absl::OkStatus();
  }

  void OnWritten(const absl::Status& status) {
    if (status.ok()) wrote_ = true;
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      --writing_;
      status_.Update(status);
    });
  }

  // Changes the state, then reads on or finishes if it now can.
  void Update(absl::FunctionRef<void()> change) ABSL_LOCKS_EXCLUDED(mutex_) {
    absl::Status status;
    {
      MutexLock lock(mutex_);
      change();
      if (status_.ok() && !ended_) {
        if (!reading_ && writing_ < kMaxWriting) {
          reading_ = true;
          StartRead(&message_);
        }
        return;
      }
      if (writing_ > 0 || std::exchange(finished_, true)) return;
      status = status_;
    }
    // That reason promises that nothing was done.
    if (ReasonOf(status) == Reason::kRecovering && wrote_) {
      status = Error(Reason::kOutcomeUnknown,
                     "%s, and only some of the stream was written",
                     status.message());
    }
    Finish(wire::ToGrpc(status, context_));
  }

  Engine& engine_;
  Budget& requests_;
  grpc::CallbackServerContext& context_;
  v1::WriteStreamResponse& response_;

  // Used by one OnReadDone() at a time.
  v1::WriteStreamRequest message_;
  BufferRef buffer_;
  Id lease_ = 0;
  std::optional<uint64_t> total_size_;
  uint64_t next_offset_ = 0;
  uint64_t received_ = 0;

  std::atomic<bool> wrote_ = false;
  Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  int writing_ ABSL_GUARDED_BY(mutex_) = 0;
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

grpc::ServerReadReactor<v1::WriteStreamRequest>* ServeWriteStream(
    Engine& engine, Budget& requests, grpc::CallbackServerContext& context,
    v1::WriteStreamResponse& response) {
  return new WriteStream(engine, requests, context, response);
}

}  // namespace peercopy
