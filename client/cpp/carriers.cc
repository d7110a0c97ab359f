#include "client/cpp/carriers.h"

#include <array>
#include <chrono>
#include <future>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy {
namespace {

// A message comes in many small pieces, and the crew's lock is taken once for
// all.
absl::Status Deliver(const ByteSink& sink, uint64_t offset, const auto& pieces,
                     Crew& crew) {
  if (sink.in_order) RETURN_IF_ERROR(crew.AwaitMoved(offset));
  uint64_t size = 0;
  for (const std::string_view bytes : pieces) {
    RETURN_IF_ERROR(sink.write(offset + size, bytes, crew.options()));
    size += bytes.size();
  }
  crew.Moved(size);
  return absl::OkStatus();
}

// Sets the bytes and gives their place, or gives nothing to end the stream.
using NextPiece = absl::FunctionRef<absl::StatusOr<std::optional<Range>>(
    absl::Cord& data, const std::shared_ptr<void>& borrower)>;

// One call. Success confirms all its pieces.
absl::Status SendPieces(Line& line, const Cutter& cutter,
                        const CallOptions& options, NextPiece next_piece) {
  RETURN_IF_ERROR(line.AwaitOpen(options));
  // After a failure, gRPC may hold a message for a moment longer than its call.
  const auto returned = std::make_shared<std::promise<void>>();
  const absl::Cleanup await_return = [future = returned->get_future()] {
    future.wait();
  };
  const std::shared_ptr<void> borrower(
      nullptr, [returned](void*) { returned->set_value(); });
  v1::WriteStreamRequest message;
  uint64_t bytes = 0;
  const auto next_message = [&]() -> absl::StatusOr<bool> {
    message.clear_data();
    absl::Cord data;
    ASSIGN_OR_RETURN(const std::optional<Range> piece,
                     next_piece(data, borrower));
    if (!piece) return false;
    message.set_offset(piece->offset);
    message.set_data(data);
    if (cutter.checksums()) {
      message.set_xxh3(wire::HashOf(data) ^ piece->offset);
    }
    bytes += data.size();
    return true;
  };
  absl::StatusOr<bool> more = next_message();
  if (!more.value_or(false)) return more.status();
  wire::ToProto(cutter.target().buffer, message.mutable_buffer());
  message.set_lease_id(cutter.target().lease);
  Call call(line, options);
  v1::WriteStreamResponse response;
  const auto stream = line.stub().WriteStream(call.context(), &response);
  while (more.value_or(false) && stream->Write(message)) more = next_message();
  stream->WritesDone();
  const absl::Status sent =
      call.Outcome(stream->Finish(), /*repeatable=*/false);
  RETURN_IF_ERROR(more.status());
  RETURN_IF_ERROR(sent);
  if (response.bytes() == bytes) return absl::OkStatus();
  // To the daemon, a message that does not parse looks like the stream's end.
  return Error(Reason::kChecksumMismatch,
               "only %d of a stream's %d bytes arrived undamaged",
               response.bytes(), bytes);
}

// The same for the pieces that `deal` chooses from a source with a size.
absl::Status SendDealt(Line& line, const Cutter& cutter,
                       const CallOptions& options,
                       absl::FunctionRef<std::optional<Range>()> deal) {
  return SendPieces(line, cutter, options,
                    [&](absl::Cord& data, const std::shared_ptr<void>& borrower)
                        -> absl::StatusOr<std::optional<Range>> {
                      const std::optional<Range> piece = deal();
                      if (piece) {
                        ASSIGN_OR_RETURN(data, cutter.Load(*piece, borrower));
                      }
                      return piece;
                    });
}

// Ends its call now and then, so that a broken connection leaves little
// unconfirmed. That goes again piece by piece, which gets through a link that
// keeps breaking.
absl::Status SendResuming(Connection& connection, Line& line, Cutter& cutter,
                          Crew& crew) {
  constexpr Duration kCallLength = std::chrono::milliseconds(250);
  std::vector<Range> unconfirmed;
  bool all_dealt = false;
  const auto send_new = [&] {
    const Instant end = Clock().Now() + kCallLength;
    RETURN_IF_ERROR(
        SendDealt(line, cutter, crew.options(), [&]() -> std::optional<Range> {
          if (!unconfirmed.empty() && Clock().Now() >= end) return std::nullopt;
          const std::optional<Range> piece = cutter.Deal(wire::kPieceBytes);
          all_dealt = !piece;
          if (piece) crew.Moved(*unconfirmed.emplace_back(*piece).size);
          return piece;
        }));
    unconfirmed.clear();
    return absl::OkStatus();
  };
  const auto send_again = [&] {
    std::optional<Range> piece = unconfirmed.back();
    RETURN_IF_ERROR(SendDealt(line, cutter, crew.options(), [&] {
      return std::exchange(piece, std::nullopt);
    }));
    unconfirmed.pop_back();
    // For a caller that takes progress as a sign of life.
    crew.Moved(0);
    return absl::OkStatus();
  };
  while (!all_dealt || !unconfirmed.empty()) {
    RETURN_IF_ERROR(connection.Persist(crew.options(), [&] {
      const absl::Status sent = unconfirmed.empty() ? send_new() : send_again();
      // The daemon has room again once it has written what it has.
      return connection.patient() && ReasonOf(sent) == Reason::kLimitReached
                 ? MakeError(Reason::kRecovering, sent.message())
                 : Repeatable(sent);
    }));
  }
  return absl::OkStatus();
}

// What has been delivered is taken off the front of `stripe`.
absl::Status ReceiveStripe(Line& line, const DownloadOrigin& origin,
                           ByteRange& stripe, const ByteSink& sink,
                           Crew& crew) {
  v1::ReadStreamRequest request;
  wire::ToProto(origin.buffer, request.mutable_buffer());
  request.set_lease_id(origin.lease);
  request.set_checksums(sink.take != nullptr);
  wire::SetRange({origin.offset + stripe.begin, stripe.size()}, request);
  RETURN_IF_ERROR(line.AwaitOpen(crew.options()));
  Call call(line, crew.options());
  const auto stream = line.stub().ReadStream(call.context(), request);
  const uint64_t start = stripe.begin;
  const auto deliver =
      [&](const v1::ReadStreamResponse& message) -> absl::Status {
    const absl::Cord& data = message.data();
    if (data.size() > stripe.size()) {
      return absl::DataLossError("the daemon sent too many bytes");
    }
    const uint64_t offset =
        std::exchange(stripe.begin, stripe.begin + data.size());
    if (!sink.take) return Deliver(sink, offset, data.Chunks(), crew);
    RETURN_IF_ERROR(
        wire::CheckHash(data, message.xxh3() ^ (origin.offset + offset)));
    const absl::Status taken = sink.take(offset, data);
    // The sink's own trouble must not pass for a reason to go on from here.
    if (!taken.ok()) stripe.begin = offset;
    crew.Moved(stripe.begin - offset);
    return taken;
  };
  absl::Status output;
  for (v1::ReadStreamResponse message; output.ok() && stream->Read(&message);) {
    output = deliver(message);
  }
  if (!output.ok()) call.Cancel();
  // Without a lease, the rest could be of other bytes than the start.
  output.Update(call.Outcome(stream->Finish(), /*repeatable=*/true));
  if (ReasonOf(output) == Reason::kRecovering && origin.lease == 0 &&
      stripe.begin != start) {
    return stripe.empty()
               ? absl::OkStatus()
               : MakeError(Reason::kChangedDuringRead, output.message());
  }
  if (output.ok() && !stripe.empty()) {
    return absl::DataLossError("the daemon sent too few bytes");
  }
  return output;
}

}  // namespace

