#include "client/formats/safetensors.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/formats/dense_piece.h"
#include "client/formats/framing.h"
#include "client/formats/strict_json.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::formats {
namespace {

using Json = nlohmann::json;
using enum Reason;

constexpr std::string_view kMetadata = "__metadata__";
// The format counts its numbers, two to an element.
constexpr ElementType kPacked = ElementType::kFloat4E2m1fnX2;

absl::Status CheckHeaderLength(uint64_t length) {
  if (length <= kMaxJsonBytes) return absl::OkStatus();
  return Error(kInvalidRequest,
               "its header would be %d bytes, and one of .safetensors is at "
               "most %d",
               length, kMaxJsonBytes);
}

absl::StatusOr<ElementType> ParseDtype(const Json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) {
    return Error(kInvalidRequest, "it has no \"dtype\"");
  }
  const std::string_view name = dtype->get_ref<const std::string&>();
  for (const ElementTraits& traits : AllElementTypes()) {
    if (!name.empty() && traits.safetensors == name) return traits.type;
  }
  return Error(kInvalidRequest, "its dtype %s is not supported%s", Quote(name),
               name.starts_with("F6_") ? ": 6-bit numbers straddle bytes" : "");
}

absl::StatusOr<Shape> ParseCounts(const Json& entry, std::string_view key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(),
                   std::mem_fn(&Json::is_number_unsigned))) {
    return Error(
        kInvalidRequest,
        "its \"%s\" must be a list of whole numbers from 0 to 2^64 - 1", key);
  }
  return list->get<Shape>();
}

// Its offset counts from the start of the data.
absl::StatusOr<TensorInfo> ParseTensor(const std::string& name,
                                       const Json& entry) {
  Layout layout;
  ASSIGN_OR_RETURN(layout.type, ParseDtype(entry));
  ASSIGN_OR_RETURN(layout.shape, ParseCounts(entry, "shape"));
  if (layout.type == kPacked) {
    if (layout.shape.empty() || layout.shape.back() % 2 != 0) {
      return Error(kInvalidRequest, "F4 needs an even last dimension");
    }
    layout.shape.back() /= 2;
  }
  ASSIGN_OR_RETURN(const uint64_t size, SpanOf(layout));
  ASSIGN_OR_RETURN(const Shape offsets, ParseCounts(entry, "data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    return Error(kInvalidRequest,
                 "its \"data_offsets\" must be a start and then an end");
  }
  if (offsets[1] - offsets[0] != size) {
    return Error(kInvalidRequest, "%s takes %d bytes, but its offsets span %d",
                 FormatLayout(layout), size, offsets[1] - offsets[0]);
  }
  return TensorInfo{name, offsets[0], std::move(layout)};
}

absl::StatusOr<Labels> ParseStrings(const Json& object, std::string_view name) {
  if (!object.is_object()) {
    return Error(kInvalidRequest, "its \"%s\" is not a JSON object", name);
  }
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (value.is_string()) continue;
    return Error(kInvalidRequest, "%s in its \"%s\" is not a string",
                 Quote(key), name);
  }
  return object.get<Labels>();
}

// Each byte of the data must belong to exactly one of the sorted `tensors`.
absl::Status CheckCoverage(const std::vector<TensorInfo>& tensors,
                           uint64_t data_size) {
  uint64_t end = 0;
  std::string_view previous;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.offset < end) {
      return Error(kInvalidRequest, "tensors %s and %s overlap",
                   Quote(previous), Quote(tensor.name));
    }
    if (tensor.offset > end) {
      return Error(kInvalidRequest,
                   "there is a hole of %d bytes before tensor %s",
                   tensor.offset - end, Quote(tensor.name));
    }
    end = RangeOf(tensor).end;
    previous = tensor.name;
  }
  return CheckDataSize(end, data_size);
}

// The header's entry for `tensor`, whose data goes at `offset`, which moves on.
absl::StatusOr<std::string> FormatTensor(const TensorInfo& tensor,
                                         uint64_t& offset) {
  const ElementTraits& traits = TraitsOf(tensor.layout.type);
  Shape shape = tensor.layout.shape;
  if (traits.safetensors.empty()) {
    return Error(kInvalidRequest, ".safetensors has no %s%s", traits.name,
                 traits.numpy.empty() ? "" : "; save it as .npy");
  }
  if (tensor.name == kMetadata) {
    return Error(kInvalidRequest, ".safetensors reserves that name");
  }
  if (traits.type == kPacked) {
    if (shape.empty()) {
      return Error(kInvalidRequest, ".safetensors has no %s scalar",
                   traits.name);
    }
    shape.back() *= 2;
  }
  const uint64_t begin = offset;
  if (__builtin_add_overflow(begin, ElementCount(tensor.layout) * traits.bytes,
                             &offset)) {
    return Error(kInvalidRequest, "the file would be too large for 64 bits");
  }
  return absl::StrFormat(
      R"(%s:{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]})",
      Json(tensor.name).dump(), traits.safetensors, absl::StrJoin(shape, ","),
      begin, offset);
}

}  // namespace

