#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/command.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::cli {
namespace {

std::string Used(uint64_t used, uint64_t limit) {
  return absl::StrCat(FormatSize(used), " of ", FormatSize(limit));
}

Json DevicesJson(const TopologyInfo& topology) {
  Json devices = Json::array();
  for (const DeviceInfo& device : topology.devices) {
    devices.push_back({{"kernel", device.kernel},
                       {"uuid", device.uuid},
                       {"name", device.name},
                       {"pci_bus_id", device.pci_bus_id},
                       {"numa_node", device.numa_node},
                       {"memory_bytes", device.memory_bytes},
                       {"allocated_bytes", device.allocated_bytes}});
  }
  return devices;
}

struct Status {
  void Declare(CLI::App& /*app*/) {}

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const ServerInfo info,
                     session.client.GetServerInfo(session.call));
    const bool serving = info.failure.empty();
    Json json = {{"version", info.version},
                 {"endpoint", session.client.endpoint()},
                 {"serving", serving},
                 {"worker_pid", info.worker_pid},
                 {"worker_restarts", info.worker_restarts}};
    std::vector<Row> rows = {
        {"daemon", absl::StrFormat("peercopyd %s at %s, %s", info.version,
                                   session.client.endpoint(),
                                   serving ? "serving" : "NOT SERVING")},
        {"worker", absl::StrFormat("process %d, after %d restarts",
                                   info.worker_pid, info.worker_restarts)}};
    if (serving) {
      ASSIGN_OR_RETURN(const TopologyInfo topology,
                       session.client.GetTopology(session.call));
      AddRows(info, topology, rows);
      json.update(Details(info, topology));
    } else {
      json["failure"] = info.failure;
    }
    session.output.Print(json, Table(rows));
    return serving ? absl::OkStatus()
                   : MakeError(Reason::kRecovering, info.failure);
  }

  static void AddRows(const ServerInfo& info, const TopologyInfo& topology,
                      std::vector<Row>& rows) {
    rows.insert(
        rows.end(),
        {{"tenant", info.tenant},
         {"platform",
          absl::StrFormat("%s: %s", info.platform, info.platform_detail)},
         {"in use",
          absl::StrFormat(
              "%d buffers, %d mappings, %d leases, %d pending operations",
              info.buffer_count, info.mapping_count, info.lease_count,
              info.pending_operations)},
         {"host", absl::StrFormat("%s, with %s for staging",
                                  Used(info.host_bytes, info.host_budget_bytes),
                                  FormatSize(info.staging_bytes))}});
    for (const DeviceInfo& device : topology.devices) {
      rows.push_back({device.kernel, absl::StrCat(Used(device.allocated_bytes,
                                                       device.memory_bytes),
                                                  ", ", device.name)});
    }
  }

  static Json Details(const ServerInfo& info, const TopologyInfo& topology) {
    const Limits& limits = info.limits;
    return {{"tenant", info.tenant},
            {"platform", info.platform},
            {"platform_detail", info.platform_detail},
            {"buffers", info.buffer_count},
            {"mappings", info.mapping_count},
            {"leases", info.lease_count},
            {"pending_operations", info.pending_operations},
            {"host_bytes", info.host_bytes},
            {"host_budget_bytes", info.host_budget_bytes},
            {"staging_bytes", info.staging_bytes},
            {"devices", DevicesJson(topology)},
            {"limits",
             {{"max_write_bytes", limits.max_write_bytes},
              {"max_read_bytes", limits.max_read_bytes},
              {"max_name_bytes", limits.max_name_bytes},
              {"max_buffers", limits.max_buffers},
              {"max_kernels", limits.max_kernels},
              {"max_dedicated_kernels", limits.max_dedicated_kernels},
              {"max_leases", limits.max_leases},
              {"max_pending_operations", limits.max_pending_operations},
              {"max_page_size", limits.max_page_size},
              {"max_mappings", limits.max_mappings},
              {"max_counters", limits.max_counters},
              {"max_waits", limits.max_waits},
              {"max_batch_segments", limits.max_batch_segments},
              {"max_batch_parts", limits.max_batch_parts},
              {"max_broadcast_targets", limits.max_broadcast_targets},
              {"max_calls", limits.max_calls},
              {"max_connections", limits.max_connections},
              {"remembered_requests", limits.remembered_requests}}}};
  }
};

