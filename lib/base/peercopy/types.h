// The plain values that the daemon and its clients exchange. The fields are
// documented in peercopy/v1/resources.proto, which these types mirror.

#ifndef PEERCOPY_LIB_BASE_PEERCOPY_TYPES_H_
#define PEERCOPY_LIB_BASE_PEERCOPY_TYPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "peercopy/tensors.h"

namespace peercopy {

enum class Location { kDevice = 1, kHost };
enum class Route { kLocal = 1, kPeer, kStaged, kHost, kRemote };
enum class RouteDemand { kAuto, kDirect, kStaged };
enum class LinkState { kVerified = 1, kUnavailable, kDisabled, kFailed };

enum class MirrorState {
  kDeviceUnallocated = 1,
  kHostNewer,
  kDeviceNewer,
  kInSync
};

std::string_view MirrorStateName(MirrorState state);
std::string_view LocationName(Location location);
std::string_view RouteName(Route route);
std::string_view LinkStateName(LinkState state);

struct DeviceInfo {
  std::string uuid;
  std::string name;
  std::string kernel;
  std::string pci_bus_id;
  int numa_node = -1;
  uint64_t memory_bytes = 0;
  uint64_t allocated_bytes = 0;
};

struct LinkInfo {
  std::string source_uuid;
  std::string destination_uuid;
  LinkState state = LinkState::kUnavailable;
  std::string reason;
};

struct TopologyInfo {
  std::vector<DeviceInfo> devices;
  std::vector<LinkInfo> links;
};

struct KernelInfo {
  std::string name;
  std::string device_uuid;
  bool dedicated = false;
  uint64_t buffer_count = 0;
  uint64_t buffer_bytes = 0;
};

struct BufferInfo {
  uint64_t id = 0;
  std::string name;
  uint64_t generation = 0;
  uint64_t lease_id = 0;
  std::string kernel;
  std::string device_uuid;
  Location location = Location::kDevice;
  uint64_t size = 0;
  uint64_t capacity = 0;
  std::optional<MirrorState> mirror;
  std::optional<Layout> layout;
  std::optional<uint64_t> tensor_count;
  uint64_t base_id = 0;
  uint64_t base_offset = 0;
};

using BufferPair = std::pair<BufferInfo, BufferInfo>;

// A buffer, by name or by id.
struct BufferRef {
  // NOLINTBEGIN(google-explicit-constructor): any of these names a buffer.
  BufferRef() = default;
  BufferRef(std::string name) : name(std::move(name)) {}
  BufferRef(const char* name) : name(name) {}
  // A peer's buffer has no id here.
  BufferRef(const BufferInfo& buffer)
      : id(buffer.id), name(buffer.id == 0 ? buffer.name : "") {}
  // NOLINTEND(google-explicit-constructor)
  explicit BufferRef(uint64_t id) : id(id) {}

  // That side of a mirrored buffer, which is brought up to date first.
  BufferRef On(Location location) const {
    BufferRef ref = *this;
    ref.side = location;
    return ref;
  }

  bool empty() const { return id == 0 && name.empty(); }
  friend bool operator==(const BufferRef&, const BufferRef&) = default;

  uint64_t id = 0;
  std::string name;
  std::optional<Location> side;
};

// Part of a buffer. Without a size it runs to the end.
struct Range {
  uint64_t offset = 0;
  std::optional<uint64_t> size;
};

// What keeps a new buffer (a name or a lease) and where it goes.
struct NewBuffer {
  std::string name;
  uint64_t lease_id = 0;
  // A kernel's name or a device's UUID. The client library also takes "cuda:N".
  std::string kernel;
  std::optional<Location> location;
  bool mirrored = false;
  std::optional<Layout> layout;
};

// A view is of a range, perhaps with a layout, or of one of a set's tensors.
struct ViewSpec {
  BufferRef base;
  // One of these two keeps it.
  std::string name;
  uint64_t lease_id = 0;
  Range range;
  std::optional<Layout> layout;
  std::string tensor;
};

struct MigrateSpec {
  BufferRef buffer;
  // What is left out stays as it is.
  std::string kernel;
  std::optional<Location> location;
  RouteDemand route = RouteDemand::kAuto;
};

// c = alpha op(a) op(b) + beta c.
struct MultiplySpec {
  BufferRef a;
  BufferRef b;
  BufferRef c;
  double alpha = 1;
  double beta = 0;
  bool transpose_a = false;
  bool transpose_b = false;
};

// Give `destination` to write in place, or `new_buffer` to create or replace.
struct CopySpec {
  BufferRef source;
  uint64_t source_offset = 0;
  std::optional<uint64_t> size;
  BufferRef destination;
  uint64_t destination_offset = 0;
  std::optional<NewBuffer> new_buffer;
  RouteDemand route = RouteDemand::kAuto;
  std::string raise_counter;
  uint64_t source_lease_id = 0;
  bool size_is_limit = false;
  bool assign = false;
  BufferRef through;
};

struct CopyResult {
  Route route = Route::kLocal;
  std::string reason;
  uint64_t bytes = 0;
  double seconds = 0;
  std::optional<BufferInfo> new_buffer;
  uint64_t counter_value = 0;
};

struct CounterInfo {
  std::string name;
  uint64_t value = 0;
};

struct ChecksumResult {
  uint64_t xxh3 = 0;
  uint64_t bytes = 0;
};

struct Limits {
  uint64_t max_write_bytes = 0;
  uint64_t max_read_bytes = 0;
  uint64_t max_name_bytes = 0;
  uint64_t max_buffers = 0;
  uint64_t max_kernels = 0;
  uint64_t max_dedicated_kernels = 0;
  uint64_t max_leases = 0;
  uint64_t max_pending_operations = 0;
  uint64_t max_page_size = 0;
  uint64_t remembered_requests = 0;
  uint64_t max_mappings = 0;
  uint64_t max_counters = 0;
  uint64_t max_waits = 0;
  uint64_t max_batch_segments = 0;
  uint64_t max_batch_parts = 0;
  uint64_t max_broadcast_targets = 0;
  uint64_t max_calls = 0;
  uint64_t max_connections = 0;
};

struct ServerInfo {
  std::string version;
  std::string platform;
  std::string platform_detail;
  std::string failure;
  uint64_t buffer_count = 0;
  uint64_t lease_count = 0;
  uint64_t pending_operations = 0;
  uint64_t host_bytes = 0;
  uint64_t host_budget_bytes = 0;
  uint64_t staging_bytes = 0;
  Limits limits;
  uint64_t mapping_count = 0;
  uint64_t worker_pid = 0;
  uint64_t worker_restarts = 0;
  std::string tenant;
};

// PEM files: one end's certificate and key, and the authorities that it trusts.
struct TlsFiles {
  bool empty() const { return cert.empty() && key.empty() && ca.empty(); }

  std::string cert;
  std::string key;
  std::string ca;
};

struct TenantInfo {
  std::string name;
  bool configured = false;
  uint64_t buffer_count = 0;
  uint64_t device_bytes = 0;
  uint64_t host_bytes = 0;
  uint64_t pending_operations = 0;
};

inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_PEERCOPY_TYPES_H_
