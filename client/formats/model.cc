#include "client/formats/model.h"

#include <filesystem>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "client/formats/detect.h"
#include "client/formats/inputs.h"
#include "client/formats/safetensors.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::formats {
namespace {

namespace fs = std::filesystem;
using enum Reason;
using Names = std::set<std::string>;

absl::StatusOr<InputFile> OpenAs(Format format, const fs::path& path) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const Format detected, DetectFormat(file));
  if (detected == format) return file;
  return Error(kInvalidRequest, "it is not a .safetensors %s",
               format == Format::kIndex ? "index" : "file");
}

// Lays the tensors of one file after another out in a buffer.
class ModelBuilder {
 public:
  absl::Status Add(InputFile file) {
    ASSIGN_OR_RETURN(std::string start,
                     file.ReadStart(kSafetensorsLengthBytes));
    ASSIGN_OR_RETURN(const uint64_t data_offset,
                     SafetensorsDataOffset(start, file.size()));
    ASSIGN_OR_RETURN(start, file.ReadStart(data_offset));
    ASSIGN_OR_RETURN(TensorSet shard, ParseSafetensors(start, file.size()));
    for (TensorInfo& tensor : shard.tensors) {
      const uint64_t offset = RoundUp(size_, kTensorAlignment);
      size_ = offset + *SpanOf(tensor.layout);
      extents_.push_back({{offset, size_}, files_.size(), tensor.offset});
      tensor.offset = offset;
      set_.tensors.push_back(std::move(tensor));
    }
    for (const auto& [key, value] : shard.labels) {
      if (set_.labels.emplace(key, value).first->second != value) {
        disputed_labels_.insert(key);
      }
    }
    files_.push_back(std::move(file));
    return absl::OkStatus();
  }

  absl::Status AddShards(const fs::path& folder, const Names& shards) {
    for (const std::string& shard : shards) {
      absl::StatusOr<InputFile> file =
          OpenAs(Format::kSafetensors, folder / shard);
      if (!file.ok()) return Annotate(file.status(), Quote(shard));
      RETURN_IF_ERROR(Annotate(Add(std::move(*file)), Quote(shard)));
    }
    return absl::OkStatus();
  }

  absl::Status CheckAgainst(ShardIndex unseen) const {
    for (size_t i = 0; i < extents_.size(); ++i) {
      const std::string& tensor = set_.tensors[i].name;
      const std::string shard =
          fs::path(files_[extents_[i].file].path()).filename();
      const auto listed = unseen.extract(tensor);
      if (listed.empty() || listed.mapped() != shard) {
        return Error(kInvalidRequest,
                     "%s has tensor %s, which the index does not put there",
                     Quote(shard), Quote(tensor));
      }
    }
    if (unseen.empty()) return absl::OkStatus();
    const auto& [tensor, shard] = *unseen.begin();
    return Error(kInvalidRequest,
                 "the index puts tensor %s in %s, which does not have it",
                 Quote(tensor), Quote(shard));
  }

  absl::StatusOr<std::unique_ptr<Input>> Build() && {
    for (const std::string& key : disputed_labels_) set_.labels.erase(key);
    RETURN_IF_ERROR(CheckSet(set_, size_));
    return InputFromFiles({.size = size_, .set = std::move(set_)},
                          std::move(files_), extents_);
  }

 private:
  uint64_t size_ = 0;
  TensorSet set_;
  // These describe their own shard, and not the model.
  Names disputed_labels_;
  std::vector<InputFile> files_;
  // One for each tensor.
  std::vector<Extent> extents_;
};

// Without an index, files belong together only if they are the whole of one
// series, such as model-00001-of-00002 and model-00002-of-00002.
absl::Status CheckOneModel(const Names& files) {
  const std::string& first = *files.begin();
  constexpr size_t kDigits = 5;
  const size_t of = first.rfind("-of-");
  uint32_t count = 0;
  Names series;
  if (of != std::string::npos && of >= kDigits &&
      absl::SimpleAtoi(first.substr(of + 4, kDigits), &count)) {
    // Some count from 0.
    const uint32_t base =
        first.substr(of - kDigits, kDigits) == "00000" ? 0 : 1;
    for (uint32_t i = base; i < base + count; ++i) {
      const std::string name = absl::StrFormat(
          "%s%05d%s", first.substr(0, of - kDigits), i, first.substr(of));
      if (!files.contains(name)) {
        return Error(kInvalidRequest, "its shard %s is missing", Quote(name));
      }
      series.insert(name);
    }
  }
  if (files.size() == 1 || files == series) return absl::OkStatus();
  return Error(kInvalidRequest,
               "it has %d .safetensors files, such as %s and %s, and no index; "
               "name the one to load",
               files.size(), Quote(first), Quote(*files.rbegin()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Input>> OpenSafetensors(InputFile file) {
  ModelBuilder model;
  RETURN_IF_ERROR(model.Add(std::move(file)));
  return std::move(model).Build();
}

absl::StatusOr<std::unique_ptr<Input>> OpenShardIndex(const InputFile& file) {
  if (file.size() > kMaxJsonBytes) {
    return Error(kInvalidRequest, "it has %d bytes and the limit is %d",
                 file.size(), kMaxJsonBytes);
  }
  ASSIGN_OR_RETURN(const std::string text, file.ReadStart(file.size()));
  ASSIGN_OR_RETURN(ShardIndex index, ParseShardIndex(text));
  Names shards;
  for (const auto& [tensor, shard] : index) shards.insert(shard);
  ModelBuilder model;
  RETURN_IF_ERROR(model.AddShards(fs::path(file.path()).parent_path(), shards));
  RETURN_IF_ERROR(model.CheckAgainst(std::move(index)));
  RETURN_IF_ERROR(file.CheckUnchanged());
  return std::move(model).Build();
}

absl::StatusOr<std::unique_ptr<Input>> OpenModelFolder(
    const std::string& folder) {
  Names indexes;
  Names files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    // Such as the "._" twin that macOS leaves beside each file.
    if (name.starts_with('.')) continue;
    if (FormatOfName(name) == Format::kIndex) indexes.insert(name);
    if (FormatOfName(name) == Format::kSafetensors) files.insert(name);
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list it");
  if (indexes.size() > 1) {
    return Error(kInvalidRequest,
                 "it has %d indexes, such as %s and %s; name the one to load",
                 indexes.size(), Quote(*indexes.begin()),
                 Quote(*indexes.rbegin()));
  }
  if (!indexes.empty()) {
    const std::string& name = *indexes.begin();
    const absl::StatusOr<InputFile> index =
        OpenAs(Format::kIndex, fs::path(folder) / name);
    if (!index.ok()) return Annotate(index.status(), Quote(name));
    absl::StatusOr<std::unique_ptr<Input>> input = OpenShardIndex(*index);
    if (!input.ok()) return Annotate(input.status(), Quote(name));
    return input;
  }
  if (files.empty()) {
    return Error(kInvalidRequest,
                 "it is a folder with no .safetensors file directly in it; "
                 "pickles, such as pytorch_model.bin, must be converted first");
  }
  RETURN_IF_ERROR(CheckOneModel(files));
  ModelBuilder model;
  RETURN_IF_ERROR(model.AddShards(folder, files));
  return std::move(model).Build();
}

}  // namespace peercopy::formats
