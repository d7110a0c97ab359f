#include "server/remote/pipeline.h"

#include <random>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/names.h"

namespace peercopy {
namespace {

// How long a cancelled shipment waits for its commit, and then for its leases
// to close. A client that cancels waits for longer than both.
constexpr Duration kLastWords = std::chrono::milliseconds(500);

bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) && ReasonOf(status) != Reason::kNone;
}

absl::Status Append(const absl::Status& status, std::string_view more) {
  return Reword(status, absl::StrCat(status.message(), more));
}

}  // namespace

Pipeline::Pipeline(const Home& home, Peer& peer, Duration patience,
                   Progress& progress)
    : home_(home),
      peer_(peer),
      patience_(patience),
      progress_(progress),
      options_{.interrupted = [this] { return ShouldStop(); }} {
  options_.after.emplace();
}

absl::Status Pipeline::Reach() {
  if (progress_.cancelled) return absl::CancelledError();
  ASSIGN_OR_RETURN(peer_client_, peer_.Reach(options_));
  return absl::OkStatus();
}

absl::Status Pipeline::Enter(Stage stage) {
  if (progress_.cancelled && stage != Stage::kDelivered) {
    return absl::CancelledError();
  }
  stage_ = stage;
  stage_began_ = Clock().Now();
  return absl::OkStatus();
}

absl::Status Pipeline::BlameThisEnd(absl::Status failure) {
  if (failure.ok()) return failure;
  MutexLock lock(mutex_);
  own_failure_.Update(failure);
  failed_here_ = true;
  return failure;
}

absl::Status Pipeline::own_failure() const {
  MutexLock lock(mutex_);
  return own_failure_;
}

bool Pipeline::ShouldStop() const {
  const Instant now = Clock().Now();
  const bool finishing =
      stage_ >= Stage::kCommitting && now - stage_began_ < kLastWords;
  return (progress_.cancelled && !finishing) || failed_here_ ||
         now - last_life_.load() > patience_;
}

CallOptions Pipeline::NextOptions() const {
  thread_local std::random_device random;
  CallOptions options = options_;
  options.request_id = absl::StrFormat("peer-%x-%x-%x-%x", random(), random(),
                                       random(), random());
  return options;
}

absl::StatusOr<const Lease*> Pipeline::LeaseThere(const BufferRef& hold) {
  ASSIGN_OR_RETURN(Lease lease,
                   There([&](const Client& peer, const CallOptions& options) {
                     return peer.OpenLease(hold, options);
                   }));
  return &leases_.emplace_back(std::move(lease));
}

CallOptions Pipeline::OptionsForMoving(uint64_t size) {
  progress_.bytes_total = size;
  CallOptions options = options_;
  options.progress = [this](uint64_t done, uint64_t /*total*/) {
    progress_.bytes_done = done;
    NoteLife();
  };
  return options;
}

absl::Status Pipeline::Send(Id from, uint64_t offset, const Lease& into,
                            const BufferOffset& to, uint64_t size) {
  std::atomic<uint64_t> fetched = 0;
  const auto fetch = [&](uint64_t at, uint64_t bytes) {
    fetched += bytes;
    return OnceThereIsRoom([&] {
      return Await(Start<absl::Cord>(
          ReadIntoMessage,
          verbs::ReadSpec{.lease = from, .range = {offset + at, bytes}},
          home_.replies));
    });
  };
  RETURN_IF_ERROR(Mover(peer_client_->client())
                      .WriteLeased(into.id(), to.buffer, to.offset,
                                   {.size = size, .fetch = fetch},
                                   OptionsForMoving(size))
                      .status());
  if (fetched == size || !into.held()) return absl::OkStatus();
  return peer_client_->CloseLease(into.id(), options_).status();
}

void Pipeline::AwaitWrites(size_t most) {
  while (true) {
    Started<uint64_t> oldest;
    {
      MutexLock lock(mutex_);
      if (writes_.size() <= most) return;
      oldest = std::move(writes_.front());
      writes_.pop_front();
    }
    BlameThisEnd(Await<uint64_t>(std::move(oldest)).status()).IgnoreError();
  }
}

