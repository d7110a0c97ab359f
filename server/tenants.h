#ifndef PEERCOPY_SERVER_TENANTS_H_
#define PEERCOPY_SERVER_TENANTS_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/local/descriptor_ledger.h"
#include "server/options.h"
#include "server/rpc/service.h"

namespace peercopy {

// All that the server has for one tenant. No other can use any of it up.
struct Tenant {
  Tenant(Engine& engine, const ServerOptions& options)
      : engine(engine),
        service(engine, options),
        unread(options.ShareOf(options.descriptors)) {}

  Engine& engine;
  Budget calls{kMaxCalls};
  Service service;
  DescriptorLedger unread;
};

// Tells whose a call is. Thread safe.
class Tenants {
 public:
  explicit Tenants(const ServerOptions& options) : options_(options) {}

  // Once. Until then, every call is told why not.
  void Open(absl::Span<Engine* const> engines);
  void NoteFailure(std::string_view why) ABSL_LOCKS_EXCLUDED(mutex_);

  // Who has a certificate with these names.
  absl::StatusOr<std::string_view> OwnerOf(
      absl::Span<const std::string_view> names) const;
  // The caller's own tenant, or the one that it has `asked` to act as.
  absl::StatusOr<Tenant*> Find(std::string_view caller,
                               std::string_view asked) const
      ABSL_LOCKS_EXCLUDED(mutex_);

  std::vector<TenantInfo> List() const;
  std::vector<Engine*> engines() const;
  const ServerOptions& options() const { return options_; }

 private:
  const ServerOptions& options_;
  // They do not change once `open_` is set.
  std::map<std::string, std::unique_ptr<Tenant>, std::less<>> tenants_;
  std::atomic<bool> open_ = false;
  mutable Mutex mutex_;
  std::string failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_TENANTS_H_
