#include <filesystem>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/formats/files.h"

namespace peercopy::formats {
namespace {

using Safetensors = FilesTest;

std::string File(const std::string& entries, std::string_view data) {
  return absl::StrCat(BytesOf<uint64_t>({entries.size() + 2}), "{", entries,
                      "}", data);
}

std::string Entry(std::string_view name, std::string_view dtype,
                  std::string_view shape, uint64_t begin, uint64_t end) {
  return absl::StrFormat(
      R"("%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]})", name, dtype,
      shape, begin, end);
}

// One tensor, whose one byte is its name.
std::string Shard(const std::string& name) {
  return File(absl::StrFormat(R"("__metadata__":{"all":"1","own":"%s"},%s)",
                              name, Entry(name, "U8", "", 0, 1)),
              name);
}

TEST_F(Safetensors, TensorsAreAlignedInFileOrder) {
  const Loaded loaded = Load(
      Write("any name", File(absl::StrCat(Entry("a", "F4", "1,4", 4, 6), ",",
                                          Entry("b", "F32", "", 0, 4), ",",
                                          Entry("c", "I8", "0,3", 4, 4),
                                          R"(,"__metadata__":{"k":"v"})"),
                             "bbbbaa")));
  EXPECT_EQ(loaded.contents.set,
            (TensorSet{{{"b", 0, {kFloat32}},
                        {"c", 256, {kInt8, {0, 3}}},
                        {"a", 256, {kFloat4E2m1fnX2, {1, 2}}}},
                       {{"k", "v"}}}));
  EXPECT_EQ(loaded.bytes, "bbbb" + std::string(252, '\0') + "aa");
}

TEST_F(Safetensors, BadFilesNameTheCause) {
  const std::string a = Entry("a", "U8", "2", 0, 2);
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"abc", "truncated"},
      {File(a, "xx").substr(0, 20), "truncated"},
      {File(a, "x"), "truncated"},
      {File(a, "xxx"), "trailing bytes"},
      {File(a + "," + a, "xx"), "twice"},
      {File(a + ",", "xx"), "not valid JSON"},
      {File(a + "," + Entry("b", "U8", "2", 1, 3), "xxx"), "overlap"},
      {File(a + "," + Entry("b", "U8", "2", 3, 5), "xxxxx"), "hole"},
      {File(Entry("a", "U8", "3", 0, 2), "xx"), "takes 3 bytes"},
      {File(Entry("a", "U8", "-2", 0, 2), "xx"), "whole numbers"},
      {File(Entry("a", "U8", "2", 2, 0), "xx"), "start and then an end"},
      {File(Entry("a", "U8", "4294967296,4294967296", 0, 0), ""), "too large"},
      {File(Entry("a", "F6_E2M3", "4", 0, 3), "xxx"), "6-bit"},
      {File(Entry("a", "F4", "2,1", 0, 1), "x"), "even"},
      {File(Entry("a", "", "1", 0, 1), "x"), "not supported"},
      {File(R"("a":1)", ""), "dtype"},
      {File(R"("__metadata__":{"k":1})", ""), "not a string"},
      {File(R"("a":)" + std::string(100000, '['), ""), "nested"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"GGUF\3", "GGUF"},
      {"PK\3\4 model/data.pkl", "pickle"},
      {"\x80\x02}q", "pickle"},
      {"PK\3\4 arr_0.npy", ".npz"},
  };
  for (const auto& [file, cause] : cases) {
    EXPECT_THAT(Refusal(Write("a.SafeTensors", file)), HasSubstr(cause));
  }
  EXPECT_THAT(Refusal(Write("a.safetensors", File(a, "xx")), kInt8),
              HasSubstr("only for text"));
}

TEST_F(Safetensors, AHeaderLengthThatLooksLikeAPickleIsNotOne) {
  std::string entry = Entry("a", "U8", "", 0, 1);
  entry.resize(0x280 - 2, ' ');
  EXPECT_EQ(Load(Write("model.bin", File(entry, "x"))).bytes, "x");
}