struct Tenants {
  void Declare(CLI::App& /*app*/) {}

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const std::vector<TenantInfo> tenants,
                     session.client.ListTenants(session.call));
    Json list = Json::array();
    std::vector<Row> rows = {
        {"TENANT", "BUFFERS", "DEVICE", "HOST", "PENDING"}};
    for (const TenantInfo& tenant : tenants) {
      list.push_back({{"name", tenant.name},
                      {"configured", tenant.configured},
                      {"buffers", tenant.buffer_count},
                      {"device_bytes", tenant.device_bytes},
                      {"host_bytes", tenant.host_bytes},
                      {"pending_operations", tenant.pending_operations}});
      rows.push_back({tenant.name, absl::StrCat(tenant.buffer_count),
                      FormatSize(tenant.device_bytes),
                      FormatSize(tenant.host_bytes),
                      absl::StrCat(tenant.pending_operations),
                      tenant.configured ? "" : "no longer in the settings"});
    }
    session.output.Print({{"tenants", list}}, Table(rows));
    return absl::OkStatus();
  }
};

struct Topo {
  static std::string Cell(LinkState state) {
    switch (state) {
      case LinkState::kVerified:
        return "peer";
      case LinkState::kDisabled:
        return "off";
      case LinkState::kFailed:
        return "FAILED";
      default:
        return "none";
    }
  }

  static std::string Matrix(const TopologyInfo& topology) {
    std::vector<Row> rows = {{"from \\ to"}};
    for (const DeviceInfo& from : topology.devices) {
      rows.front().push_back(from.kernel);
      Row row = {from.kernel};
      for (const DeviceInfo& to : topology.devices) {
        const auto link =
            std::ranges::find_if(topology.links, [&](const LinkInfo& link) {
              return link.source_uuid == from.uuid &&
                     link.destination_uuid == to.uuid;
            });
        row.push_back(link == topology.links.end() ? "local"
                                                   : Cell(link->state));
      }
      row.insert(row.end(),
                 {from.numa_node < 0 ? "-" : absl::StrCat(from.numa_node),
                  from.name, from.uuid});
      rows.push_back(std::move(row));
    }
    rows.front().insert(rows.front().end(), {"NUMA", "DEVICE", "UUID"});
    return Table(rows);
  }

  void Declare(CLI::App& /*app*/) {}

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const TopologyInfo topology,
                     session.client.GetTopology(session.call));
    std::string text = absl::StrCat(
        Matrix(topology), "\n\nLegend:\n",
        Table(
            {{"", "local", "within one device"},
             {"", "peer",
              "direct, over a link that carried test bytes correctly"},
             {"", "none",
              "staged through host memory: the driver gives no peer access"},
             {"", "off", "staged: the operator switched peer access off"},
             {"", "FAILED", "staged: the link corrupted test bytes or hung"}}));
    std::map<std::string, std::string> kernels;
    for (const DeviceInfo& device : topology.devices) {
      kernels[device.uuid] = device.kernel;
    }
    Json links = Json::array();
    for (const LinkInfo& link : topology.links) {
      const std::string& from = kernels[link.source_uuid];
      const std::string& to = kernels[link.destination_uuid];
      links.push_back({{"from", from},
                       {"to", to},
                       {"state", LinkStateName(link.state)},
                       {"reason", link.reason}});
      if (link.state == LinkState::kFailed) {
        absl::StrAppend(&text, "\n", from, " to ", to, ": ", link.reason);
      }
    }
    session.output.Print({{"devices", DevicesJson(topology)}, {"links", links}},
                         text);
    return absl::OkStatus();
  }
};

}  // namespace

void AddInfoCommands(CLI::App& app, Commands& commands) {
  commands.Add<Status>(app, "status", "Show the daemon's health and memory");
  commands.Add<Tenants>(app, "tenants",
                        "Show what each tenant uses, to the operator");
  commands.Add<Topo>(app, "topo", "Show the devices and which links work");
}

}  // namespace peercopy::cli
