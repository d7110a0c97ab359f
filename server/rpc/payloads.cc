#include "server/rpc/payloads.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "lib/wire/transport.h"

namespace peercopy {

namespace {

absl::StatusOr<std::shared_ptr<Budget>> Admit(Budget& requests, uint64_t size) {
  if (Budget::Charge charge = requests.Reserve(size)) return charge;
  return Error(
      Reason::kLimitReached,
      "%s of messages wait their turn, and %s more would pass the limit",
      FormatSize(requests.used()), FormatSize(size));
}

}  // namespace

absl::StatusOr<VerbPtr> BatchFromMessage(const v1::BatchSpec& message,
                                         Budget& requests,
                                         Done<CopyResult> done) {
  ASSIGN_OR_RETURN(std::shared_ptr<Budget> charge,
                   Admit(requests, 2 * message.SpaceUsedLong()));
  // An operation can outlive its call, and so the call's message.
  auto kept =
      std::make_shared<std::pair<v1::BatchSpec, std::shared_ptr<Budget>>>(
          message, std::move(charge));
  ASSIGN_OR_RETURN(BatchSpec spec, wire::FromProto(kept->first));
  return verbs::CopyBatch(std::move(spec), std::move(kept),
                          verbs::Origin::kOneRequest, std::move(done));
}

absl::StatusOr<VerbPtr> WriteFromMessage(BufferRef buffer, uint64_t offset,
                                         absl::Cord data, Budget& requests,
                                         Done<uint64_t> done) {
  const uint64_t size = data.size();
  if (size > wire::kMaxWriteBytes) {
    return Error(Reason::kMessageTooLarge,
                 "a message has %d bytes of data and the limit is %d; send "
                 "smaller ones with WriteStream",
                 size, wire::kMaxWriteBytes);
  }
  ASSIGN_OR_RETURN(std::shared_ptr<Budget> charge, Admit(requests, size));
  Producer producer{[data = std::move(data), charge = std::move(charge)](
                        uint64_t from, absl::Span<char> into) {
    wire::CopyFromCord(data, from, into);
  }};
  return verbs::Write(std::move(buffer), offset, size, std::move(producer),
                      std::move(done));
}

VerbPtr ReadIntoMessage(verbs::ReadSpec spec, Replies& replies,
                        Done<absl::Cord> done) {
  struct Reply {
    absl::Cord ToCord(uint64_t size) {
      if (block == nullptr) {
        return std::move(*payload).ToCord(size, std::move(charge));
      }
      const std::string_view bytes(HostPointer(block->address()), size);
      return absl::MakeCordFromExternal(bytes, [kept = std::move(block)] {});
    }

    BlockPtr block;
    std::optional<wire::Payload> payload;
    Budget::Charge charge{nullptr, {}};
  };
  auto reply = std::make_shared<Reply>();
  spec.find_block = [reply, &replies](uint64_t size) {
    return reply->block = replies.pinned->Take(size);
  };
  spec.make_consumer = [reply,
                        &replies](uint64_t size) -> absl::StatusOr<Consumer> {
    if (size > wire::kMaxReadBytes) {
      return Error(
          Reason::kMessageTooLarge,
          "%d bytes do not fit in one reply, whose limit is %d; use ReadStream",
          size, wire::kMaxReadBytes);
    }
    reply->charge = replies.budget.Reserve(size);
    if (!reply->charge) {
      return Error(Reason::kLimitReached,
                   "clients have yet to take %s of replies, which is the limit",
                   FormatSize(replies.budget.limit()));
    }
    char* const into = reply->payload.emplace(size).bytes().data();
    return Consumer{[into](uint64_t offset, absl::Span<const char> bytes) {
      std::ranges::copy(bytes, into + offset);
    }};
  };
  return verbs::Read(std::move(spec),
                     [reply, &sender = replies.sender, done = std::move(done)](
                         const absl::StatusOr<uint64_t>& size) mutable {
                       if (!size.ok()) return done(size.status());
                       Task send = [done = std::move(done),
                                    data = reply->ToCord(*size)]() mutable {
                         done(std::move(data));
                       };
                       *size > 64 * kKiB ? sender.Post(std::move(send))
                                         : send();
                     });
}

}  // namespace peercopy
