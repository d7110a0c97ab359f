#ifndef PEERCOPY_TESTS_FORMATS_FILES_H_
#define PEERCOPY_TESTS_FORMATS_FILES_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/formats/formats.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace peercopy::formats {

using enum ElementType;
using ::testing::HasSubstr;

template <typename T>
std::string BytesOf(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()),
          values.size() * sizeof(T)};
}

inline std::string RandomBytes(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

struct Loaded {
  Contents contents;
  std::string bytes;
};

// Gives each test a folder, in which the names below are.
class FilesTest : public testing::Test {
 protected:
  FilesTest() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~FilesTest() override { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name) { return folder_ + "/" + name; }

  std::string Write(const std::string& name, std::string_view bytes) {
    std::ofstream(Path(name), std::ios::binary) << bytes;
    return name;
  }

  Loaded Load(const std::string& name, std::optional<ElementType> type = {}) {
    const auto input = Input::Open(Path(name), type);
    EXPECT_EQ(input.status(), absl::OkStatus());
    if (!input.ok()) return {};
    const Contents& contents = (*input)->contents();
    std::string bytes(contents.size, '?');
    EXPECT_EQ((*input)->ReadAt(0, absl::MakeSpan(bytes)), absl::OkStatus());
    EXPECT_EQ((*input)->Finish(), absl::OkStatus());
    ExpectAnyRangeReads(**input, bytes);
    return {contents, bytes};
  }

  std::string Refusal(const std::string& name,
                      std::optional<ElementType> type = {}) {
    const absl::Status status = Input::Open(Path(name), type).status();
    EXPECT_THAT(status.message(), HasSubstr(Path(name)));
    return std::string(status.message());
  }

  // Gives the file's bytes too.
  std::string Save(const std::string& name, const Contents& contents,
                   std::string_view bytes) {
    const auto pieces = PlanOutput(name, contents);
    EXPECT_EQ(pieces.status(), absl::OkStatus());
    if (!pieces.ok()) return "";
    std::string file;
    const auto write = [&](std::string_view more) {
      EXPECT_LE(more.size(), size_t{4} << 20);
      file.append(more);
      return absl::OkStatus();
    };
    for (const auto& [header, range, convert] : *pieces) {
      file.append(header);
      const std::string_view part = bytes.substr(range.begin, range.size());
      if (convert) {
        EXPECT_EQ(convert(part, write), absl::OkStatus());
      } else {
        file.append(part);
      }
    }
    Write(name, file);
    return file;
  }

  std::string Save(const std::string& name, const Layout& layout,
                   std::string_view bytes) {
    return Save(name, Contents{bytes.size(), layout}, bytes);
  }

  static std::string SaveRefusal(const std::string& name,
                                 const Contents& contents) {
    return std::string(PlanOutput(name, contents).status().message());
  }

 private:
  static void ExpectAnyRangeReads(const Input& input, std::string_view bytes) {
    std::mt19937 random(1);
    for (int i = 0; i < 50; ++i) {
      const size_t offset = random() % (bytes.size() + 1);
      std::string part(random() % (bytes.size() - offset + 1) % 999, '?');
      ASSERT_EQ(input.ReadAt(offset, absl::MakeSpan(part)), absl::OkStatus());
      ASSERT_EQ(part, bytes.substr(offset, part.size()));
    }
    char past = 0;
    EXPECT_FALSE(input.ReadAt(bytes.size(), {&past, 1}).ok());
  }

  std::string folder_ = testing::TempDir() + "formats-XXXXXX";
};

}  // namespace peercopy::formats

#endif  // PEERCOPY_TESTS_FORMATS_FILES_H_
