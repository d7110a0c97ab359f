#include "client/cli/top_frame.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/names.h"
#include "lib/base/units.h"

namespace peercopy::cli {
namespace {

using v1::Activity;

std::string Rate(double bytes_per_second) {
  if (bytes_per_second == 0) return "-";
  for (const auto& [unit, name] :
       {std::pair(1e9, "GB/s"), {1e6, "MB/s"}, {1e3, "kB/s"}}) {
    if (bytes_per_second >= unit) {
      return absl::StrFormat("%.1f %s", bytes_per_second / unit, name);
    }
  }
  return absl::StrFormat("%.0f B/s", bytes_per_second);
}

std::string Used(const Activity::Usage& usage) {
  return FormatSize(usage.used()) +
         (usage.has_limit() ? " of " + FormatSize(usage.limit()) : "");
}

Json UsageJson(const Activity::Usage& usage) {
  return {{"used", usage.used()},
          {"limit", usage.has_limit() ? Json(usage.limit()) : Json()}};
}

// The finished copies in an Activity, summed.
struct Totals {
  struct Sum {
    uint64_t bytes = 0;
    uint64_t copies = 0;
    double seconds = 0;
  };

  explicit Totals(const Activity& activity) {
    for (const Activity::Tenant& tenant : activity.tenants()) {
      for (const Activity::Traffic& traffic : tenant.routes()) {
        Sum& sum = routes[traffic.route()];
        sum.bytes += traffic.bytes();
        sum.copies += traffic.copies();
        sum.seconds += traffic.seconds();
        tenant_bytes[tenant.name()] += traffic.bytes();
      }
      for (const Activity::Fallback& fallback : tenant.fallbacks()) {
        fallbacks[fallback.reason()] += fallback.copies();
      }
    }
    for (const Activity::Link& link : activity.links()) {
      link_bytes[{link.source(), link.destination()}] = link.bytes();
    }
  }

  std::map<std::string, Sum> routes;
  std::map<std::string, uint64_t> fallbacks;
  std::map<std::string, uint64_t> tenant_bytes;
  std::map<std::pair<std::string, std::string>, uint64_t> link_bytes;
};

class FrameMaker {
 public:
  FrameMaker(const Activity& before, const Activity& now, double seconds)
      : activity_(now), before_(before), now_(now), seconds_(seconds) {}

  Frame Make() && {
    frame_.json = {{"serving", true},
                   {"worker_pid", activity_.worker_pid()},
                   {"worker_restarts", activity_.worker_restarts()},
                   {"seconds", seconds_}};
    frame_.text =
        absl::StrFormat("worker %d, after %d restarts", activity_.worker_pid(),
                        activity_.worker_restarts());
    AddRoutes();
    AddFallbacks();
    AddMemory();
    AddLinks();
    AddTenants();
    // Last, so that the rest stays in place as they come and go.
    AddTransfers();
    return std::move(frame_);
  }

 private:
  double PerSecond(uint64_t amount) const {
    return seconds_ > 0 ? amount / seconds_ : 0;
  }

  // A table with no more than its heading is left out of the text.
  void Add(const char* key, Json json, const std::vector<Row>& rows) {
    frame_.json[key] = std::move(json);
    if (rows.size() > 1) absl::StrAppend(&frame_.text, "\n\n", Table(rows));
  }

  void AddRoutes() {
    Json list = Json::array();
    std::vector<Row> rows = {
        {"ROUTE", "RATE", "COPIES/S", "MEAN TIME", "COPIES", "BYTES"}};
    for (const auto& [route, sum] : now_.routes) {
      const Totals::Sum& earlier = before_.routes[route];
      const double rate = PerSecond(sum.bytes - earlier.bytes);
      const uint64_t copies = sum.copies - earlier.copies;
      const double mean =
          copies == 0 ? 0 : (sum.seconds - earlier.seconds) / copies;
      list.push_back({{"route", route},
                      {"bytes", sum.bytes},
                      {"copies", sum.copies},
                      {"bytes_per_second", rate},
                      {"copies_per_second", PerSecond(copies)},
                      {"mean_seconds", copies == 0 ? Json() : Json(mean)}});
      rows.push_back(
          {route, Rate(rate),
           copies == 0 ? "-" : absl::StrFormat("%.1f", PerSecond(copies)),
           copies == 0 ? "-" : absl::StrFormat("%.3f ms", mean * 1e3),
           absl::StrCat(sum.copies), FormatSize(sum.bytes)});
    }
    Add("routes", std::move(list), rows);
  }

  void AddFallbacks() {
    std::vector<Row> rows = {{"STAGED BECAUSE", "COPIES"}};
    for (const auto& [reason, copies] : now_.fallbacks) {
      if (copies > 0) rows.push_back({reason, absl::StrCat(copies)});
    }
    Add("fallbacks", now_.fallbacks, rows);
  }

