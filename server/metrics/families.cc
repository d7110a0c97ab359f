#include "server/metrics/families.h"

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/names.h"
#include "peercopy/types.h"
#include "peercopy/v1/monitoring.pb.h"
#include "prometheus/client_metric.h"
#include "prometheus/metric_type.h"
#include "server/activity.h"

namespace peercopy {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using v1::Activity;
using Labels = std::vector<ClientMetric::Label>;

// Sorts samples into their families.
class Families {
 public:
  ClientMetric& Add(MetricType type, const std::string& name,
                    std::string_view help, Labels labels) {
    MetricFamily& family = families_[name];
    if (family.metric.empty()) {
      family = {"peercopy_" + name, std::string(help), type};
    }
    return family.metric.emplace_back(ClientMetric{.label = std::move(labels)});
  }
  void Gauge(const std::string& name, std::string_view help, Labels labels,
             double value) {
    Add(MetricType::Gauge, name, help, std::move(labels)).gauge.value = value;
  }
  void Counter(const std::string& name, std::string_view help, Labels labels,
               double value) {
    Add(MetricType::Counter, name, help, std::move(labels)).counter.value =
        value;
  }
  // STEM_bytes and, if there is a limit, STEM_limit_bytes.
  void Memory(const std::string& stem, const std::string& what,
              const Labels& labels, const Activity::Usage& usage) {
    Gauge(stem + "_bytes", what + ", in use.", labels, usage.used());
    if (!usage.has_limit()) return;
    Gauge(stem + "_limit_bytes", what + ", at most.", labels, usage.limit());
  }

  std::vector<MetricFamily> Take() && {
    std::vector<MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) all.push_back(std::move(family));
    return all;
  }

 private:
  std::map<std::string, MetricFamily> families_;
};

void AddDevice(const Activity::Device& device, Families& out) {
  const Labels labels = {{"device", device.name()}};
  out.Gauge("device_info", "The devices that the daemon uses.",
            {labels.front(), {"uuid", device.uuid()}}, 1);
  out.Memory("device_memory", "The daemon's memory on a device", labels,
             device.memory());
  out.Gauge("staging_slots", "A device's pinned slots for staged copies.",
            labels, device.staging_slots().limit());
  out.Gauge("staging_slots_used", "Staging slots that hold bytes on their way.",
            labels, device.staging_slots().used());
  out.Counter("staging_exhaustions_total",
              "How often the last free staging slot was taken.", labels,
              device.staging_exhaustions());
}

void AddLink(const Activity::Link& link, Families& out) {
  const Labels ends = {{"source", link.source()},
                       {"destination", link.destination()}};
  out.Counter("link_bytes_total",
              "Bytes copied from one device to another, by any route.", ends,
              link.bytes());
  for (const LinkState state : {LinkState::kVerified, LinkState::kUnavailable,
                                LinkState::kDisabled, LinkState::kFailed}) {
    const std::string name(LinkStateName(state));
    out.Gauge("link_state", "1 for the state that a link is in.",
              {ends[0], ends[1], {"state", name}}, name == link.state());
  }
}

void AddTraffic(const Activity& activity, const std::string& tenant,
                const Activity::Traffic& traffic, Families& out) {
  const Labels labels = {{"tenant", tenant}, {"route", traffic.route()}};
  out.Counter("copied_bytes_total", "Bytes of the copies that have finished.",
              labels, traffic.bytes());
  ClientMetric::Histogram& histogram =
      out.Add(MetricType::Histogram, "copy_duration_seconds",
              "From a copy's acceptance until its bytes had landed.", labels)
          .histogram;
  histogram.sample_count = traffic.copies();
  histogram.sample_sum = traffic.seconds();
  for (int bound = 0; bound < activity.seconds_bounds_size(); ++bound) {
    histogram.bucket.push_back(
        {traffic.copies_within(bound), activity.seconds_bounds(bound)});
  }
  histogram.bucket.push_back(
      {traffic.copies(), std::numeric_limits<double>::infinity()});
}

void AddTenant(const Activity& activity, const Activity::Tenant& tenant,
               Families& out) {
  const ClientMetric::Label who{"tenant", tenant.name()};
  for (int device = 0; device < activity.devices_size(); ++device) {
    out.Memory("tenant_device_memory", "A tenant's memory on a device",
               {who, {"device", activity.devices(device).name()}},
               tenant.device_memory(device));
  }
  out.Memory("tenant_host_memory", "A tenant's host memory", {who},
             tenant.host_memory());
  out.Gauge("buffers", "A tenant's buffers.", {who}, tenant.buffers());
  out.Gauge("leases", "A tenant's leases.", {who}, tenant.leases());
  out.Gauge("mappings", "A tenant's mappings.", {who}, tenant.mappings());
  out.Gauge("pending_operations", "A tenant's operations that await a reply.",
            {who}, tenant.pending_operations());
  for (const Activity::Traffic& traffic : tenant.routes()) {
    AddTraffic(activity, tenant.name(), traffic, out);
  }
  for (const Activity::Fallback& fallback : tenant.fallbacks()) {
    out.Counter("fallbacks_total",
                "Copies that were staged without the caller having asked.",
                {who, {"reason", fallback.reason()}}, fallback.copies());
  }
  for (const Activity::Errors& errors : tenant.errors()) {
    out.Counter("errors_total", "Operations that were refused or failed.",
                {who, {"reason", errors.reason()}}, errors.count());
  }
}

void AddActivity(const Activity& activity, Families& out) {
  out.Memory("host_memory", "The daemon's host memory", {},
             activity.host_memory());
  out.Gauge("descriptors", "File descriptors that allocations hold.", {},
            activity.descriptors().used());
  out.Gauge("descriptors_limit", "File descriptors that allocations may hold.",
            {}, activity.descriptors().limit());
  for (const auto& device : activity.devices()) AddDevice(device, out);
  for (const auto& link : activity.links()) AddLink(link, out);
  for (const auto& tenant : activity.tenants()) {
    AddTenant(activity, tenant, out);
  }
}

}  // namespace

std::vector<MetricFamily> CollectFamilies(const Tenants& tenants) {
  // There is none while a worker cannot take over, which is worth reporting.
  const absl::StatusOr<Tenant*> viewer = tenants.Find(kOperator, "");
  Families out;
  out.Gauge("build_info", "The worker's version.",
            {{"version", std::string(kVersion)}}, 1);
  out.Gauge("serving", "1 if the worker takes operations.", {},
            viewer.ok() && (*viewer)->engine.status().ok());
  out.Counter("worker_restarts_total",
              "Workers that came before this one, upgrades included.", {},
              tenants.options().worker_restarts);
  if (viewer.ok()) AddActivity(GatherActivity(tenants, (*viewer)->engine), out);
  return std::move(out).Take();
}

}  // namespace peercopy