absl::Status Pipeline::WriteWhatIsRead(const BufferOffset& to, uint64_t size,
                                       Read read) {
  // A stream checks its next message while its last is written.
  constexpr size_t kWritesBehind = 8;
  const auto take = [&](uint64_t at, const absl::Cord& data) -> absl::Status {
    AwaitWrites(kWritesBehind - 1);
    RETURN_IF_ERROR(own_failure());
    const auto start = [&] {
      return Start<uint64_t>(WriteFromMessage, to.buffer, to.offset + at, data,
                             home_.requests);
    };
    ASSIGN_OR_RETURN(Started<uint64_t> write, OnceThereIsRoom(start));
    MutexLock lock(mutex_);
    writes_.push_back(std::move(write));
    return absl::OkStatus();
  };
  absl::Status status = read(Mover(peer_client_->client()), {.take = take},
                             OptionsForMoving(size))
                            .status();
  AwaitWrites(0);
  status.Update(own_failure());
  return status;
}

absl::Status Pipeline::ReceivePiece(const BufferRef& from, uint64_t offset,
                                    const BufferOffset& to, uint64_t size) {
  return WriteWhatIsRead(to, size,
                         [&](const Mover& mover, const ByteSink& sink,
                             const CallOptions& options) {
                           return mover.Read(from, {offset, size}, sink,
                                             options);
                         });
}

absl::Status Pipeline::Receive(const Lease& from, uint64_t offset,
                               const BufferOffset& to, uint64_t size) {
  return WriteWhatIsRead(to, size,
                         [&](const Mover& mover, const ByteSink& sink,
                             const CallOptions& options) {
                           return mover.ReadHeld(from, {offset, size}, sink,
                                                 options);
                         });
}

bool Pipeline::Release() {
  CallOptions briefly = CallOptions::Timeout(kLastWords);
  briefly.after.emplace();
  bool lasted = true;
  for (const Lease& lease : std::exchange(leases_, {})) {
    const absl::StatusOr<bool> was_open =
        peer_client_->CloseLease(lease.id(), briefly);
    if (!was_open.ok()) peer_.Abandon(lease.id());
    lasted &= was_open.value_or(true);
  }
  return lasted;
}

absl::Status Pipeline::ExplainPeer(const absl::Status& status,
                                   bool leases_lasted) const {
  if (absl::IsNotFound(status) && !leases_lasted) {
    return Error(Reason::kPeerUnreachable,
                 "it gave the copy up while the connection was down");
  }
  if (!absl::IsCancelled(status) && !IsOutage(status)) return status;
  const std::string cause =
      IsOutage(status) ? std::string(status.message())
      : progress_.cancelled
          ? "it had not answered when the copy was cancelled"
          : absl::StrFormat("no whole message has crossed for %.0f seconds",
                            Seconds(patience_));
  if (stage_ != Stage::kCommitting) {
    return MakeError(Reason::kPeerUnreachable, cause);
  }
  return Error(Reason::kOutcomeUnknown,
               "%s; the copy may or may not have taken effect", cause);
}

absl::Status Pipeline::Fail(const absl::Status& status,
                            const std::string& peer) {
  const bool leases_lasted = Release();
  // The engine words this one.
  if (progress_.cancelled && stage_ < Stage::kCommitting) {
    return absl::CancelledError();
  }
  absl::Status failure = own_failure();
  if (failure.ok()) {
    failure =
        Annotate(ExplainPeer(status, leases_lasted), "peer " + Quote(peer));
  }
  const bool partial = stage_ == Stage::kInPlace && progress_.bytes_done > 0;
  if (!partial && stage_ != Stage::kDelivered) return failure;
  // These reasons promise that nothing was done.
  if (ReasonOf(failure) == Reason::kRecovering || absl::IsCancelled(failure)) {
    failure = MakeError(Reason::kOutcomeUnknown, failure.message());
  }
  return Append(
      failure,
      partial ? "; the destination may be partly written"
              : "; the bytes have landed, but the counter may not have risen");
}

}  // namespace peercopy
