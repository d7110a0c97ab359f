#ifndef PEERCOPY_CLIENT_FORMATS_SAFETENSORS_H_
#define PEERCOPY_CLIENT_FORMATS_SAFETENSORS_H_

// A .safetensors file is a length in 8 bytes, that much JSON, and the tensors.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "peercopy/tensors.h"

namespace peercopy::formats {

inline constexpr uint64_t kSafetensorsLengthBytes = 8;
// The format's limit for a header, and ours for an index.
inline constexpr uint64_t kMaxJsonBytes = 100'000'000;

// Where the header ends. `start` has the length, if the file does.
absl::StatusOr<uint64_t> SafetensorsDataOffset(std::string_view start,
                                               uint64_t file_size);

// The tensors in the file's order, with their offsets in the file. `start`
// reaches at least to the data.
absl::StatusOr<TensorSet> ParseSafetensors(std::string_view start,
                                           uint64_t file_size);

// The name of each tensor's shard, which is a plain file name.
using ShardIndex = std::map<std::string, std::string>;
absl::StatusOr<ShardIndex> ParseShardIndex(std::string_view text);

// `set` has passed CheckSet.
absl::StatusOr<std::vector<OutputPiece>> PlanSafetensors(TensorSet set);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_SAFETENSORS_H_
