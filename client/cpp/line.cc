#include "client/cpp/line.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/cpp/waiting.h"
#include "grpcpp/create_channel.h"
#include "lib/base/endpoint.h"
#include "lib/base/names.h"
#include "lib/base/network.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/wire/tls.h"
#include "lib/wire/transport.h"
#include "peercopy/errors.h"

namespace peercopy {
namespace {

std::shared_ptr<grpc::Channel> NewChannel(
    const std::string& endpoint,
    const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : wire::kChannelArguments) {
    arguments.SetInt(name, value);
  }
  // Channels with equal arguments would otherwise share one socket.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Retries would keep a copy of what each stream sends.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A restarted daemon is found again at once.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 100);
  if (!IsOnNetwork(endpoint)) {
    return grpc::CreateCustomChannel(
        GrpcAddress(absl::StripPrefix(endpoint, "unix:")), credentials,
        arguments);
  }
  // A host can vanish without closing its connections.
  constexpr int kPingMilliseconds = 5000;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2 * kPingMilliseconds);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 2 * kPingMilliseconds);
  // $https_proxy is for the way out of a cluster.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel("dns:///" + endpoint, credentials,
                                   arguments);
}

absl::Status CheckNetworkOptions(const ClientOptions& options) {
  if (!options.tls.empty()) return wire::CheckTlsFiles(options.tls);
  ASSIGN_OR_RETURN(const std::vector<NetworkAddress> addresses,
                   LookUp(options.endpoint));
  if (std::ranges::all_of(addresses, &NetworkAddress::loopback)) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidRequest,
               "%s is not a loopback address, and so needs mutual TLS: give "
               "tls-cert, tls-key and tls-ca",
               options.endpoint);
}

}  // namespace

absl::StatusOr<ClientOptions> ResolveOptions(ClientOptions options) {
  for (const auto& [value, variable] :
       {std::pair(&options.endpoint, "PEERCOPY_ENDPOINT"),
        {&options.tenant, "PEERCOPY_TENANT"},
        {&options.tls.cert, "PEERCOPY_TLS_CERT"},
        {&options.tls.key, "PEERCOPY_TLS_KEY"},
        {&options.tls.ca, "PEERCOPY_TLS_CA"}}) {
    if (value->empty()) *value = Environment(variable);
  }
  if (!options.tenant.empty()) RETURN_IF_ERROR(CheckTenantName(options.tenant));
  if (IsOnNetwork(options.endpoint)) {
    RETURN_IF_ERROR(SplitHostPort(options.endpoint).status());
    RETURN_IF_ERROR(CheckNetworkOptions(options));
    return options;
  }
  ASSIGN_OR_RETURN(const std::string path, SocketPath(options.endpoint));
  options.endpoint = "unix:" + path;
  options.tls = {};
  return options;
}

absl::Status ProbeDaemon(const std::string& endpoint, const CallOptions& call) {
  absl::Status ended;
  const auto has_ended = [&] {
    if (ended.ok()) ended = PollCall(call);
    return !ended.ok();
  };
  const absl::Status probe =
      IsOnNetwork(endpoint)
          ? ProbePort(endpoint, std::chrono::seconds(4), has_ended)
          : ConnectToSocket(std::string(absl::StripPrefix(endpoint, "unix:")))
                .status();
  RETURN_IF_ERROR(ended);
  return probe.ok() ? probe
                    : Error(Reason::kUnreachable,
                            "cannot reach peercopyd at %s", probe.message());
}

Line::Line(const ClientOptions& options,
           const std::shared_ptr<grpc::ChannelCredentials>& credentials)
    : options_(options),
      channel_(NewChannel(options.endpoint, credentials)),
      stub_(v1::PeerCopyService::NewStub(channel_)) {}

absl::Status Line::AwaitOpen(const CallOptions& call) {
  RETURN_IF_ERROR(CheckCall(call));
  if (channel_->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY) {
    return absl::OkStatus();
  }
  const Instant start = Clock().Now();
  absl::Status failure;
  RETURN_IF_ERROR(WaitInSlices(call, [&](Duration slice) {
    const Duration waited = Clock().Now() - start;
    const grpc_connectivity_state state =
        channel_->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return ever_open_ = true;
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      failure = ProbeDaemon(options_.endpoint, call);
      // On the network, that is nearly always a matter of certificates.
      if (failure.ok() && !ever_open_ && IsOnNetwork(options_.endpoint) &&
          waited > std::chrono::seconds(1)) {
        failure = Diagnose();
      }
    }
    if (failure.ok() && waited > kPatience) failure = Diagnose();
    if (!failure.ok()) return true;
    channel_->WaitForStateChange(
        state, std::chrono::system_clock::now() +
                   std::min<Duration>(slice, std::chrono::milliseconds(200)));
    return false;
  }));
  return failure;
}

absl::Status Line::Diagnose() const {
  Call call(*this, CallOptions::Timeout(std::chrono::milliseconds(100)));
  v1::GetServerInfoResponse response;
  const grpc::Status status =
      stub_->GetServerInfo(call.context(), {}, &response);
  if (status.ok()) return absl::OkStatus();
  return Error(
      Reason::kUnreachable, "cannot talk to peercopyd at %s%s: %s",
      options_.endpoint,
      IsOnNetwork(options_.endpoint) ? ", as happens when either end does not "
                                       "trust the other's certificate"
                                     : "",
      status.error_code() == grpc::DEADLINE_EXCEEDED ? "no worker answers"
                                                     : status.error_message());
}

Call::Call(const Line& line, const CallOptions& options)
    : line_(line), on_stop_(options.stop, [this] { Cancel(); }) {
  if (options.deadline) context_.set_deadline(*options.deadline);
  if (!line.options().tenant.empty()) {
    context_.AddMetadata(wire::kTenantKey, line.options().tenant);
  }
}

void Call::Cancel() {
  cancelled_ = true;
  context_.TryCancel();
}

absl::Status Call::Outcome(const grpc::Status& status, bool repeatable) const {
  absl::Status outcome = wire::FromGrpc(status, context_);
  if (outcome.ok() || ReasonOf(outcome) != Reason::kNone) return outcome;
  if (cancelled_) return absl::CancelledError("cancelled");
  RETURN_IF_ERROR(CheckCall({.deadline = context_.deadline()}));
  // A server whose memory for messages is full resets streams, at any stage.
  const bool reset = absl::IsResourceExhausted(outcome) &&
                     absl::StrContains(outcome.message(), "RST_STREAM");
  if (!reset && !absl::IsUnavailable(outcome) && !absl::IsCancelled(outcome) &&
      !absl::IsUnknown(outcome)) {
    return outcome;
  }
  return Error(repeatable ? Reason::kRecovering : Reason::kOutcomeUnknown,
               "lost the daemon at %s during a call%s: %s",
               line_.options().endpoint,
               repeatable ? "" : ", which may or may not have taken effect",
               outcome.message());
}

void Call::Await(grpc::CompletionQueue& queue, const CallOptions& options) {
  void* tag = nullptr;
  bool ok = false;
  if (options.interrupted) {
    const absl::Status waited =
        WaitInSlices({.interrupted = options.interrupted}, [&](Duration slice) {
          return queue.AsyncNext(&tag, &ok,
                                 std::chrono::system_clock::now() + slice) ==
                 grpc::CompletionQueue::GOT_EVENT;
        });
    if (waited.ok()) return;
    Cancel();
  }
  queue.Next(&tag, &ok);
}

}  // namespace peercopy
