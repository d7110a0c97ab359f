#include "server/remote/pipeline.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "lib/base/names.h"
#include "lib/base/units.h"

namespace peercopy {
namespace {

// After a dropped connection, sending goes on from the start of the stripe.
// Shorter ones would leave the streams idle more often.
constexpr uint64_t kStripeBytes = kGiB;

bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) && ReasonOf(status) != Reason::kNone;
}

}  // namespace

Pipeline::Pipeline(const Home& home, Client peer, Duration patience,
                   Progress& progress)
    : home_(home),
      peer_(std::move(peer)),
      patience_(patience),
      progress_(progress),
      options_{.interrupted = [this] { return ShouldStop(); }} {
  options_.after.emplace();
}

void Pipeline::BlameThisEnd(const absl::Status& failure) {
  if (failure.ok()) return;
  MutexLock lock(mutex_);
  own_failure_.Update(failure);
  failed_here_ = true;
}

bool Pipeline::ShouldStop() const {
  return progress_.cancelled || failed_here_ ||
         Clock().Now() - last_life_.load() > patience_;
}

bool Pipeline::ShouldRepeat(const absl::Status& status) {
  if (status.ok()) NoteLife();
  reached_ |= ReasonOf(status) != Reason::kUnreachable;
  // A peer that was never there is not waited for.
  if (!IsOutage(status) || !reached_ || ShouldStop()) {
    return false;
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  return true;
}

absl::Status Pipeline::InStripes(uint64_t size, MoveStripe move) {
  progress_.bytes_total = size;
  for (uint64_t begin = 0; begin < size; begin += kStripeBytes) {
    RETURN_IF_ERROR(There([&](const Client&, CallOptions options) {
                      options.progress = [&](uint64_t done, uint64_t) {
                        progress_.bytes_done = begin + done;
                      };
                      return move({begin, std::min(begin + kStripeBytes, size)},
                                  options);
                    }).status());
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Send(Id from, uint64_t offset, const BufferOffset& to,
                            uint64_t size) {
  return InStripes(size, [&](ByteRange stripe, const CallOptions& options) {
    const auto fetch = [&](uint64_t at, uint64_t bytes) {
      return Here<absl::Cord>(
          ReadIntoMessage,
          verbs::ReadSpec{.lease = from,
                          .range = {offset + stripe.begin + at, bytes}},
          home_.replies);
    };
    return Mover(peer_).Rewrite(to.buffer, to.offset + stripe.begin,
                                {.size = stripe.size(), .fetch = fetch},
                                options);
  });
}

absl::Status Pipeline::Receive(const Lease& from, uint64_t offset,
                               const BufferOffset& to, uint64_t size) {
  return InStripes(size, [&](ByteRange stripe, const CallOptions& options) {
    const auto take = [&](uint64_t at, const absl::Cord& data) {
      return Here<uint64_t>(WriteFromMessage, to.buffer,
                            to.offset + stripe.begin + at, data, home_.requests)
          .status();
    };
    return Mover(peer_).ReadHeld(from, {offset + stripe.begin, stripe.size()},
                                 {.take = take}, options);
  });
}

absl::Status Pipeline::Explain(const absl::Status& status,
                               const std::string& peer,
                               const CopySpec* copy) const {
  if (progress_.cancelled) return absl::CancelledError();
  // A batch's destination is written in one operation, which a refusal leaves
  // undone.
  const bool partial =
      progress_.bytes_done > 0 &&
      (copy != nullptr ? !copy->new_buffer
                       : IsOutage(status) || absl::IsCancelled(status));
  absl::Status explained = status;
  if (failed_here_) {
    MutexLock lock(mutex_);
    explained = own_failure_;
  }
  if (!failed_here_) {
    if (absl::IsCancelled(status)) {
      explained =
          Error(Reason::kPeerUnreachable, "nothing has moved for %.0f seconds",
                Seconds(patience_));
    } else if (IsOutage(status) &&
               ReasonOf(status) != Reason::kOutcomeUnknown) {
      explained = MakeError(Reason::kPeerUnreachable, status.message());
    }
    explained = Annotate(explained, "peer " + Quote(peer));
  } else if (partial && ReasonOf(explained) == Reason::kRecovering) {
    explained = MakeError(Reason::kOutcomeUnknown, explained.message());
  }
  return partial
             ? Reword(explained,
                      absl::StrCat(explained.message(),
                                   "; the destination may be partly written"))
             : explained;
}

}  // namespace peercopy
