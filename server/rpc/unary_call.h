#ifndef PEERCOPY_SERVER_RPC_UNARY_CALL_H_
#define PEERCOPY_SERVER_RPC_UNARY_CALL_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/server_callback.h"
#include "lib/ops/engine.h"
#include "server/rpc/request_log.h"

namespace peercopy {

// A unary call that is answered later. It deletes itself, and dropping the call
// cancels its operation unless it has a request id.
class UnaryCall final : public grpc::ServerUnaryReactor {
 public:
  UnaryCall(Engine& engine, grpc::CallbackServerContext& context,
            google::protobuf::Message& response)
      : engine_(engine), context_(context), response_(response) {}

  // False if `request` is a retry, which the log answers.
  bool IsFirstRun(RequestLog& log, const std::string& request_id,
                  const google::protobuf::Message& request);

  // Submits the verb, or replies with the error.
  void Run(absl::StatusOr<VerbPtr> verb);

  // The callback for that verb. `store` puts its result into the response.
  template <typename Result, typename Store>
  Done<Result> Replying(Store store) {
    return [this,
            store = std::move(store)](absl::StatusOr<Result> result) mutable {
      if (result.ok()) store(*result);
      Reply(result.status());
    };
  }

  void Reply(const absl::Status& status);

 private:
  void OnCancel() override;
  void OnDone() override { delete this; }

  Engine& engine_;
  grpc::CallbackServerContext& context_;
  google::protobuf::Message& response_;
  OperationPtr operation_;
  // Set on the first run of a request with an id.
  RequestLog* log_ = nullptr;
  std::string request_id_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_UNARY_CALL_H_