TEST_F(Safetensors, ShardsFollowTheirIndex) {
  Write("blob", Shard("b"));
  std::filesystem::create_symlink("blob", Path("1.safetensors"));
  Write("2.safetensors", Shard("a"));
  EXPECT_THAT(Refusal(""), HasSubstr("no index"));
  const auto index = [&](std::string_view map) {
    return Write("model.safetensors.index.json",
                 absl::StrCat(R"({"weight_map":{)", map, "}}"));
  };
  const std::string both = R"("a":"2.safetensors","b":"1.safetensors")";
  for (const std::string& name : {index(both), std::string()}) {
    const Loaded loaded = Load(name);
    EXPECT_EQ(loaded.contents.set,
              (TensorSet{{{"b", 0}, {"a", 256}}, {{"all", "1"}}}));
    EXPECT_EQ(loaded.bytes, "b" + std::string(255, '\0') + "a");
  }
  EXPECT_THAT(Refusal(index(R"("a":"1.safetensors","b":"2.safetensors")")),
              HasSubstr("does not put there"));
  EXPECT_THAT(Refusal(index(both + R"(,"c":"1.safetensors")")),
              HasSubstr("does not have it"));
  EXPECT_THAT(Refusal(index(R"("a":"3.safetensors")")),
              HasSubstr("3.safetensors"));
  EXPECT_THAT(Refusal(index(R"("a":"../2.safetensors")")),
              HasSubstr("plain name"));
  Write("model.safetensors.index.fp16.json", "{}");
  EXPECT_THAT(Refusal(""), HasSubstr("2 indexes"));
}

TEST_F(Safetensors, AFolderWithoutAnIndexNeedsAWholeSeries) {
  EXPECT_THAT(Refusal(""), HasSubstr("no .safetensors"));
  Write("m-00002-of-00002.safetensors", Shard("b"));
  EXPECT_THAT(Refusal(""), HasSubstr("m-00001-of-00002.safetensors"));
  Write("m-00001-of-00002.safetensors", Shard("a"));
  Write("._m-00001-of-00002.safetensors", "x");
  EXPECT_EQ(Load("").contents.size, 257u);
}

TEST_F(Safetensors, AChangeIsNoticed) {
  const auto input = Input::Open(Path(Write("a.safetensors", Shard("a"))), {});
  ASSERT_TRUE(input.ok());
  Write("a.safetensors", "");
  char byte = 0;
  EXPECT_THAT((*input)->ReadAt(0, {&byte, 1}).message(), HasSubstr("changed"));
  EXPECT_THAT((*input)->Finish().message(), HasSubstr("changed"));
}

TEST_F(Safetensors, SavingIsDenseAlignedAndOncePerName) {
  const TensorSet set{{{"odd", 0, {kFloat4E2m1fnX2, {3}}},
                       {"turned", 4, Layout::ColumnMajor(kInt16, {2, 2})},
                       {"tied", 4, {kFloat32}}},
                      {{"k", "\"\n"}}};
  const std::string file =
      Save("a.safetensors", Contents{.size = 12, .set = set}, "xyz.aabbccdd");
  EXPECT_THAT(file, HasSubstr(Entry("odd", "F4", "6", 12, 15)));
  EXPECT_TRUE(file.ends_with("aabbaaccbbddxyz"));
  EXPECT_EQ((file.size() - 15) % 8, 0u);
  EXPECT_EQ(Load("a.safetensors").contents.set.value().labels, set.labels);

  EXPECT_THAT(Save("b.safetensors", Contents{.size = 2}, "xx"),
              HasSubstr(Entry("tensor", "U8", "2", 0, 2)));
  EXPECT_THAT(SaveRefusal("a.npy", {.size = 12, .set = set}),
              HasSubstr("one tensor by name"));
  EXPECT_THAT(SaveRefusal("a.pt", {}), HasSubstr("must end in"));
  EXPECT_THAT(SaveRefusal("a.safetensors", {16, Layout{kComplex128}}),
              HasSubstr(".npy"));
  EXPECT_THAT(SaveRefusal("a.safetensors",
                          {.size = 1, .set = TensorSet{{{"__metadata__"}}}}),
              HasSubstr("reserves"));
}

TEST_F(Safetensors, ManyTensorsRoundTrip) {
  constexpr uint64_t kCount = 30000;
  Contents contents{.size = kCount * kTensorAlignment, .set = TensorSet{}};
  for (uint64_t i = 0; i < kCount; ++i) {
    contents.set->tensors.push_back(
        {absl::StrCat(i), i * kTensorAlignment, {kUint8, {kTensorAlignment}}});
  }
  const std::string bytes = RandomBytes(contents.size);
  Save("a.safetensors", contents, bytes);
  const Loaded loaded = Load("a.safetensors");
  EXPECT_TRUE(loaded.contents.set == contents.set);
  EXPECT_TRUE(loaded.bytes == bytes);
}

}  // namespace
}  // namespace peercopy::formats