absl::StatusOr<std::optional<Range>> Cutter::Next(absl::Span<char> into) {
  RETURN_IF_ERROR(CheckCall(crew_.options()));
  if (source_.size) {
    const std::optional<Range> piece = Deal(into.size());
    if (!piece) return std::nullopt;
    RETURN_IF_ERROR(source_
                        .read(piece->offset - target_.offset,
                              into.first(*piece->size), crew_.options())
                        .status());
    return piece;
  }
  MutexLock lock(mutex_);
  if (std::exchange(ended_, true)) return std::nullopt;
  ASSIGN_OR_RETURN(const uint64_t size,
                   source_.read(read_, into, crew_.options()));
  const uint64_t offset = target_.offset + std::exchange(read_, read_ + size);
  RETURN_IF_ERROR(target_.make_room(offset + size, crew_.options()));
  ended_ = size < into.size();
  return Range{offset, size};
}

std::optional<Range> Cutter::Deal(uint64_t most) {
  const std::optional<ByteRange> piece = dealer_.Next(most);
  if (!piece) return std::nullopt;
  return Range{target_.offset + piece->begin, piece->size()};
}

absl::StatusOr<absl::Cord> Cutter::Load(
    const Range& piece, const std::shared_ptr<void>& borrower) const {
  RETURN_IF_ERROR(CheckCall(crew_.options()));
  const uint64_t offset = piece.offset - target_.offset;
  if (source_.fetch) return source_.fetch(offset, *piece.size);
  if (source_.data != nullptr) {
    return absl::MakeCordFromExternal({source_.data + offset, *piece.size},
                                      [borrower] {});
  }
  wire::Payload payload(*piece.size);
  RETURN_IF_ERROR(
      source_.read(offset, payload.bytes(), crew_.options()).status());
  return std::move(payload).ToCord(*piece.size);
}