  void AddMemory() {
    Json list = Json::array();
    std::vector<Row> rows = {{"MEMORY", "USED", ""}};
    for (const Activity::Device& device : activity_.devices()) {
      list.push_back({{"kernel", device.name()},
                      {"uuid", device.uuid()},
                      {"memory", UsageJson(device.memory())}});
      rows.push_back({device.name(), Used(device.memory())});
      if (!device.has_staging_slots()) continue;
      const Activity::Usage& slots = device.staging_slots();
      list.back()["staging_slots"] = UsageJson(slots);
      rows.front().back() = "STAGING SLOTS";
      rows.back().push_back(absl::StrCat(slots.used(), " of ", slots.limit()));
    }
    rows.push_back({"host", Used(activity_.host_memory())});
    Add("devices", std::move(list), rows);
    frame_.json["host_memory"] = UsageJson(activity_.host_memory());
  }

  void AddLinks() {
    Json list = Json::array();
    std::map<std::pair<std::string, std::string>, std::string> cells;
    for (const Activity::Link& link : activity_.links()) {
      const std::pair ends(link.source(), link.destination());
      const double rate = PerSecond(link.bytes() - before_.link_bytes[ends]);
      list.push_back({{"from", link.source()},
                      {"to", link.destination()},
                      {"state", link.state()},
                      {"bytes", link.bytes()},
                      {"bytes_per_second", rate}});
      cells[ends] = link.state() + (rate > 0 ? " " + Rate(rate) : "");
    }
    std::vector<Row> rows = {{"FROM \\ TO"}};
    for (const Activity::Device& from : activity_.devices()) {
      if (cells.empty()) break;
      rows.front().push_back(from.name());
      Row& row = rows.emplace_back(Row{from.name()});
      for (const Activity::Device& to : activity_.devices()) {
        row.push_back(&from == &to ? "-" : cells[{from.name(), to.name()}]);
      }
    }
    Add("links", std::move(list), rows);
  }

  void AddTenants() {
    Json list = Json::array();
    std::vector<Row> rows = {
        {"TENANT", "RATE", "PENDING", "BUFFERS", "DEVICE", "HOST"}};
    for (const Activity::Tenant& tenant : activity_.tenants()) {
      const double rate = PerSecond(now_.tenant_bytes[tenant.name()] -
                                    before_.tenant_bytes[tenant.name()]);
      uint64_t device_bytes = 0;
      for (const Activity::Usage& usage : tenant.device_memory()) {
        device_bytes += usage.used();
      }
      list.push_back({{"name", tenant.name()},
                      {"bytes_per_second", rate},
                      {"pending_operations", tenant.pending_operations()},
                      {"buffers", tenant.buffers()},
                      {"device_bytes", device_bytes},
                      {"host_bytes", tenant.host_memory().used()}});
      rows.push_back({tenant.name(), Rate(rate),
                      absl::StrCat(tenant.pending_operations()),
                      absl::StrCat(tenant.buffers()), FormatSize(device_bytes),
                      Used(tenant.host_memory())});
    }
    Add("tenants", std::move(list), rows);
  }

  void AddTransfers() {
    const auto label = [](const std::string& buffer) {
      if (buffer.empty()) return std::string("-");
      return buffer.starts_with('@') ? buffer : Quote(buffer);
    };
    Json list = Json::array();
    std::vector<Row> rows = {{"RUNNING FOR", "DONE", "OF", "FROM", "TO"}};
    for (const Activity::Tenant& tenant : activity_.tenants()) {
      for (const Activity::Transfer& transfer : tenant.transfers()) {
        list.push_back({{"tenant", tenant.name()},
                        {"id", absl::StrCat(transfer.id())},
                        {"source", transfer.source()},
                        {"destination", transfer.destination()},
                        {"bytes_done", transfer.bytes_done()},
                        {"bytes_total", transfer.bytes_total()}});
        rows.push_back(
            {tenant.name(),
             absl::StrFormat("%.0f%%", 100.0 * transfer.bytes_done() /
                                           transfer.bytes_total()),
             FormatSize(transfer.bytes_total()), label(transfer.source()),
             label(transfer.destination())});
      }
    }
    Add("transfers", std::move(list), rows);
  }

  const Activity& activity_;
  Totals before_;
  Totals now_;
  const double seconds_;
  Frame frame_;
};

}  // namespace

Frame MakeFrame(const Activity& before, const Activity& now, double seconds) {
  // A new worker counts from 0.
  const bool same_worker = before.worker_pid() == now.worker_pid() &&
                           before.worker_restarts() == now.worker_restarts();
  return FrameMaker(same_worker ? before : Activity::default_instance(), now,
                    seconds)
      .Make();
}

Frame NotServingFrame(std::string_view why) {
  return {Json{{"serving", false}, {"failure", why}},
          absl::StrCat("NOT SERVING: ", why)};
}

}  // namespace peercopy::cli
