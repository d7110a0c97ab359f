// How the catalog's records stand in the journal. Any change here raises
// kRecordVersion.

#ifndef PEERCOPY_LIB_CATALOG_RECORD_FORMAT_H_
#define PEERCOPY_LIB_CATALOG_RECORD_FORMAT_H_

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/catalog/encoding.h"
#include "lib/catalog/records.h"

namespace peercopy {

// Every key of the catalog's starts with this, and then with its kind.
inline constexpr std::string_view kCatalogKeys = "c";

// In the order in which they are loaded, so a record refers only to earlier
// ones.
enum class RecordKind : char {
  kMarks = 'a',
  kKernel,
  kLease,
  kBuffer,
  kMapping,
  kCounter,
  kGivenUp,
};

// What keeps ids and generations rising.
struct MarksRecord {
  // No id so far is above it.
  Id id_ceiling = 0;
  // Nor the generation of any name that has been forgotten.
  uint64_t generation_floor = 0;
};

// The last generation of a name that was lately given up.
struct GivenUpRecord {
  Id name_key = 0;
  uint64_t generation = 0;
};

inline std::string RecordKey(RecordKind kind, std::string_view name = {}) {
  return std::string(kCatalogKeys)
      .append(1, static_cast<char>(kind))
      .append(name);
}
// These sort as their ids do.
inline std::string RecordKey(RecordKind kind, Id id) {
  const Id big_endian = __builtin_bswap64(id);
  return RecordKey(kind,
                   {reinterpret_cast<const char*>(&big_endian), sizeof id});
}

template <typename Record, typename Wanted>
concept Is = std::same_as<std::remove_const_t<Record>, Wanted>;

// Each lists what is kept of a record, for writing and for reading.
void Fields(auto& each, Is<MarksRecord> auto& marks) {
  each(marks.id_ceiling, marks.generation_floor);
}
void Fields(auto& each, Is<GivenUpRecord> auto& given_up) {
  each(given_up.name_key, given_up.generation);
}
void Fields(auto& each, Is<KernelRecord> auto& kernel) {
  each(kernel.id, kernel.name, kernel.device_uuid, kernel.dedicated,
       kernel.built_in);
}
void Fields(auto& each, Is<LeaseRecord> auto& lease) {
  each(lease.id, lease.held, lease.parent, lease.tag, lease.watched,
       lease.overwritten);
}
void Fields(auto& each, Is<ForeignMemory> auto& loan) {
  each(loan.handle, loan.offset, loan.size);
}
void Fields(auto& each, Is<Layout> auto& layout) {
  each(layout.type, layout.shape, layout.strides);
}
void Fields(auto& each, Is<TensorInfo> auto& tensor) {
  each(tensor.name, tensor.offset);
  Fields(each, tensor.layout);
}
void Fields(auto& each, Is<TensorSet> auto& set) {
  each(set.tensors, set.labels);
}
void Fields(auto& each, Is<BufferRecord> auto& buffer) {
  each(buffer.id, buffer.kernel, buffer.name, buffer.generation, buffer.lease,
       buffer.tag, buffer.location, buffer.size, buffer.loan);
  if (buffer.loan == nullptr) each(buffer.storage);
  each(buffer.meaning.layout, buffer.meaning.set, buffer.meaning.set_id,
       buffer.mirrored, buffer.twin, buffer.in_sync, buffer.base,
       buffer.offset);
}
void Fields(auto& each, Is<MappingRecord> auto& mapping) {
  each(mapping.id, mapping.lease, mapping.buffer, mapping.writable,
       mapping.storage, mapping.tag);
}
void Fields(auto& each, Is<CounterRecord> auto& counter) {
  each(counter.name, counter.value);
}
void Fields(auto& each, Is<Extent> auto& extent) {
  each(extent.allocation, extent.slot_bytes, extent.slot);
}

template <typename Field>
concept Scalar = std::integral<Field> || std::is_enum_v<Field>;

class RecordWriter {
 public:
  static std::string Write(const auto& record) {
    std::string bytes;
    RecordWriter writer(bytes);
    Fields(writer, record);
    return bytes;
  }
  void operator()(const auto&... fields) { (Put(fields), ...); }

 private:
  explicit RecordWriter(std::string& bytes) : encoder_(bytes) {}

  void Put(Scalar auto field) { encoder_.Number(static_cast<uint64_t>(field)); }
  void Put(const std::string& text) { encoder_.Text(text); }
  template <typename Part>
  void Put(const std::shared_ptr<const Part>& part) {
    Put(part != nullptr);
    if (part != nullptr) Fields(*this, *part);
  }
  void Put(const TensorInfo& tensor) { Fields(*this, tensor); }
  void Put(const Labels::value_type& label) {
    (*this)(label.first, label.second);
  }
  void Put(const std::ranges::range auto& list) {
    Put(list.size());
    for (const auto& element : list) Put(element);
  }
  void Put(const Storage& storage) {
    Put(storage.size());
    for (const BlockPtr& block : storage) {
      const Extent extent = block->extent();
      Fields(*this, extent);
    }
  }

  Encoder encoder_;
};

class RecordReader {
 public:
  // Gives null if there is no such block.
  using FindBlock = absl::FunctionRef<BlockPtr(const Extent&)>;

  // False if `bytes` are not exactly one such record.
  static bool Read(std::string_view bytes, FindBlock find_block, auto& record) {
    RecordReader reader(bytes, find_block);
    Fields(reader, record);
    return reader.ok() && reader.decoder_.remaining() == 0;
  }
  void operator()(auto&... fields) { (Get(fields), ...); }

 private:
  RecordReader(std::string_view bytes, FindBlock find_block)
      : decoder_(bytes), find_block_(find_block) {}

  bool ok() const { return found_all_ && decoder_.ok(); }

  template <Scalar Field>
  void Get(Field& field) {
    field = static_cast<Field>(decoder_.Number());
  }
  void Get(std::string& text) { text = decoder_.Text(); }
  template <typename Part>
  void Get(std::shared_ptr<const Part>& part) {
    if (decoder_.Number() == 0) return;
    auto read = std::make_shared<Part>();
    Fields(*this, *read);
    part = std::move(read);
  }
  void Get(TensorInfo& tensor) { Fields(*this, tensor); }
  template <typename Element>
  void Get(std::vector<Element>& list) {
    for (uint64_t count = decoder_.Number(); count > 0 && ok(); --count) {
      Get(list.emplace_back());
    }
  }
  void Get(Labels& labels) {
    for (uint64_t count = decoder_.Number(); count > 0 && ok(); --count) {
      Get(labels[std::string(decoder_.Text())]);
    }
  }
  void Get(Storage& storage) {
    for (uint64_t count = decoder_.Number(); count > 0 && ok(); --count) {
      Extent extent;
      Fields(*this, extent);
      found_all_ = ok() && storage.emplace_back(find_block_(extent)) != nullptr;
    }
  }

  Decoder decoder_;
  const FindBlock find_block_;
  bool found_all_ = true;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_CATALOG_RECORD_FORMAT_H_
