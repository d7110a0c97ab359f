#ifndef PEERCOPY_CLIENT_CPP_CONNECTION_H_
#define PEERCOPY_CLIENT_CPP_CONNECTION_H_

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/waiting.h"
#include "grpcpp/client_context.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"
#include "peercopy/client.h"
#include "peercopy/v1/peercopy.grpc.pb.h"

namespace peercopy {

using Stub = v1::PeerCopyService::Stub;
class BatchStore;
class WindowPool;

// One gRPC call, with the caller's deadline and stop token applied.
class Call {
 public:
  Call(const Connection& connection, const CallOptions& options);

  grpc::ClientContext* context() { return &context_; }
  absl::Status Outcome(const grpc::Status& status) const;
  // Waits for the one event of `queue`, cancelling the call if it is
  // interrupted.
  void Await(grpc::CompletionQueue& queue, const CallOptions& options);

 private:
  const Connection& connection_;
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> on_stop_;
};

// The channels to one daemon, each opened when first needed. Thread safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Open(
      const ClientOptions& options);
  ~Connection();

  const std::string& path() const { return path_; }
  Stub& stub() const { return *stub_; }
  // Each has a socket of its own, so that streams do not share one thread.
  Stub& bulk_stub(int index) ABSL_LOCKS_EXCLUDED(mutex_);
  // The most threads that are worth using for bulk data.
  int threads(bool through_windows) const;
  WindowPool& windows() const { return *windows_; }
  BatchStore& batches() const { return *batches_; }

  // An error says why gRPC must be used instead.
  absl::StatusOr<std::shared_ptr<LocalChannel>> Local(
      const CallOptions& options) ABSL_LOCKS_EXCLUDED(mutex_);
  // Null if there has been no need of one.
  std::shared_ptr<LocalChannel> OpenedChannel() ABSL_LOCKS_EXCLUDED(mutex_);
  // For what gRPC cannot do.
  absl::StatusOr<std::shared_ptr<LocalChannel>> RequireLocal(
      const CallOptions& options);
  // Waits until the daemon has accepted all that was given to the ring, so that
  // a call which goes another way is ordered after it.
  absl::Status CatchUp(const CallOptions& options) ABSL_LOCKS_EXCLUDED(mutex_);

  // Waits until all of that has ended.
  absl::Status AwaitRing(const CallOptions& options)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Asked for once.
  absl::StatusOr<std::vector<std::string>> DeviceUuids(
      const CallOptions& options) ABSL_LOCKS_EXCLUDED(mutex_);

  template <typename Request, typename Response>
  using Method = std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (
      Stub::*)(grpc::ClientContext*, const Request&, grpc::CompletionQueue*);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Unary(
      Method<Request, Response> method,
      Request request,  // NOLINT(performance-unnecessary-value-param)
      const CallOptions& options) {
    RETURN_IF_ERROR(CheckCall(options));
    // These are the calls that change something or look at a buffer.
    if constexpr (
        requires { request.request_id(); } || requires { request.buffer(); }) {
      RETURN_IF_ERROR(CatchUp(options));
    }
    if constexpr (requires { request.request_id(); }) {
      request.set_request_id(options.request_id);
    }
    grpc::CompletionQueue queue;
    Call call(*this, options);
    Response response;
    grpc::Status status;
    const auto reader = (stub().*method)(call.context(), request, &queue);
    reader->Finish(&response, &status, &call);
    call.Await(queue, options);
    RETURN_IF_ERROR(call.Outcome(status));
    return response;
  }

 private:
  Connection(std::string path, const ClientOptions& options);

  const std::string path_;
  const ClientOptions options_;
  const int cores_;
  const std::unique_ptr<Stub> stub_;
  const std::unique_ptr<WindowPool> windows_;
  const std::unique_ptr<BatchStore> batches_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Stub>> bulk_stubs_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> device_uuids_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<LocalChannel> local_ ABSL_GUARDED_BY(mutex_);
};

// Protobuf would refuse text that is not UTF-8, and not say why.
absl::Status CheckRef(const BufferRef& ref);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_CONNECTION_H_
