#include "lib/wire/convert.h"

#include "lib/base/status.h"

namespace peercopy::wire {

// The enums are converted by their numbers.
static_assert(static_cast<int>(Location::kHost) == v1::Location_MAX);
static_assert(static_cast<int>(Route::kRemote) == v1::Route_MAX);
static_assert(static_cast<int>(MirrorState::kInSync) == v1::MirrorState_MAX);
static_assert(static_cast<int>(RouteDemand::kStaged) == v1::RouteDemand_MAX);
static_assert(static_cast<int>(LinkState::kFailed) == v1::LinkState_MAX);

void ToProto(const BufferRef& ref, v1::BufferRef* out) {
  if (ref.id != 0) {
    out->set_id(ref.id);
  } else if (!ref.name.empty()) {
    out->set_name(ref.name);
  }
  out->set_side(ToProto(ref.side));
}

absl::StatusOr<std::optional<Location>> FromProto(v1::Location location) {
  if (!v1::Location_IsValid(location)) {
    return Error(Reason::kInvalidRequest, "%d is not a location", location);
  }
  if (location == v1::LOCATION_UNSPECIFIED) return std::nullopt;
  return static_cast<Location>(location);
}

BufferRef FromProto(const v1::BufferRef& ref) {
  BufferRef out = ref.has_id() ? BufferRef(ref.id()) : BufferRef(ref.name());
  // Either side gives the same bytes, so an unknown one does no harm.
  out.side = FromProto(ref.side()).value_or(std::nullopt);
  return out;
}

void ToProto(const NewBuffer& buffer, v1::NewBuffer* out) {
  out->set_name(buffer.name);
  out->set_lease_id(buffer.lease_id);
  out->set_kernel(buffer.kernel);
  out->set_location(ToProto(buffer.location));
  out->set_mirrored(buffer.mirrored);
  if (buffer.layout) ToProto(*buffer.layout, out->mutable_layout());
}

absl::StatusOr<NewBuffer> FromProto(const v1::NewBuffer& buffer) {
  NewBuffer out{
      buffer.name(), buffer.lease_id(), buffer.kernel(), {}, buffer.mirrored()};
  ASSIGN_OR_RETURN(out.location, FromProto(buffer.location()));
  if (buffer.has_layout()) {
    ASSIGN_OR_RETURN(out.layout, FromProto(buffer.layout()));
  }
  return out;
}

void ToProto(const CopySpec& spec, v1::CopySpec* out) {
  ToProto(spec.source, out->mutable_source());
  out->set_source_offset(spec.source_offset);
  if (spec.size) out->set_size(*spec.size);
  if (spec.new_buffer) {
    ToProto(*spec.new_buffer, out->mutable_new_buffer());
  } else {
    ToProto(spec.destination, out->mutable_destination());
  }
  out->set_destination_offset(spec.destination_offset);
  out->set_route(static_cast<v1::RouteDemand>(spec.route));
  out->set_raise_counter(spec.raise_counter);
  out->set_source_lease_id(spec.source_lease_id);
  out->set_size_is_limit(spec.size_is_limit);
  out->set_assign(spec.assign);
  if (!spec.through.empty()) ToProto(spec.through, out->mutable_through());
}

absl::StatusOr<RouteDemand> FromProto(v1::RouteDemand demand) {
  if (v1::RouteDemand_IsValid(demand)) return static_cast<RouteDemand>(demand);
  return Error(Reason::kInvalidRequest, "%d is not a route demand", demand);
}

absl::StatusOr<CopySpec> FromProto(const v1::CopySpec& spec) {
  ASSIGN_OR_RETURN(const RouteDemand route, FromProto(spec.route()));
  CopySpec out{.source = FromProto(spec.source()),
               .source_offset = spec.source_offset(),
               .destination = FromProto(spec.destination()),
               .destination_offset = spec.destination_offset(),
               .route = route,
               .raise_counter = spec.raise_counter(),
               .source_lease_id = spec.source_lease_id(),
               .size_is_limit = spec.size_is_limit(),
               .assign = spec.assign(),
               .through = FromProto(spec.through())};
  if (spec.has_size()) out.size = spec.size();
  if (spec.has_new_buffer()) {
    ASSIGN_OR_RETURN(out.new_buffer, FromProto(spec.new_buffer()));
  }
  return out;
}

void ToProto(const BufferInfo& buffer, v1::Buffer* out) {
  out->set_id(buffer.id);
  out->set_name(buffer.name);
  out->set_generation(buffer.generation);
  out->set_lease_id(buffer.lease_id);
  out->set_kernel(buffer.kernel);
  out->set_device_uuid(buffer.device_uuid);
  out->set_location(static_cast<v1::Location>(buffer.location));
  out->set_size(buffer.size);
  out->set_capacity(buffer.capacity);
  if (buffer.mirror) {
    out->set_mirror(static_cast<v1::MirrorState>(*buffer.mirror));
  }
  if (buffer.layout) ToProto(*buffer.layout, out->mutable_layout());
  if (buffer.tensor_count) out->set_tensor_count(*buffer.tensor_count);
  out->set_base_id(buffer.base_id);
  out->set_base_offset(buffer.base_offset);
}

BufferInfo FromProto(const v1::Buffer& buffer) {
  BufferInfo out{.id = buffer.id(),
                 .name = buffer.name(),
                 .generation = buffer.generation(),
                 .lease_id = buffer.lease_id(),
                 .kernel = buffer.kernel(),
                 .device_uuid = buffer.device_uuid(),
                 .location = static_cast<Location>(buffer.location()),
                 .size = buffer.size(),
                 .capacity = buffer.capacity(),
                 .base_id = buffer.base_id(),
                 .base_offset = buffer.base_offset()};
  if (buffer.mirror() != v1::MIRROR_STATE_UNSPECIFIED) {
    out.mirror = static_cast<MirrorState>(buffer.mirror());
  }
  // One of a type that this version does not know leaves plain bytes.
  if (buffer.has_layout()) {
    if (auto layout = FromProto(buffer.layout()); layout.ok()) {
      out.layout = *std::move(layout);
    }
  }
  if (buffer.has_tensor_count()) out.tensor_count = buffer.tensor_count();
  return out;
}

void ToProto(const KernelInfo& kernel, v1::Kernel* out) {
  out->set_name(kernel.name);
  out->set_device_uuid(kernel.device_uuid);
  out->set_dedicated(kernel.dedicated);
  out->set_buffer_count(kernel.buffer_count);
  out->set_buffer_bytes(kernel.buffer_bytes);
}

KernelInfo FromProto(const v1::Kernel& kernel) {
  return {.name = kernel.name(),
          .device_uuid = kernel.device_uuid(),
          .dedicated = kernel.dedicated(),
          .buffer_count = kernel.buffer_count(),
          .buffer_bytes = kernel.buffer_bytes()};
}

void ToProto(const CopyResult& result, v1::CopyResult* out) {
  out->set_route(static_cast<v1::Route>(result.route));
  out->set_reason(result.reason);
  out->set_bytes(result.bytes);
  out->set_seconds(result.seconds);
  if (result.new_buffer) ToProto(*result.new_buffer, out->mutable_new_buffer());
  out->set_counter_value(result.counter_value);
}

CopyResult FromProto(const v1::CopyResult& result) {
  return {.route = static_cast<Route>(result.route()),
          .reason = result.reason(),
          .bytes = result.bytes(),
          .seconds = result.seconds(),
          .new_buffer = result.has_new_buffer()
                            ? std::optional(FromProto(result.new_buffer()))
                            : std::nullopt,
          .counter_value = result.counter_value()};
}

void ToProto(const TopologyInfo& topology, v1::GetTopologyResponse* out) {
  for (const DeviceInfo& device : topology.devices) {
    v1::Device* added = out->add_devices();
    added->set_uuid(device.uuid);
    added->set_name(device.name);
    added->set_kernel(device.kernel);
    added->set_pci_bus_id(device.pci_bus_id);
    added->set_numa_node(device.numa_node);
    added->set_memory_bytes(device.memory_bytes);
    added->set_allocated_bytes(device.allocated_bytes);
  }
  for (const LinkInfo& link : topology.links) {
    v1::Link* added = out->add_links();
    added->set_source_uuid(link.source_uuid);
    added->set_destination_uuid(link.destination_uuid);
    added->set_state(static_cast<v1::LinkState>(link.state));
    added->set_reason(link.reason);
  }
}

TopologyInfo FromProto(const v1::GetTopologyResponse& topology) {
  TopologyInfo out;
  for (const v1::Device& device : topology.devices()) {
    out.devices.push_back({.uuid = device.uuid(),
                           .name = device.name(),
                           .kernel = device.kernel(),
                           .pci_bus_id = device.pci_bus_id(),
                           .numa_node = device.numa_node(),
                           .memory_bytes = device.memory_bytes(),
                           .allocated_bytes = device.allocated_bytes()});
  }
  for (const v1::Link& link : topology.links()) {
    out.links.push_back({.source_uuid = link.source_uuid(),
                         .destination_uuid = link.destination_uuid(),
                         .state = static_cast<LinkState>(link.state()),
                         .reason = link.reason()});
  }
  return out;
}

void ToProto(const ServerInfo& info, v1::ServerInfo* out) {
  out->set_version(info.version);
  out->set_platform(info.platform);
  out->set_platform_detail(info.platform_detail);
  out->set_failure(info.failure);
  out->set_buffer_count(info.buffer_count);
  out->set_lease_count(info.lease_count);
  out->set_pending_operations(info.pending_operations);
  out->set_host_bytes(info.host_bytes);
  out->set_host_budget_bytes(info.host_budget_bytes);
  out->set_staging_bytes(info.staging_bytes);
  out->set_mapping_count(info.mapping_count);
  out->set_worker_pid(info.worker_pid);
  out->set_worker_restarts(info.worker_restarts);
  out->set_tenant(info.tenant);
  v1::Limits* limits = out->mutable_limits();
  limits->set_max_write_bytes(info.limits.max_write_bytes);
  limits->set_max_read_bytes(info.limits.max_read_bytes);
  limits->set_max_name_bytes(info.limits.max_name_bytes);
  limits->set_max_buffers(info.limits.max_buffers);
  limits->set_max_kernels(info.limits.max_kernels);
  limits->set_max_dedicated_kernels(info.limits.max_dedicated_kernels);
  limits->set_max_leases(info.limits.max_leases);
  limits->set_max_pending_operations(info.limits.max_pending_operations);
  limits->set_max_page_size(info.limits.max_page_size);
  limits->set_remembered_requests(info.limits.remembered_requests);
  limits->set_max_mappings(info.limits.max_mappings);
  limits->set_max_counters(info.limits.max_counters);
  limits->set_max_waits(info.limits.max_waits);
  limits->set_max_batch_segments(info.limits.max_batch_segments);
  limits->set_max_batch_parts(info.limits.max_batch_parts);
  limits->set_max_broadcast_targets(info.limits.max_broadcast_targets);
  limits->set_max_calls(info.limits.max_calls);
  limits->set_max_connections(info.limits.max_connections);
}

ServerInfo FromProto(const v1::ServerInfo& info) {
  const v1::Limits& limits = info.limits();
  return {.version = info.version(),
          .platform = info.platform(),
          .platform_detail = info.platform_detail(),
          .failure = info.failure(),
          .buffer_count = info.buffer_count(),
          .lease_count = info.lease_count(),
          .pending_operations = info.pending_operations(),
          .host_bytes = info.host_bytes(),
          .host_budget_bytes = info.host_budget_bytes(),
          .staging_bytes = info.staging_bytes(),
          .limits = {.max_write_bytes = limits.max_write_bytes(),
                     .max_read_bytes = limits.max_read_bytes(),
                     .max_name_bytes = limits.max_name_bytes(),
                     .max_buffers = limits.max_buffers(),
                     .max_kernels = limits.max_kernels(),
                     .max_dedicated_kernels = limits.max_dedicated_kernels(),
                     .max_leases = limits.max_leases(),
                     .max_pending_operations = limits.max_pending_operations(),
                     .max_page_size = limits.max_page_size(),
                     .remembered_requests = limits.remembered_requests(),
                     .max_mappings = limits.max_mappings(),
                     .max_counters = limits.max_counters(),
                     .max_waits = limits.max_waits(),
                     .max_batch_segments = limits.max_batch_segments(),
                     .max_batch_parts = limits.max_batch_parts(),
                     .max_broadcast_targets = limits.max_broadcast_targets(),
                     .max_calls = limits.max_calls(),
                     .max_connections = limits.max_connections()},
          .mapping_count = info.mapping_count(),
          .worker_pid = info.worker_pid(),
          .worker_restarts = info.worker_restarts(),
          .tenant = info.tenant()};
}

void ToProto(const TenantInfo& tenant, v1::Tenant* out) {
  out->set_name(tenant.name);
  out->set_configured(tenant.configured);
  out->set_buffer_count(tenant.buffer_count);
  out->set_device_bytes(tenant.device_bytes);
  out->set_host_bytes(tenant.host_bytes);
  out->set_pending_operations(tenant.pending_operations);
}

TenantInfo FromProto(const v1::Tenant& tenant) {
  return {.name = tenant.name(),
          .configured = tenant.configured(),
          .buffer_count = tenant.buffer_count(),
          .device_bytes = tenant.device_bytes(),
          .host_bytes = tenant.host_bytes(),
          .pending_operations = tenant.pending_operations()};
}

void ToProto(const absl::Status& error, v1::Error* out) {
  out->set_code(error.raw_code());
  out->set_reason(ReasonName(ReasonOf(error)));
  out->set_message(error.message());
}

absl::Status FromProto(const v1::Error& error) {
  return StatusFromParts(error.code(), error.reason(), error.message());
}

}  // namespace peercopy::wire
