#include "server/rpc/gate.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "grpc/grpc_security_constants.h"
#include "grpcpp/security/auth_context.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy {
namespace {

struct CountedContext final : CallContext {
  Budget::Charge charge{nullptr, {}};
};

class CountedContexts final : public grpc::ContextAllocator {
  CallContext* NewCallbackServerContext() override {
    return new CountedContext;
  }
  void Release(CallContext* context) override { delete context; }
  void Release(grpc::GenericCallbackServerContext* context) override {
    delete context;
  }
  grpc::GenericCallbackServerContext* NewGenericCallbackServerContext()
      override {
    return new grpc::GenericCallbackServerContext;
  }
};

std::string_view View(const grpc::string_ref& text) {
  return {text.data(), text.size()};
}

}  // namespace

std::unique_ptr<grpc::ContextAllocator> Gate::NewContextAllocator() {
  return std::make_unique<CountedContexts>();
}

absl::StatusOr<std::string_view> Gate::Identify(
    const CallContext& context) const {
  RETURN_IF_ERROR(refusal_);
  if (!tenant_.empty()) return tenant_;
  const std::shared_ptr<const grpc::AuthContext> peer = context.auth_context();
  std::vector<std::string_view> names;
  for (const char* property :
       {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
    std::ranges::transform(peer->FindPropertyValues(property),
                           std::back_inserter(names), View);
  }
  return tenants_.OwnerOf(names);
}

absl::StatusOr<Tenant*> Gate::Admit(CallContext& context) const {
  ASSIGN_OR_RETURN(const std::string_view caller, Identify(context));
  const auto& headers = context.client_metadata();
  const auto asked = headers.find(wire::kTenantKey);
  ASSIGN_OR_RETURN(
      Tenant* const tenant,
      tenants_.Find(caller, asked == headers.end() ? "" : View(asked->second)));
  Budget::Charge& charge = static_cast<CountedContext&>(context).charge;
  charge = tenant->calls.Reserve(1);
  if (charge) return tenant;
  return Error(Reason::kLimitReached, "%d calls are open, which is the limit",
               kMaxCalls);
}

Reactor* Gate::GetServerInfo(CallContext* context,
                             const v1::GetServerInfoRequest* /*request*/,
                             v1::GetServerInfoResponse* response) {
  const absl::StatusOr<Tenant*> tenant = Admit(*context);
  if (!tenant.ok() && ReasonOf(tenant.status()) != Reason::kRecovering) {
    return Answer(context, tenant.status());
  }
  const absl::Status serving =
      tenant.ok() ? (*tenant)->engine.status() : tenant.status();
  ServerInfo info = serving.ok()
                        ? (*tenant)->service.Info()
                        : ServerInfo{.failure = std::string(serving.message())};
  info.version = kVersion;
  info.worker_pid = getpid();
  info.worker_restarts = tenants_.options().worker_restarts;
  wire::ToProto(info, response->mutable_info());
  return Answer(context);
}

Reactor* Gate::ListTenants(CallContext* context,
                           const v1::ListTenantsRequest* /*request*/,
                           v1::ListTenantsResponse* response) {
  if (const absl::Status admitted = Admit(*context).status(); !admitted.ok()) {
    return Answer(context, admitted);
  }
  if (*Identify(*context) != kOperator) {
    return Answer(context, Error(Reason::kNotAllowed,
                                 "only the operator can list the tenants"));
  }
  for (const TenantInfo& tenant : tenants_.List()) {
    wire::ToProto(tenant, response->add_tenants());
  }
  return Answer(context);
}

}  // namespace peercopy
