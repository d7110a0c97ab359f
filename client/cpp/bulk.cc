#include "client/cpp/bulk.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "client/cpp/crew.h"
#include "lib/wire/transport.h"

namespace peercopy {
namespace {

using wire::kPieceBytes;

// Another stream costs a thread and perhaps a connection, which this repays.
constexpr uint64_t kBytesPerStream = 4 * kMiB;

int StreamsFor(const Connection& connection, uint64_t size) {
  return std::clamp<uint64_t>(size / kBytesPerStream, 1, connection.streams());
}

Stub& StubFor(Connection& connection, int stream, int streams) {
  return streams == 1 ? connection.stub() : connection.bulk_stub(stream);
}

// Cuts a source into messages for any number of threads.
class Cutter {
 public:
  Cutter(const ByteSource& source, const UploadTarget& target,
         const CallOptions& options)
      : source_(source), target_(target), options_(options) {}

  // Leaves `message` without data at the end.
  absl::Status Next(v1::WriteStreamRequest& message)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    message.clear_data();
    if (source_.size) {
      const uint64_t offset = next_.fetch_add(kPieceBytes);
      if (offset >= *source_.size) return absl::OkStatus();
      return Read(offset, std::min(kPieceBytes, *source_.size - offset),
                  message);
    }
    MutexLock lock(mutex_);
    if (std::exchange(ended_, true)) return absl::OkStatus();
    RETURN_IF_ERROR(Read(next_, kPieceBytes, message));
    next_ += message.data().size();
    RETURN_IF_ERROR(target_.make_room(target_.offset + next_));
    ended_ = message.data().size() < kPieceBytes;
    return absl::OkStatus();
  }

 private:
  absl::Status Read(uint64_t offset, uint64_t size,
                    v1::WriteStreamRequest& message) const {
    wire::Payload payload(size);
    ASSIGN_OR_RETURN(size, source_.read(offset, payload.bytes(), options_));
    message.set_offset(target_.offset + offset);
    message.set_data(std::move(payload).ToCord(size));
    return absl::OkStatus();
  }

  const ByteSource& source_;
  const UploadTarget& target_;
  const CallOptions& options_;
  std::atomic<uint64_t> next_ = 0;
  Mutex mutex_;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status SendPieces(Connection& connection, Stub& stub, uint64_t buffer,
                        Cutter& cutter, Crew& crew) {
  v1::WriteStreamRequest message;
  RETURN_IF_ERROR(cutter.Next(message));
  if (message.data().empty()) return absl::OkStatus();
  message.mutable_buffer()->set_id(buffer);

  Call call(connection, crew.options());
  v1::WriteStreamResponse response;
  const auto stream = stub.WriteStream(call.context(), &response);
  absl::Status input;
  while (input.ok() && !message.data().empty() && stream->Write(message)) {
    crew.Moved(message.data().size());
    input = cutter.Next(message);
  }
  stream->WritesDone();
  input.Update(call.Outcome(stream->Finish()));
  return input;
}

absl::Status ReceiveStripe(Connection& connection, Stub& stub,
                           const v1::ReadStreamRequest& request,
                           uint64_t origin, const ByteSink& sink, Crew& crew) {
  Call call(connection, crew.options());
  const auto stream = stub.ReadStream(call.context(), request);
  uint64_t offset = request.offset() - origin;
  const uint64_t end = offset + request.size();
  const auto deliver = [&](const absl::Cord& data) -> absl::Status {
    if (data.size() > end - offset) {
      return absl::DataLossError("the daemon sent too many bytes");
    }
    if (sink.in_order) RETURN_IF_ERROR(crew.AwaitMoved(offset));
    for (const std::string_view bytes : data.Chunks()) {
      RETURN_IF_ERROR(sink.write(offset, bytes, crew.options()));
      offset += bytes.size();
    }
    crew.Moved(data.size());
    return absl::OkStatus();
  };
  absl::Status output;
  for (v1::ReadStreamResponse message; output.ok() && stream->Read(&message);) {
    output = deliver(message.data());
  }
  if (!output.ok()) call.context()->TryCancel();
  output.Update(call.Outcome(stream->Finish()));
  if (output.ok() && offset != end) {
    return absl::DataLossError("the daemon sent too few bytes");
  }
  return output;
}

}  // namespace

absl::StatusOr<uint64_t> Upload(Connection& connection,
                                const ByteSource& source,
                                const UploadTarget& target,
                                const CallOptions& options) {
  // One thread reads a pipe while another sends.
  const int streams =
      StreamsFor(connection, source.size.value_or(2 * kBytesPerStream));
  Crew crew(options, source.size.value_or(0));
  Cutter cutter(source, target, crew.options());
  RETURN_IF_ERROR(crew.Run(streams, [&](int stream) {
    return SendPieces(connection, StubFor(connection, stream, streams),
                      target.buffer, cutter, crew);
  }));
  RETURN_IF_ERROR(source.finish());
  return crew.moved();
}

absl::Status Download(Connection& connection, uint64_t lease, ByteRange range,
                      const ByteSink& sink, const CallOptions& options) {
  const int streams = StreamsFor(connection, range.size());
  // A stripe that must wait its turn should fit in its stream's window. Others
  // are long, to spare calls, but short enough that all streams end together.
  const uint64_t stripe =
      sink.in_order
          ? kBytesPerStream
          : std::clamp(RoundUp(range.size() / streams / 4, kPieceBytes),
                       kBytesPerStream, 64 * kMiB);
  std::atomic<uint64_t> next = range.begin;
  Crew crew(options, range.size());
  return crew.Run(streams, [&](int stream) -> absl::Status {
    v1::ReadStreamRequest request;
    request.set_lease_id(lease);
    for (uint64_t offset; (offset = next.fetch_add(stripe)) < range.end;) {
      request.set_offset(offset);
      request.set_size(std::min(stripe, range.end - offset));
      RETURN_IF_ERROR(ReceiveStripe(connection,
                                    StubFor(connection, stream, streams),
                                    request, range.begin, sink, crew));
    }
    return absl::OkStatus();
  });
}

}  // namespace peercopy
