#ifndef PEERCOPY_SERVER_RPC_GATE_H_
#define PEERCOPY_SERVER_RPC_GATE_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/wire/transport.h"
#include "server/tenants.h"

namespace peercopy {

// Finds out whose each call is, and passes it to that tenant's service.
class Gate final : public v1::PeerCopyService::CallbackService {
 public:
  // The server must use it: its contexts count their calls until they end.
  static std::unique_ptr<grpc::ContextAllocator> NewContextAllocator();

  // An empty `tenant` means that certificates say.
  Gate(Tenants& tenants, std::string tenant, absl::Status refusal)
      : tenants_(tenants),
        tenant_(std::move(tenant)),
        refusal_(std::move(refusal)) {}

#define PEERCOPY_UNARY(Method)                                              \
  Reactor* Method(CallContext* context, const v1::Method##Request* request, \
                  v1::Method##Response* response) override {                \
    return Pass(&peercopy::Service::Method, context, request, response);    \
  }
#define PEERCOPY_DOWNSTREAM(Method)                                        \
  grpc::ServerWriteReactor<v1::Method##Response>* Method(                  \
      CallContext* context, const v1::Method##Request* request) override { \
    return Pass(&peercopy::Service::Method, context, request);             \
  }
  PEERCOPY_TENANT_RPCS(PEERCOPY_UNARY, PEERCOPY_DOWNSTREAM)
#undef PEERCOPY_UNARY
#undef PEERCOPY_DOWNSTREAM

  grpc::ServerReadReactor<v1::WriteStreamRequest>* WriteStream(
      CallContext* context, v1::WriteStreamResponse* response) override {
    return Pass(&peercopy::Service::WriteStream, context, response);
  }
  Reactor* GetServerInfo(CallContext* context,
                         const v1::GetServerInfoRequest* request,
                         v1::GetServerInfoResponse* response) override;
  Reactor* ListTenants(CallContext* context,
                       const v1::ListTenantsRequest* request,
                       v1::ListTenantsResponse* response) override;

  // Whose the call is. It counts as one of theirs until it ends.
  absl::StatusOr<Tenant*> Admit(CallContext& context) const;

 private:
  template <typename Base>
  struct Refusal final : Base {
    explicit Refusal(grpc::Status status) { this->Finish(std::move(status)); }
    void OnDone() override { delete this; }
  };

  template <typename Base, typename... Arguments>
  Base* Pass(Base* (peercopy::Service::*handler)(CallContext*, Arguments...),
             CallContext* context, Arguments... arguments) {
    const absl::StatusOr<Tenant*> tenant = Admit(*context);
    if (!tenant.ok()) {
      return new Refusal<Base>(wire::ToGrpc(tenant.status(), *context));
    }
    return ((*tenant)->service.*handler)(context, arguments...);
  }

  absl::StatusOr<std::string_view> Identify(const CallContext& context) const;

  Tenants& tenants_;
  const std::string tenant_;
  const absl::Status refusal_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_GATE_H_
