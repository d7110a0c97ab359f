// The values that describe the daemon.

#include "client/python/native/session.h"

#define FIELD(type, name) def_ro(#name, &type::name)

namespace peercopy::python {

void BindInfo(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "Device")
      .FIELD(DeviceInfo, uuid)
      .FIELD(DeviceInfo, name)
      .FIELD(DeviceInfo, kernel)
      .FIELD(DeviceInfo, pci_bus_id)
      .FIELD(DeviceInfo, numa_node)
      .FIELD(DeviceInfo, memory_bytes)
      .FIELD(DeviceInfo, allocated_bytes);
  nb::class_<LinkInfo>(module, "Link")
      .FIELD(LinkInfo, source_uuid)
      .FIELD(LinkInfo, destination_uuid)
      .FIELD(LinkInfo, reason)
      .def_prop_ro("state", [](const LinkInfo& link) {
        return LinkStateName(link.state);
      });
  nb::class_<TopologyInfo>(module, "Topology")
      .FIELD(TopologyInfo, devices)
      .FIELD(TopologyInfo, links);
  nb::class_<KernelInfo>(module, "Kernel")
      .FIELD(KernelInfo, name)
      .FIELD(KernelInfo, device_uuid)
      .FIELD(KernelInfo, dedicated)
      .FIELD(KernelInfo, buffer_count)
      .FIELD(KernelInfo, buffer_bytes);
  nb::class_<TenantInfo>(module, "Tenant")
      .FIELD(TenantInfo, name)
      .FIELD(TenantInfo, configured)
      .FIELD(TenantInfo, buffer_count)
      .FIELD(TenantInfo, device_bytes)
      .FIELD(TenantInfo, host_bytes)
      .FIELD(TenantInfo, pending_operations);
  nb::class_<ServerInfo>(module, "ServerInfo")
      .FIELD(ServerInfo, version)
      .FIELD(ServerInfo, platform)
      .FIELD(ServerInfo, platform_detail)
      .FIELD(ServerInfo, failure)
      .FIELD(ServerInfo, worker_pid)
      .FIELD(ServerInfo, worker_restarts)
      .FIELD(ServerInfo, tenant)
      .FIELD(ServerInfo, buffer_count)
      .FIELD(ServerInfo, mapping_count)
      .FIELD(ServerInfo, lease_count)
      .FIELD(ServerInfo, pending_operations)
      .FIELD(ServerInfo, host_bytes)
      .FIELD(ServerInfo, host_budget_bytes)
      .FIELD(ServerInfo, staging_bytes);
}

}  // namespace peercopy::python
