#ifndef PEERCOPY_SERVER_METRICS_EXPORTER_H_
#define PEERCOPY_SERVER_METRICS_EXPORTER_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/keeper.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace peercopy {

class Tenants;

// Answers Prometheus at /metrics. Its HTTP server cannot be handed a socket, so
// each worker binds the port anew, and the keeper only notes which it is.
class Exporter {
 public:
  // Whether the next worker could serve at `endpoint`, which is HOST:PORT.
  static absl::Status Check(const std::string& endpoint, Keeper& keeper);

  // Gives null for an empty `endpoint`. `tenants` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Exporter>> Start(
      const std::string& endpoint, const Tenants& tenants, Keeper& keeper);
  ~Exporter();

 private:
  Exporter();

  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_METRICS_EXPORTER_H_
