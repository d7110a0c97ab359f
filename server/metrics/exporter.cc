#include "server/metrics/exporter.h"

#include <netdb.h>
#include <sys/socket.h>

#include <cerrno>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "lib/base/network.h"
#include "lib/base/status.h"
#include "lib/base/unique_fd.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"
#include "server/metrics/families.h"

namespace peercopy {
namespace {

// The number of the port that the present worker serves, if any.
constexpr std::string_view kPortKey = "metrics-port";

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(const Tenants& tenants) : tenants_(tenants) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    return CollectFamilies(tenants_);
  }

 private:
  const Tenants& tenants_;
};

// In numbers, as the HTTP server wants it.
struct Place {
  NetworkAddress address;
  std::string host;
  std::string port;
};

absl::StatusOr<Place> Find(const std::string& endpoint) {
  ASSIGN_OR_RETURN(const std::vector<NetworkAddress> addresses,
                   LookUp(endpoint));
  const NetworkAddress& address = addresses.front();
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (const int error =
          getnameinfo(address.get(), address.size, host, sizeof host, port,
                      sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
      error != 0) {
    return absl::InvalidArgumentError(gai_strerror(error));
  }
  const bool bracketed = address.storage.ss_family == AF_INET6;
  return Place{address, bracketed ? absl::StrCat("[", host, "]") : host, port};
}

// Gives errno, or 0. The HTTP server does not say why it cannot bind.
int TryToBind(const NetworkAddress& address) {
  const UniqueFd fd(
      socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const bool bound =
      fd.valid() &&
      setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(fd.get(), address.get(), address.size) == 0;
  return bound ? 0 : errno;
}

std::string CannotServe(const std::string& endpoint) {
  return "cannot serve metrics on " + endpoint;
}

}  // namespace

Exporter::Exporter() = default;
Exporter::~Exporter() = default;

absl::Status Exporter::Check(const std::string& endpoint, Keeper& keeper) {
  if (endpoint.empty()) return absl::OkStatus();
  const absl::StatusOr<Place> place = Find(endpoint);
  RETURN_IF_ERROR(Annotate(place.status(), CannotServe(endpoint)));
  ASSIGN_OR_RETURN(const Kept served, keeper.Get(kPortKey));
  const int error = TryToBind(place->address);
  if (error == 0 || (error == EADDRINUSE && served.text == place->port)) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(error, CannotServe(endpoint));
}

absl::StatusOr<std::unique_ptr<Exporter>> Exporter::Start(
    const std::string& endpoint, const Tenants& tenants, Keeper& keeper) {
  RETURN_IF_ERROR(keeper.Put(kPortKey, ""));
  if (endpoint.empty()) return nullptr;
  RETURN_IF_ERROR(Check(endpoint, keeper));
  ASSIGN_OR_RETURN(const Place place, Find(endpoint));
  auto exporter = absl::WrapUnique(new Exporter);
  exporter->collector_ = std::make_shared<Collector>(tenants);
  try {
    // A client that says nothing holds a thread until the timeout.
    exporter->exposer_ =
        std::make_unique<prometheus::Exposer>(std::vector<std::string>{
            "listening_ports", absl::StrCat(place.host, ":", place.port),
            "num_threads", "4", "request_timeout_ms", "5000"});
  } catch (const std::exception& error) {
    return Annotate(absl::UnavailableError(error.what()),
                    CannotServe(endpoint));
  }
  exporter->exposer_->RegisterCollectable(exporter->collector_);
  RETURN_IF_ERROR(keeper.Put(kPortKey, place.port));
  return exporter;
}

}  // namespace peercopy
