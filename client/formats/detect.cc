#include "client/formats/detect.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/formats/npy.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

bool HasExtension(std::string_view path,
                  std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions, [path](std::string_view extension) {
    return absl::EndsWithIgnoreCase(path, extension);
  });
}

// Those that show whatever the file is called.
std::optional<std::string_view> ForeignContent(std::string_view start) {
  if (start.empty()) return "it is empty";
  if (start.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer, not the data; run `git lfs pull`";
  }
  if (start.starts_with("GGUF")) {
    return "it is GGUF; use the model's .safetensors files";
  }
  if (start.starts_with("\x1f\x8b")) return "it is compressed; run gunzip";
  if (absl::StartsWithIgnoreCase(start, "<!doctype html") ||
      absl::StartsWithIgnoreCase(start, "<html")) {
    return "it is a web page, perhaps from a failed download";
  }
  const bool zip = start.starts_with("PK\x03\x04");
  if (zip ? absl::StrContains(start, ".pkl")
          : start >= "\x80\x02" && start < "\x80\x06") {
    return "it is a pickle, and reading one runs its code; convert it to "
           ".safetensors";
  }
  if (!zip) return std::nullopt;
  return absl::StrContains(start, ".npy")
             ? "it is an .npz archive; unzip it and load its .npy files"
             : "it is a zip archive; unzip it, or export a spreadsheet as .csv";
}

}  // namespace

std::optional<Format> FormatOfName(std::string_view path) {
  if (HasExtension(path, {".safetensors"})) return Format::kSafetensors;
  if (HasExtension(path, {".npy"})) return Format::kNpy;
  if (HasExtension(path, {".txt", ".csv", ".tsv"})) return Format::kText;
  // A variant's is such as model.safetensors.index.fp16.json.
  const std::string name =
      absl::AsciiStrToLower(path.substr(path.rfind('/') + 1));
  if (absl::StrContains(name, ".safetensors.") &&
      absl::StrContains(name, ".index.") && name.ends_with(".json")) {
    return Format::kIndex;
  }
  return std::nullopt;
}

char SeparatorOfName(std::string_view path) {
  if (HasExtension(path, {".csv"})) return ',';
  return HasExtension(path, {".tsv"}) ? '\t' : ' ';
}

absl::StatusOr<Format> DetectFormat(const InputFile& file) {
  ASSIGN_OR_RETURN(const std::string start, file.ReadStart(1024));
  if (start.starts_with(kNpyMagic)) return Format::kNpy;
  // Before the others, because a header's length can spell any short magic.
  if (start.size() > 8 &&
      start.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return Format::kSafetensors;
  }
  if (const std::optional<std::string_view> cause = ForeignContent(start)) {
    return MakeError(Reason::kInvalidRequest, *cause);
  }
  if (const std::optional<Format> named = FormatOfName(file.path())) {
    return *named;
  }
  if (HasExtension(file.path(), {".pt", ".pth", ".bin", ".ckpt", ".pkl"})) {
    return Error(Reason::kInvalidRequest,
                 "by its name it is a pickle or raw bytes; convert a pickle to "
                 ".safetensors, and store raw bytes with `put`");
  }
  const bool plainly_text = std::ranges::none_of(start, [](char byte) {
    return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte);
  });
  if (plainly_text) return Format::kText;
  return Error(Reason::kInvalidRequest,
               "it is not .safetensors, .npy or UTF-8 text; store raw bytes "
               "with `put`");
}

}  // namespace peercopy::formats
