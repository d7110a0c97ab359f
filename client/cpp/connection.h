#ifndef PEERCOPY_CLIENT_CPP_CONNECTION_H_
#define PEERCOPY_CLIENT_CPP_CONNECTION_H_

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/client_context.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"
#include "peercopy/client.h"
#include "peercopy/v1/peercopy.grpc.pb.h"

namespace peercopy {

using Stub = v1::PeerCopyService::Stub;

// One gRPC call, with the caller's deadline and stop token applied.
class Call {
 public:
  Call(const Connection& connection, const CallOptions& options);

  grpc::ClientContext* context() { return &context_; }
  absl::Status Outcome(const grpc::Status& status) const;

 private:
  const Connection& connection_;
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> on_stop_;
};

// The channels to one daemon. Thread safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Open(
      const ClientOptions& options);
  Connection(std::string path, int streams);

  const std::string& path() const { return path_; }
  Stub& stub() const { return *stub_; }
  int streams() const { return streams_; }
  // Each has a socket of its own, so that streams do not share one thread.
  Stub& bulk_stub(int stream) ABSL_LOCKS_EXCLUDED(mutex_);

  // Asked for once.
  absl::StatusOr<std::vector<std::string>> DeviceUuids(
      const CallOptions& options) ABSL_LOCKS_EXCLUDED(mutex_);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Unary(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      Request request, const CallOptions& options) const {
    if constexpr (requires { request.request_id(); }) {
      request.set_request_id(options.request_id);
    }
    Call call(*this, options);
    Response response;
    RETURN_IF_ERROR(
        call.Outcome((stub().*method)(call.context(), request, &response)));
    return response;
  }

 private:
  const std::string path_;
  const int streams_;
  const std::unique_ptr<Stub> stub_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Stub>> bulk_stubs_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> device_uuids_ ABSL_GUARDED_BY(mutex_);
};

// Protobuf would refuse text that is not UTF-8, and not say why.
absl::Status CheckRef(const BufferRef& ref);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_CONNECTION_H_
