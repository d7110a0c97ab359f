#ifndef PEERCOPY_CLIENT_CPP_CONNECTION_H_
#define PEERCOPY_CLIENT_CPP_CONNECTION_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/line.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/waiting.h"
#include "lib/base/status.h"
#include "peercopy/errors.h"

namespace peercopy {

class BatchStore;
class WindowPool;

// For what may be done twice: turns kOutcomeUnknown into kRecovering.
absl::Status Repeatable(const absl::Status& status);

template <typename T>
absl::StatusOr<T> Repeatable(absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Repeatable(result.status());
}

// The channels to one daemon, each opened when first needed. Thread safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Open(
      const ClientOptions& options);
  ~Connection();

  const ClientOptions& options() const { return options_; }
  Line& line() { return line_; }
  // Each has a socket of its own, so that streams do not share one thread.
  Line& bulk_line(int index) ABSL_LOCKS_EXCLUDED(mutex_);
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

  // Before any call: has calls wait out every outage, and leases linger.
  void MakePatient() { patient_ = true; }
  bool patient() const { return patient_; }

  // Whenever `attempt` fails with kRecovering, or with any outage if this is
  // patient, waits for a worker that serves and calls it again.
  template <typename Attempt>
  std::invoke_result_t<Attempt> Persist(const CallOptions& options,
                                        Attempt attempt) {
    while (true) {
      auto result = attempt();
      if (result.ok() || !WaitsOut(StatusIn(result))) return result;
      RETURN_IF_ERROR(AwaitService(StatusIn(result), options));
    }
  }

  // These three persist. They go by the ring, by the local socket and by gRPC.
  absl::StatusOr<CopyResult> RunInRing(
      const LocalChannel& channel, wire::RingKind kind, const CopySpec& spec,
      const CallOptions& options,
      const std::shared_ptr<void>& keep_alive = nullptr);
  absl::StatusOr<LocalChannel::Reply> Ask(
      const LocalChannel& channel, const local::v1::Request& request,
      const CallOptions& options,
      const std::shared_ptr<void>& keep_alive = nullptr);

  template <typename Request, typename Response>
  using Method = std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (
      Stub::*)(grpc::ClientContext*, const Request&, grpc::CompletionQueue*);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Unary(
      Method<Request, Response> method,
      Request request,  // NOLINT(performance-unnecessary-value-param)
      const CallOptions& options) {
    RETURN_IF_ERROR(CheckCall(options));
    constexpr bool kChanges = requires { request.request_id(); };
    if constexpr (kChanges || requires { request.buffer(); }) {
      RETURN_IF_ERROR(CatchUp(options));
    }
    if constexpr (kChanges) request.set_request_id(options.request_id);
    const bool repeatable = !kChanges || !options.request_id.empty();
    return Persist(options,
                   [&] { return Once(method, request, options, repeatable); });
  }

 private:
  explicit Connection(ClientOptions options);

  static const absl::Status& StatusIn(const absl::Status& status) {
    return status;  // NOLINT(bugprone-return-const-ref-from-parameter)
  }
  template <typename T>
  static const absl::Status& StatusIn(const absl::StatusOr<T>& result) {
    return result.status();
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Once(Method<Request, Response> method,
                                const Request& request,
                                const CallOptions& options, bool repeatable) {
    RETURN_IF_ERROR(line_.AwaitOpen(options));
    grpc::CompletionQueue queue;
    Call call(line_, options);
    Response response;
    grpc::Status status;
    const auto reader = (line_.stub().*method)(call.context(), request, &queue);
    reader->Finish(&response, &status, &call);
    call.Await(queue, options);
    RETURN_IF_ERROR(call.Outcome(status, repeatable));
    return response;
  }

  bool WaitsOut(const absl::Status& failure) const;
  absl::Status AwaitService(absl::Status why, const CallOptions& options);

  const ClientOptions options_;
  const int cores_;
  bool patient_ = false;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  Line line_;
  const std::unique_ptr<WindowPool> windows_;
  const std::unique_ptr<BatchStore> batches_;

  Mutex mutex_;
  std::vector<std::unique_ptr<Line>> bulk_lines_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> device_uuids_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<LocalChannel> local_ ABSL_GUARDED_BY(mutex_);
};

// Protobuf would refuse text that is not UTF-8, and not say why.
absl::Status CheckRef(const BufferRef& ref);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_CONNECTION_H_
