#include "server/rpc/unary_call.h"

#include "lib/wire/transport.h"
#include "xxhash.h"

namespace peercopy {

bool UnaryCall::IsFirstRun(RequestLog& log, const std::string& request_id,
                           const google::protobuf::Message& request) {
  if (request_id.empty()) return true;
  const std::string bytes =
      request.SerializeAsString().append(request.GetTypeName());
  const uint64_t fingerprint = XXH3_64bits(bytes.data(), bytes.size());
  const auto replay = [this](const absl::StatusOr<std::string>& outcome) {
    if (outcome.ok()) response_.ParseFromString(*outcome);
    Reply(outcome.status());
  };
  if (!log.Begin(request_id, fingerprint, replay)) return false;
  log_ = &log;
  request_id_ = request_id;
  return true;
}

void UnaryCall::Run(absl::StatusOr<VerbPtr> verb) {
  if (!verb.ok()) return Reply(verb.status());
  // gRPC calls neither OnCancel() nor OnDone() before the handler has returned.
  operation_ = engine_.Submit({}, *std::move(verb));
}

void UnaryCall::Reply(const absl::Status& status) {
  if (log_ != nullptr) {
    log_->Finish(request_id_, status.ok()
                                  ? response_.SerializeAsString()
                                  : absl::StatusOr<std::string>(status));
  }
  Finish(wire::ToGrpc(status, context_));
}

void UnaryCall::OnCancel() {
  if (operation_ != nullptr && log_ == nullptr) engine_.Cancel(*operation_);
}

}  // namespace peercopy
