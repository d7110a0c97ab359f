#ifndef PEERCOPY_LIB_CATALOG_RECORDS_H_
#define PEERCOPY_LIB_CATALOG_RECORDS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/memory/block.h"
#include "lib/transfer/lane.h"
#include "peercopy/types.h"

namespace peercopy {

// Kernels, buffers, leases and operations draw on one sequence. 0 is no id.
using Id = uint64_t;
inline constexpr Id kHighestId = (Id{1} << 63) - (Id{1} << 60);

// On whose behalf a call is made.
struct Caller {
  // If set, the call is cancelled when this lease ends.
  Id lease = 0;
  // Names a request of that lease, so that what it was granted can be taken
  // back if the reply is lost with the worker.
  uint64_t tag = 0;
  // Whether it is a step of a copy between daemons. That copy has been
  // admitted, and is what watchers see.
  bool is_courier = false;
};

struct KernelRecord {
  Id id = 0;
  std::string name;
  std::string device_uuid;
  bool dedicated = false;
  // Made at start. The device's UUID stands for this kernel.
  bool built_in = false;
  std::shared_ptr<Lanes> lanes;
};

// What a buffer's bytes stand for: an array, a set of tensors, or neither.
struct Meaning {
  std::shared_ptr<const Layout> layout;
  std::shared_ptr<const TensorSet> set;
  // Tells one set from another.
  Id set_id = 0;
};

// The host memory that a set's description is charged, and a set that holds
// that charge.
uint64_t FootprintOf(const TensorSet& set);
std::shared_ptr<const TensorSet> Charged(TensorSet set, Budget::Charge charge);

inline Location OtherSide(Location side) {
  return side == Location::kHost ? Location::kDevice : Location::kHost;
}

// A buffer or a view. With neither name nor lease it is an orphan, which lasts
// only while an operation, a lease, a mapping or a view holds it.
struct BufferRecord {
  // For messages.
  std::string label() const;
  // Whether it is a mirror of zeros, with neither side allocated.
  bool blank() const { return mirrored && storage.empty(); }
  MirrorState state() const;
  absl::StatusOr<std::shared_ptr<const TensorSet>> Set() const;
  Id id = 0;
  Id kernel = 0;
  std::string name;
  uint64_t generation = 0;
  Id lease = 0;
  Location location = Location::kDevice;
  uint64_t size = 0;
  // At least `size` bytes, unless it is blank. With `location`, it is a
  // mirror's leading side, which has the newest bytes and takes the writes.
  Storage storage;
  // Set if the storage is one block that its lease's client owns.
  std::shared_ptr<const ForeignMemory> loan;
  uint64_t tag = 0;
  Meaning meaning;

  bool mirrored = false;
  // The other side, and whether that has the same bytes.
  Storage twin;
  bool in_sync = false;

  // A view has these in place of a kernel and memory. Its base is no view.
  Id base = 0;
  uint64_t offset = 0;
};

// Refuses a view that is misaligned, or that its base has become too short for.
absl::Status CheckFits(const BufferRecord& buffer, const BufferRecord& owner);

// It keeps its blocks, and their charge, after the buffer has gone.
struct MappingRecord {
  Id id = 0;
  Id lease = 0;
  Id buffer = 0;
  bool writable = false;
  Storage storage;
  uint64_t tag = 0;
};

// Stored by name. A value of 0 erases it.
struct CounterRecord {
  std::string name;
  uint64_t value = 0;
};

// These stand for a buffer's name and a counter in ordering and waiting. A key
// is never an id, and two names that share a key only wait or wake more than
// they need.
Id KeyOfName(std::string_view name);
inline bool IsKey(Id id) { return id >> 63 != 0; }
inline Id KeyOfCounter(std::string_view name) { return KeyOfName(name) | 1; }

struct LeaseRecord {
  Id id = 0;
  // A buffer that it keeps alive without owning it, or 0.
  Id held = 0;
  // A lease that owns this one, or 0.
  Id parent = 0;
  uint64_t tag = 0;
  // The held buffer, or a held view's base.
  Id watched = 0;
  // Whether any of the held buffer has been written since it opened.
  bool overwritten = false;
  // Whether it was taken over, and its client has yet to come back.
  bool awaited = false;
};

// Erasing a buffer that is mapped or has views only orphans it. Erasing a
// kernel erases all its buffers. Erasing a lease erases its mappings and
// leases, and orphans its buffers.
struct Erase {
  Id id = 0;
};

// Stores a record under its id, or erases one. A buffer record that takes a
// name in use orphans the buffer that had it.
using Change = std::variant<KernelRecord, BufferRecord, LeaseRecord,
                            MappingRecord, CounterRecord, Erase>;

}  // namespace peercopy

#endif  // PEERCOPY_LIB_CATALOG_RECORDS_H_
