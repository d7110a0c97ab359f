#include "client/formats/formats.h"

#include <filesystem>
#include <system_error>

#include "client/formats/detect.h"
#include "client/formats/input_file.h"
#include "client/formats/inputs.h"
#include "client/formats/model.h"
#include "client/formats/npy.h"
#include "client/formats/safetensors.h"
#include "client/formats/text.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/text_file.h"

namespace peercopy::formats {
namespace {

using enum Reason;
using Opened = absl::StatusOr<std::unique_ptr<Input>>;

Opened OpenText(const std::string& path, std::optional<ElementType> type) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxTextBytes));
  ASSIGN_OR_RETURN(TextArray array,
                   ParseText(text, SeparatorOfName(path), type));
  return InputFromMemory(std::move(array.layout), std::move(array.bytes));
}

Opened OpenNpy(InputFile file) {
  ASSIGN_OR_RETURN(const std::string start, file.ReadStart(kMaxNpyHeaderBytes));
  ASSIGN_OR_RETURN(const NpyHeader header, ParseNpy(start, file.size()));
  const uint64_t size = file.size() - header.data_offset;
  std::vector<InputFile> files;
  files.push_back(std::move(file));
  std::unique_ptr<Input> input =
      InputFromFiles({.size = size, .layout = header.layout}, std::move(files),
                     {{.range = {0, size}, .file_offset = header.data_offset}});
  if (header.swap_bytes == 1) return input;
  return SwapBytes(std::move(input), header.swap_bytes);
}

absl::Status TypeIsNotForIt() {
  return Error(kInvalidRequest,
               "it has its own element types; a type is given only for text");
}

Opened OpenAny(const std::string& path, std::optional<ElementType> text_type) {
  // Opening it will report this.
  std::error_code ignored;
  const std::filesystem::file_status status =
      std::filesystem::status(path, ignored);
  if (is_directory(status)) {
    return text_type ? TypeIsNotForIt() : OpenModelFolder(path);
  }
  if (is_fifo(status)) {
    Opened input = OpenText(path, text_type);
    if (input.ok()) return input;
    return Annotate(input.status(), "a pipe is read as text");
  }
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const Format format, DetectFormat(file));
  if (format == Format::kText) {
    Opened input = OpenText(path, text_type);
    RETURN_IF_ERROR(file.CheckUnchanged());
    return input;
  }
  if (text_type) return TypeIsNotForIt();
  if (format == Format::kIndex) return OpenShardIndex(file);
  if (format == Format::kNpy) return OpenNpy(std::move(file));
  return OpenSafetensors(std::move(file));
}

TensorSet AsSet(const Contents& contents) {
  if (contents.set) return *contents.set;
  const Layout bytes{ElementType::kUint8, {contents.size}};
  return {.tensors = {{"tensor", 0, contents.layout.value_or(bytes)}}};
}

absl::StatusOr<std::vector<OutputPiece>> PlanAny(const std::string& path,
                                                 TensorSet set, uint64_t size) {
  const std::optional<Format> format = FormatOfName(path);
  if (!format || format == Format::kIndex) {
    return Error(kInvalidRequest,
                 "the name must end in .safetensors, .npy, .txt, .csv or .tsv; "
                 "`get` saves raw bytes");
  }
  RETURN_IF_ERROR(CheckSet(set, size));
  if (format == Format::kSafetensors) return PlanSafetensors(std::move(set));
  if (set.tensors.size() != 1) {
    return Error(kInvalidRequest,
                 "it can hold one array and the set has %d tensors; save one "
                 "tensor by name, or all as .safetensors",
                 set.tensors.size());
  }
  ASSIGN_OR_RETURN(OutputPiece piece,
                   format == Format::kNpy
                       ? PlanNpy(set.tensors[0])
                       : PlanText(set.tensors[0], SeparatorOfName(path)));
  return std::vector{std::move(piece)};
}

}  // namespace

Opened Input::Open(const std::string& path,
                   std::optional<ElementType> text_type) {
  Opened input = OpenAny(path, text_type);
  if (!input.ok()) return Annotate(input.status(), Quote(path));
  return input;
}

absl::StatusOr<std::vector<OutputPiece>> PlanOutput(const std::string& path,
                                                    const Contents& contents) {
  auto pieces = PlanAny(path, AsSet(contents), contents.size);
  if (!pieces.ok()) return Annotate(pieces.status(), Quote(path));
  return pieces;
}

}  // namespace peercopy::formats
