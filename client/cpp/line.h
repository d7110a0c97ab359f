#ifndef PEERCOPY_CLIENT_CPP_LINE_H_
#define PEERCOPY_CLIENT_CPP_LINE_H_

// gRPC connections and calls, and what it means when one breaks.

#include <atomic>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/security/credentials.h"
#include "peercopy/options.h"
#include "peercopy/v1/peercopy.grpc.pb.h"

namespace peercopy {

using Stub = v1::PeerCopyService::Stub;

// Fills in the options from the environment, and spells the endpoint out.
absl::StatusOr<ClientOptions> ResolveOptions(ClientOptions options);

// Whether the daemon's socket is there, which it is between workers too.
absl::Status ProbeDaemon(const std::string& endpoint,
                         const CallOptions& call = {});

// One connection, opened again whenever it is needed. Thread safe.
class Line {
 public:
  // `options` have been resolved, and outlive it.
  Line(const ClientOptions& options,
       const std::shared_ptr<grpc::ChannelCredentials>& credentials);

  Stub& stub() const { return *stub_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  const ClientOptions& options() const { return options_; }

  // Waits until it is open. A call that fails after this may have been sent.
  absl::Status AwaitOpen(const CallOptions& call);

 private:
  // Asks gRPC why it cannot connect.
  absl::Status Diagnose() const;

  const ClientOptions& options_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<Stub> stub_;
  std::atomic<bool> ever_open_ = false;
};

// One gRPC call, with the caller's deadline and stop token applied.
class Call {
 public:
  Call(const Line& line, const CallOptions& options);

  grpc::ClientContext* context() { return &context_; }
  void Cancel();
  // A broken connection gives kRecovering if the call may be repeated, and
  // otherwise kOutcomeUnknown.
  absl::Status Outcome(const grpc::Status& status, bool repeatable) const;
  // Waits for the one event of `queue`, cancelling the call if it is
  // interrupted.
  void Await(grpc::CompletionQueue& queue, const CallOptions& options);

 private:
  const Line& line_;
  grpc::ClientContext context_;
  std::atomic<bool> cancelled_ = false;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_LINE_H_
