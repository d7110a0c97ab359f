#include "client/formats/inputs.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/types/span.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

absl::Status CheckRead(const Input& input, uint64_t offset, uint64_t size) {
  return CheckRange({offset, size}, input.contents().size).status();
}

class FilesInput final : public Input {
 public:
  FilesInput(Contents contents, std::vector<InputFile> files,
             std::vector<Extent> extents)
      : Input(std::move(contents)),
        files_(std::move(files)),
        extents_(std::move(extents)) {}

  absl::Status ReadAt(uint64_t offset, absl::Span<char> into) const override {
    RETURN_IF_ERROR(CheckRead(*this, offset, into.size()));
    const uint64_t end = offset + into.size();
    uint64_t done = offset;
    for (auto extent = std::ranges::partition_point(
             extents_, [&](const Extent& e) { return e.range.end <= offset; });
         extent != extents_.end() && extent->range.begin < end; ++extent) {
      const uint64_t begin = std::max(done, extent->range.begin);
      std::ranges::fill(into.subspan(done - offset, begin - done), '\0');
      done = std::min(end, extent->range.end);
      const InputFile& file = files_[extent->file];
      const absl::Status read =
          file.ReadAt(extent->file_offset + (begin - extent->range.begin),
                      into.subspan(begin - offset, done - begin));
      if (!read.ok()) return Annotate(read, Quote(file.path()));
    }
    std::ranges::fill(into.subspan(done - offset), '\0');
    return absl::OkStatus();
  }

  absl::Status Finish() const override {
    for (const InputFile& file : files_) {
      RETURN_IF_ERROR(Annotate(file.CheckUnchanged(), Quote(file.path())));
    }
    return absl::OkStatus();
  }

 private:
  const std::vector<InputFile> files_;
  const std::vector<Extent> extents_;
};

class MemoryInput final : public Input {
 public:
  MemoryInput(Layout layout, std::string bytes)
      : Input({.size = bytes.size(), .layout = std::move(layout)}),
        bytes_(std::move(bytes)) {}

  absl::Status ReadAt(uint64_t offset, absl::Span<char> into) const override {
    RETURN_IF_ERROR(CheckRead(*this, offset, into.size()));
    std::copy_n(bytes_.data() + offset, into.size(), into.data());
    return absl::OkStatus();
  }

  absl::Status Finish() const override { return absl::OkStatus(); }

 private:
  const std::string bytes_;
};

class SwappedInput final : public Input {
 public:
  SwappedInput(std::unique_ptr<Input> input, uint64_t word_bytes)
      : Input(input->contents()),
        input_(std::move(input)),
        word_bytes_(word_bytes) {}

  absl::Status ReadAt(uint64_t offset, absl::Span<char> into) const override {
    RETURN_IF_ERROR(CheckRead(*this, offset, into.size()));
    while (!into.empty()) {
      const uint64_t skipped = offset % word_bytes_;
      uint64_t size = into.size() - into.size() % word_bytes_;
      if (skipped == 0 && size > 0) {
        RETURN_IF_ERROR(ReadWords(offset, into.first(size)));
      } else {
        char word[8];
        RETURN_IF_ERROR(ReadWords(offset - skipped, {word, word_bytes_}));
        size = std::min<uint64_t>(word_bytes_ - skipped, into.size());
        std::memcpy(into.data(), word + skipped, size);
      }
      offset += size;
      into.remove_prefix(size);
    }
    return absl::OkStatus();
  }

  absl::Status Finish() const override { return input_->Finish(); }

 private:
  absl::Status ReadWords(uint64_t offset, absl::Span<char> into) const {
    RETURN_IF_ERROR(input_->ReadAt(offset, into));
    for (char* word = into.begin(); word != into.end(); word += word_bytes_) {
      std::reverse(word, word + word_bytes_);
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<Input> input_;
  const uint64_t word_bytes_;
};

}  // namespace

std::unique_ptr<Input> InputFromFiles(Contents contents,
                                      std::vector<InputFile> files,
                                      const std::vector<Extent>& extents) {
  // Neighbours on both sides take one system call.
  std::vector<Extent> joined;
  for (const Extent& next : extents) {
    Extent* last = joined.empty() ? nullptr : &joined.back();
    if (last != nullptr && last->file == next.file &&
        last->range.end == next.range.begin &&
        last->file_offset + last->range.size() == next.file_offset) {
      last->range.end = next.range.end;
    } else {
      joined.push_back(next);
    }
  }
  return std::make_unique<FilesInput>(std::move(contents), std::move(files),
                                      std::move(joined));
}

std::unique_ptr<Input> InputFromMemory(Layout layout, std::string bytes) {
  return std::make_unique<MemoryInput>(std::move(layout), std::move(bytes));
}

std::unique_ptr<Input> SwapBytes(std::unique_ptr<Input> input,
                                 uint64_t word_bytes) {
  return std::make_unique<SwappedInput>(std::move(input), word_bytes);
}

}  // namespace peercopy::formats