absl::Status UploadThrough(Connection& connection, Window& window,
                           Cutter& cutter, Crew& crew) {
  for (int pane = 0;; pane = (pane + 1) % Window::kPanes) {
    RETURN_IF_ERROR(window.Finish(pane, connection, crew.options()));
    ASSIGN_OR_RETURN(const std::optional<Range> piece,
                     cutter.Next(window.pane(pane)));
    if (!piece) break;
    window.StartUpload(pane,
                       {.size = piece->size,
                        .destination = cutter.target().buffer,
                        .destination_offset = piece->offset},
                       cutter.target().lease != 0);
    crew.Moved(*piece->size);
  }
  for (int pane = 0; pane < Window::kPanes; ++pane) {
    RETURN_IF_ERROR(window.Finish(pane, connection, crew.options()));
  }
  return absl::OkStatus();
}

absl::Status UploadOver(Connection& connection, Line& line, Cutter& cutter,
                        Crew& crew) {
  const auto counted = [&](const std::optional<Range>& piece) {
    if (piece) crew.Moved(*piece->size);
    return piece;
  };
  if (!cutter.has_size()) {
    return SendPieces(
        line, cutter, crew.options(),
        [&](absl::Cord& data,
            const auto& /*borrower*/) -> absl::StatusOr<std::optional<Range>> {
          wire::Payload payload(wire::kPieceBytes);
          ASSIGN_OR_RETURN(const std::optional<Range> piece,
                           cutter.Next(payload.bytes()));
          if (piece) data = std::move(payload).ToCord(*piece->size);
          return counted(piece);
        });
  }
  if (cutter.target().lease != 0) {
    return SendResuming(connection, line, cutter, crew);
  }
  return SendDealt(line, cutter, crew.options(),
                   [&] { return counted(cutter.Deal(wire::kPieceBytes)); });
}

absl::Status DownloadThrough(Connection& connection, Window& window,
                             const DownloadOrigin& origin, Dealer& dealer,
                             const ByteSink& sink, Crew& crew) {
  std::optional<ByteRange> pieces[Window::kPanes];
  const auto fetch = [&](int pane) {
    pieces[pane] = dealer.Next(Window::kPaneBytes);
    if (!pieces[pane]) return;
    window.StartDownload(pane,
                         {.source = origin.buffer,
                          .source_offset = origin.offset + pieces[pane]->begin,
                          .size = pieces[pane]->size(),
                          .source_lease_id = origin.lease});
  };
  for (int pane = 0; pane < Window::kPanes; ++pane) fetch(pane);
  for (int pane = 0; pieces[pane]; pane = (pane + 1) % Window::kPanes) {
    RETURN_IF_ERROR(CheckCall(crew.options()));
    RETURN_IF_ERROR(window.Finish(pane, connection, crew.options()));
    RETURN_IF_ERROR(
        Deliver(sink, pieces[pane]->begin,
                std::array{std::string_view(window.pane(pane).data(),
                                            pieces[pane]->size())},
                crew));
    fetch(pane);
  }
  return absl::OkStatus();
}

absl::Status DownloadOver(Connection& connection, Line& line,
                          const DownloadOrigin& origin, Dealer& dealer,
                          uint64_t stripe, const ByteSink& sink, Crew& crew) {
  while (std::optional<ByteRange> piece = dealer.Next(stripe)) {
    RETURN_IF_ERROR(connection.Persist(crew.options(), [&] {
      return ReceiveStripe(line, origin, *piece, sink, crew);
    }));
  }
  return absl::OkStatus();
}

}  // namespace peercopy