absl::StatusOr<uint64_t> SafetensorsDataOffset(std::string_view start,
                                               uint64_t file_size) {
  RETURN_IF_ERROR(CheckHeaderFits(kSafetensorsLengthBytes, file_size));
  const uint64_t length =
      FromLittleEndian(start.substr(0, kSafetensorsLengthBytes));
  RETURN_IF_ERROR(CheckHeaderLength(length));
  RETURN_IF_ERROR(CheckHeaderFits(kSafetensorsLengthBytes + length, file_size));
  return kSafetensorsLengthBytes + length;
}

absl::StatusOr<TensorSet> ParseSafetensors(std::string_view start,
                                           uint64_t file_size) {
  ASSIGN_OR_RETURN(const uint64_t data_offset,
                   SafetensorsDataOffset(start, file_size));
  const absl::StatusOr<Json> header = ParseJsonObject(
      start.substr(0, data_offset).substr(kSafetensorsLengthBytes));
  if (!header.ok()) return Annotate(header.status(), "its header");
  TensorSet set;
  for (const auto& [name, entry] : header->get_ref<const Json::object_t&>()) {
    if (name != kMetadata) {
      absl::StatusOr<TensorInfo> tensor = ParseTensor(name, entry);
      if (!tensor.ok()) {
        return Annotate(tensor.status(), "tensor " + Quote(name));
      }
      set.tensors.push_back(*std::move(tensor));
    } else if (!entry.is_null()) {
      ASSIGN_OR_RETURN(set.labels, ParseStrings(entry, kMetadata));
    }
  }
  // An empty tensor has the offset of the one after it.
  std::ranges::stable_sort(set.tensors, {}, [](const TensorInfo& tensor) {
    return std::pair(tensor.offset, ElementCount(tensor.layout) > 0);
  });
  RETURN_IF_ERROR(CheckCoverage(set.tensors, file_size - data_offset));
  for (TensorInfo& tensor : set.tensors) tensor.offset += data_offset;
  return set;
}

absl::StatusOr<ShardIndex> ParseShardIndex(std::string_view text) {
  ASSIGN_OR_RETURN(Json root, ParseJsonObject(text));
  ASSIGN_OR_RETURN(ShardIndex index,
                   ParseStrings(root["weight_map"], "weight_map"));
  if (index.empty()) return Error(kInvalidRequest, "it lists no tensors");
  for (const auto& [tensor, shard] : index) {
    if (shard.empty() || shard == "." || shard == ".." ||
        absl::StrContains(shard, '/') || absl::StrContains(shard, '\0')) {
      return Error(kInvalidRequest,
                   "its shard %s is not the plain name of a file beside it",
                   Quote(shard));
    }
  }
  return index;
}

absl::StatusOr<std::vector<OutputPiece>> PlanSafetensors(TensorSet set) {
  // The format allows no padding, so the widest go first to keep all aligned.
  std::ranges::stable_sort(set.tensors, std::greater(),
                           [](const TensorInfo& tensor) {
                             return ElementBytes(tensor.layout.type);
                           });
  std::vector<std::string> entries;
  if (!set.labels.empty()) {
    entries.push_back(
        absl::StrFormat(R"("%s":%s)", kMetadata, Json(set.labels).dump()));
  }
  std::vector<OutputPiece> pieces(1);
  uint64_t offset = 0;
  for (const TensorInfo& tensor : set.tensors) {
    absl::StatusOr<std::string> entry = FormatTensor(tensor, offset);
    if (!entry.ok()) {
      return Annotate(entry.status(), "tensor " + Quote(tensor.name));
    }
    entries.push_back(*std::move(entry));
    OutputPiece piece = DensePiece(tensor);
    OutputPiece& last = pieces.back();
    if (!piece.convert && !last.convert &&
        last.range.end == piece.range.begin) {
      last.range.end = piece.range.end;
    } else if (!piece.range.empty()) {
      pieces.push_back(std::move(piece));
    }
  }
  std::string header = absl::StrFormat("{%s}", absl::StrJoin(entries, ","));
  header.resize(RoundUp(header.size(), 8), ' ');
  RETURN_IF_ERROR(CheckHeaderLength(header.size()));
  pieces.front().header =
      ToLittleEndian(header.size(), kSafetensorsLengthBytes) + header;
  return pieces;
}

}  // namespace peercopy::formats
