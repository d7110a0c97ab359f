// The client's calls that copy within the daemon.

#include <utility>

#include "client/cpp/batch_store.h"
#include "client/cpp/in_flight.h"
#include "client/cpp/placement.h"
#include "lib/base/batch_shape.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

using wire::RingKind;

// An end of a copy or a batch may be a peer's.
absl::Status CheckEnd(const BufferRef& ref) {
  return ref.id == 0 && IsRemote(ref.name) ? ParseRemoteName(ref.name).status()
                                           : CheckRef(ref);
}

// So may its counter.
absl::Status CheckCounter(const std::string& name) {
  return name.empty() ? absl::OkStatus() : CheckEnd(name);
}

absl::Status ResolveTarget(const BufferRef& existing,
                           std::optional<NewBuffer>& made) {
  if (!made) return CheckRef(existing);
  if (!existing.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a copy takes a destination or a new buffer, not both");
  }
  ASSIGN_OR_RETURN(made, Resolve(*std::move(made)));
  return absl::OkStatus();
}

// Gives `spec` itself, or else `resolved`, which is a copy with a UUID for its
// kernel.
absl::StatusOr<const CopySpec*> Check(const CopySpec& spec,
                                      std::unique_ptr<CopySpec>& resolved) {
  if (spec.source_lease_id == 0) RETURN_IF_ERROR(CheckEnd(spec.source));
  RETURN_IF_ERROR(CheckCounter(spec.raise_counter));
  if (!spec.through.empty()) RETURN_IF_ERROR(CheckRef(spec.through));
  if (!spec.new_buffer) {
    RETURN_IF_ERROR(CheckEnd(spec.destination));
    return &spec;
  }
  resolved = std::make_unique<CopySpec>(spec);
  const std::string& name = spec.new_buffer->name;
  if (IsRemote(name)) {
    ASSIGN_OR_RETURN(RemoteName remote, ParseRemoteName(name));
    resolved->new_buffer->name = std::move(remote.name);
    if (spec.new_buffer->kernel.starts_with("cuda:")) {
      return Error(Reason::kInvalidRequest,
                   "%s is a GPU of this process; name one of the peer's "
                   "kernels, such as gpu0",
                   Quote(spec.new_buffer->kernel));
    }
  }
  RETURN_IF_ERROR(ResolveTarget(spec.destination, resolved->new_buffer));
  resolved->new_buffer->name = name;
  return resolved.get();
}

absl::Status Check(const BatchSpec& spec) {
  RETURN_IF_ERROR(CheckShape(spec.parts).status());
  for (const BatchPart& part : spec.parts) {
    RETURN_IF_ERROR(CheckEnd(part.source));
    RETURN_IF_ERROR(CheckEnd(part.destination));
  }
  return CheckCounter(spec.raise_counter);
}

// Null where the call needs what only gRPC has, or there is no ring. Only the
// ring learns when a copy that nobody waits for has ended.
std::shared_ptr<LocalChannel> RingFor(Connection& connection,
                                      const CallOptions& options) {
  if (options.keep_alive == nullptr &&
      (options.progress || !options.request_id.empty())) {
    return nullptr;
  }
  return connection.Local(options).value_or(nullptr);
}

std::shared_ptr<void> Both(std::shared_ptr<void> first,
                           std::shared_ptr<void> second) {
  if (second == nullptr) return first;
  return std::make_shared<
      std::pair<std::shared_ptr<void>, std::shared_ptr<void>>>(
      std::move(first), std::move(second));
}

using Started = absl::StatusOr<std::shared_ptr<CopyInFlight>>;

Started StartInRing(std::shared_ptr<LocalChannel> channel, RingKind kind,
                    const CopySpec& spec, std::shared_ptr<void> keep_alive,
                    const CallOptions& options) {
  RETURN_IF_ERROR(channel->ring().AwaitRoom(options));
  ASSIGN_OR_RETURN(StreamMarks marks, StreamMarks::Take(options));
  TicketPtr ticket = channel->ring().Submit(kind, spec, std::move(marks),
                                            std::move(keep_alive));
  return CopyInFlight::InRing(std::move(channel), std::move(ticket));
}

void Describe(const CopySpec& spec, auto& request) {
  wire::ToProto(spec, request.mutable_copy());
}
void Describe(const BatchSpec& spec, auto& request) {
  wire::ToProto(spec, request.mutable_batch());
}

Started StartOverGrpc(const std::shared_ptr<Connection>& connection,
                      const auto& spec, const CallOptions& options) {
  RETURN_IF_ERROR(StreamMarks::Await(options));
  RETURN_IF_ERROR(CheckCall(options));
  v1::StartCopyRequest request;
  Describe(spec, request);
  // A stop during this call would leave a copy that we have no id to cancel.
  ASSIGN_OR_RETURN(const auto response,
                   connection->Unary(&Stub::AsyncStartCopy, std::move(request),
                                     {.deadline = options.deadline,
                                      .request_id = options.request_id}));
  return CopyInFlight::OverGrpc(connection, response.operation().id(),
                                options.keep_alive);
}

template <typename Request, typename Response>
absl::StatusOr<CopyResult> RunOverGrpc(
    const std::shared_ptr<Connection>& connection,
    Connection::Method<Request, Response> method, const auto& spec,
    const CallOptions& options) {
  if (!options.progress && !options.stop.stop_possible()) {
    Request request;
    Describe(spec, request);
    ASSIGN_OR_RETURN(const Response response,
                     connection->Unary(method, std::move(request), options));
    return wire::FromProto(response.result());
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<CopyInFlight> copy,
                   StartOverGrpc(connection, spec, options));
  absl::StatusOr<CopyResult> result = copy->Wait(options);
  // An error without a reason is the wait's, not the copy's.
  if (result.ok() || ReasonOf(result.status()) != Reason::kNone) return result;
  absl::StatusOr<CopyResult> last = copy->Cancel(ForCleanUp());
  return last.ok() || absl::IsCancelled(result.status()) ? last : result;
}

