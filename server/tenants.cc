#include "server/tenants.h"

#include <functional>
#include <set>

#include "absl/strings/str_join.h"

namespace peercopy {

void Tenants::Open(absl::Span<Engine* const> engines) {
  for (Engine* engine : engines) {
    tenants_[engine->account().name()] =
        std::make_unique<Tenant>(*engine, options_);
  }
  open_ = true;
}

void Tenants::NoteFailure(std::string_view why) {
  MutexLock lock(mutex_);
  failure_ = why;
}

absl::StatusOr<std::string_view> Tenants::OwnerOf(
    absl::Span<const std::string_view> names) const {
  std::set<std::string_view> owners;
  for (const std::string_view name : names) {
    if (const auto found = options_.certificates.find(name);
        found != options_.certificates.end()) {
      owners.insert(found->second);
    }
  }
  if (owners.size() == 1) return *owners.begin();
  return Error(Reason::kNotAllowed,
               "the names in the client's certificate, %s, belong to %s",
               Quote(absl::StrJoin(std::set(names.begin(), names.end()), ", ")),
               owners.empty() ? "no tenant" : "more than one tenant");
}

absl::StatusOr<Tenant*> Tenants::Find(std::string_view caller,
                                      std::string_view asked) const {
  if (asked.empty()) asked = caller;
  if (asked != caller && caller != kOperator) {
    return Error(Reason::kNotAllowed,
                 "only the operator can act as another tenant");
  }
  if (!open_) {
    // The cause may name another tenant, or quote the config file.
    if (caller != kOperator) {
      return Error(Reason::kRecovering,
                   "the daemon is recovering; its operator can see why");
    }
    MutexLock lock(mutex_);
    return Error(Reason::kRecovering, "the daemon is recovering: %s", failure_);
  }
  const auto found = tenants_.find(asked);
  if (found != tenants_.end()) return found->second.get();
  return Error(Reason::kTenantNotFound, "there is no tenant %s", Quote(asked));
}

std::vector<TenantInfo> Tenants::List() const {
  std::vector<TenantInfo> list;
  for (const Engine* engine : engines()) {
    Account& account = engine->account();
    TenantInfo& info = list.emplace_back(TenantInfo{
        .name = account.name(),
        .configured = options_.tenants.contains(account.name()),
        .buffer_count = engine->Inspect(std::mem_fn(&Catalog::buffer_count)),
        .host_bytes = account.host_budget().used(),
        .pending_operations = engine->pending_operations()});
    for (int device = 0; device < engine->fabric().device_count(); ++device) {
      info.device_bytes += account.allocator(device).device_budget().used();
    }
  }
  return list;
}

std::vector<Engine*> Tenants::engines() const {
  std::vector<Engine*> engines;
  if (!open_) return engines;
  for (const auto& [name, tenant] : tenants_) {
    engines.push_back(&tenant->engine);
  }
  return engines;
}

}  // namespace peercopy
