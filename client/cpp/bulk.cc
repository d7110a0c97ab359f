#include "client/cpp/bulk.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "client/cpp/carriers.h"
#include "client/cpp/crew.h"
#include "client/cpp/windows.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

// Another thread with a connection of its own pays off at this much.
constexpr uint64_t kBytesPerThread = 4 * kMiB;

// Runs a transfer on as many threads as it is worth, each with a window or a
// line.
absl::StatusOr<Moved> Run(
    const Client& client, Connection& connection, uint64_t size, Crew& crew,
    const CallOptions& options,
    absl::FunctionRef<absl::Status(Window&)> through_window,
    absl::FunctionRef<absl::Status(Line&, int threads)> through_grpc) {
  const auto take_window =
      [&](const CallOptions& call) -> absl::StatusOr<WindowPtr> {
    if (WindowPtr idle = connection.windows().Take()) return idle;
    ASSIGN_OR_RETURN(std::shared_ptr<LocalChannel> channel,
                     connection.Local(call));
    return Window::Open(client, std::move(channel), call);
  };
  absl::StatusOr<WindowPtr> first = take_window(ForSteps(options));
  if (absl::IsCancelled(first.status())) return first.status();
  RETURN_IF_ERROR(CheckCall(options));
  const int threads = std::clamp<uint64_t>(
      size / (first.ok() ? Window::kPaneBytes : kBytesPerThread), 1,
      connection.threads(first.ok()));

  if (!first.ok()) {
    RETURN_IF_ERROR(crew.Run(threads, /*brief=*/false, [&](int index) {
      return through_grpc(
          threads == 1 ? connection.line() : connection.bulk_line(index),
          threads);
    }));
    return Moved{crew.moved(), Transport::kGrpc,
                 std::string(first.status().message())};
  }
  RETURN_IF_ERROR(
      crew.Run(threads, /*brief=*/size <= kOnePiece, [&](int index) {
        absl::StatusOr<WindowPtr> window =
            index == 0 ? std::move(first) : take_window(crew.options());
        // The threads that did get one do its share.
        if (!window.ok()) return absl::OkStatus();
        absl::Status status = through_window(**window);
        connection.windows().Return(*std::move(window));
        return status;
      }));
  return Moved{crew.moved()};
}

absl::StatusOr<Moved> UploadOnce(const Client& client, Connection& connection,
                                 const ByteSource& source,
                                 const UploadTarget& target,
                                 const CallOptions& options) {
  Crew crew(options, source.size.value_or(0));
  Cutter cutter(source, target, crew);
  // One thread reads a pipe while another sends.
  return Run(
      client, connection, source.size.value_or(2 * kBytesPerThread), crew,
      options,
      [&](Window& window) {
        return UploadThrough(connection, window, cutter, crew);
      },
      [&](Line& line, int /*threads*/) {
        return UploadOver(connection, line, cutter, crew);
      });
}

}  // namespace

absl::StatusOr<Moved> Upload(const Client& client, Connection& connection,
                             const ByteSource& source,
                             const UploadTarget& target,
                             const CallOptions& options) {
  const auto attempt = [&]() -> absl::StatusOr<Moved> {
    absl::StatusOr<Moved> moved =
        UploadOnce(client, connection, source, target, options);
    if (source.size && target.lease != 0) return Repeatable(std::move(moved));
    // One piece that was not run says nothing of the others.
    const bool one_piece = source.size && *source.size <= kOnePiece;
    if (one_piece || ReasonOf(moved.status()) != Reason::kRecovering) {
      return moved;
    }
    return MakeError(Reason::kOutcomeUnknown, moved.status().message());
  };
  ASSIGN_OR_RETURN(Moved moved, connection.Persist(options, attempt));
  RETURN_IF_ERROR(source.finish());
  return moved;
}

absl::StatusOr<Moved> Download(const Client& client, Connection& connection,
                               const DownloadOrigin& origin,
                               const ByteSink& sink,
                               const CallOptions& options) {
  Crew crew(options, origin.size);
  Dealer dealer(origin.size);
  return Run(
      client, connection, origin.size, crew, options,
      [&](Window& window) {
        return DownloadThrough(connection, window, origin, dealer, sink, crew);
      },
      [&](Line& line, int threads) {
        // A stripe that must wait its turn should fit in its stream's window.
        // Others are long, to spare calls, but short enough to end together.
        const uint64_t stripe =
            sink.in_order ? kBytesPerThread
                          : std::clamp(RoundUp(origin.size / threads / 4,
                                               wire::kPieceBytes),
                                       kBytesPerThread, 64 * kMiB);
        return DownloadOver(connection, line, origin, dealer, stripe, sink,
                            crew);
      });
}

}  // namespace peercopy