// The daemon orders no later call after a copy between daemons, so that one is
// waited for here.
class EndedCopy final : public CopyInFlight {
 public:
  explicit EndedCopy(absl::StatusOr<CopyResult> result)
      : result_(std::move(result)) {}

  bool Done() override { return true; }
  absl::StatusOr<CopyResult> Wait(const CallOptions& /*options*/) override {
    return result_;
  }
  absl::StatusOr<CopyResult> Cancel(const CallOptions& /*options*/) override {
    return result_;
  }

 private:
  const absl::StatusOr<CopyResult> result_;
};

}  // namespace

absl::StatusOr<PendingCopy> Client::StartCopy(
    const CopySpec& spec, const CallOptions& options) const {
  if (IsRemote(spec)) {
    ASSIGN_OR_RETURN(CopyResult result, Copy(spec, options));
    return PendingCopy(std::make_shared<EndedCopy>(std::move(result)));
  }
  std::unique_ptr<CopySpec> resolved;
  ASSIGN_OR_RETURN(const CopySpec* checked, Check(spec, resolved));
  std::shared_ptr<LocalChannel> channel = RingFor(*connection_, options);
  ASSIGN_OR_RETURN(std::shared_ptr<CopyInFlight> copy,
                   channel ? StartInRing(std::move(channel), RingKind::kCopy,
                                         *checked, options.keep_alive, options)
                           : StartOverGrpc(connection_, *checked, options));
  return PendingCopy(std::move(copy));
}

absl::StatusOr<CopyResult> Client::Copy(const CopySpec& spec,
                                        const CallOptions& options) const {
  std::unique_ptr<CopySpec> resolved;
  ASSIGN_OR_RETURN(const CopySpec* checked, Check(spec, resolved));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  const std::shared_ptr<LocalChannel> channel = RingFor(*connection_, options);
  if (channel == nullptr) {
    return RunOverGrpc(connection_, &Stub::AsyncCopy, *checked, options);
  }
  return connection_->RunInRing(*channel, RingKind::kCopy, *checked, options,
                                options.keep_alive);
}

absl::StatusOr<PendingCopy> Client::StartBatch(
    const BatchSpec& spec, const CallOptions& options) const {
  if (IsRemote(spec)) {
    ASSIGN_OR_RETURN(CopyResult result, CopyBatch(spec, options));
    return PendingCopy(std::make_shared<EndedCopy>(std::move(result)));
  }
  RETURN_IF_ERROR(Check(spec));
  Started copy;
  if (std::shared_ptr<LocalChannel> channel = RingFor(*connection_, options)) {
    ASSIGN_OR_RETURN(
        BatchStore::Entry entry,
        connection_->batches().Store(*this, channel, spec, options));
    copy =
        StartInRing(std::move(channel), RingKind::kBatch, entry.pointer,
                    Both(std::move(entry.window), options.keep_alive), options);
  } else {
    copy = StartOverGrpc(connection_, spec, options);
  }
  RETURN_IF_ERROR(copy.status());
  return PendingCopy(*std::move(copy));
}

absl::StatusOr<CopyResult> Client::CopyBatch(const BatchSpec& spec,
                                             const CallOptions& options) const {
  RETURN_IF_ERROR(Check(spec));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  const std::shared_ptr<LocalChannel> channel = RingFor(*connection_, options);
  if (channel == nullptr) {
    return RunOverGrpc(connection_, &Stub::AsyncCopyBatch, spec, options);
  }
  ASSIGN_OR_RETURN(BatchStore::Entry entry,
                   connection_->batches().Store(*this, channel, spec, options));
  return connection_->RunInRing(
      *channel, RingKind::kBatch, entry.pointer, options,
      Both(std::move(entry.window), options.keep_alive));
}

absl::StatusOr<std::vector<CopyResult>> Client::Broadcast(
    BroadcastSpec spec, const CallOptions& options) const {
  RETURN_IF_ERROR(CheckRef(spec.source));
  RETURN_IF_ERROR(CheckCounter(spec.raise_counter));
  for (BroadcastTarget& target : spec.targets) {
    if (IsRemote(target.new_buffer ? target.new_buffer->name
                                   : target.buffer.name)) {
      return Error(
          Reason::kInvalidName,
          "a broadcast stays on its daemon; copy to each PEER:NAME instead");
    }
    RETURN_IF_ERROR(ResolveTarget(target.buffer, target.new_buffer));
  }
  RETURN_IF_ERROR(StreamMarks::Await(options));
  v1::BroadcastRequest request;
  wire::ToProto(spec, &request);
  const auto response =
      connection_->Unary(&Stub::AsyncBroadcast, std::move(request), options);
  if (!response.ok() && options.keep_alive != nullptr) {
    // The call may have ended before the broadcast. An empty write to its
    // source waits for that.
    if (const auto channel = connection_->Local(ForCleanUp()); channel.ok()) {
      (*channel)->ring().Submit(
          RingKind::kCopy,
          {spec.source, spec.range.offset, 0, spec.source, spec.range.offset},
          {}, options.keep_alive);
    }
  }
  RETURN_IF_ERROR(response.status());
  std::vector<CopyResult> results;
  for (const v1::CopyResult& result : response->results()) {
    results.push_back(wire::FromProto(result));
  }
  return results;
}

absl::Status Client::WaitForCopies(const CallOptions& options) const {
  return connection_->AwaitRing(options);
}

}  // namespace peercopy
