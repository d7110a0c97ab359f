#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/layout.h"
#include "tests/formats/files.h"

namespace peercopy::formats {
namespace {

using Npy = FilesTest;

std::string File(std::string_view descr, std::string_view shape,
                 std::string_view data, char version = 1) {
  const std::string text = absl::StrCat(
      "{'descr': ", descr, ", 'fortran_order': False, 'shape': ", shape, "}\n");
  return absl::StrCat(
      "\x93NUMPY", BytesOf<char>({version, 0}),
      BytesOf<uint64_t>({text.size()}).substr(0, version == 1 ? 2 : 4), text,
      data);
}

TEST_F(Npy, EveryVersionAndPython2Longs) {
  for (const char version : {1, 2, 3}) {
    const Loaded loaded =
        Load(Write("a.dat", File("'<i2'", "(1L, 2L)", "abcd", version)));
    EXPECT_EQ(loaded.contents.layout, (Layout{kInt16, {1, 2}}));
    EXPECT_EQ(loaded.bytes, "abcd");
  }
}

TEST_F(Npy, BigEndianIsSwapped) {
  const std::string data = "abcdefgh12345678";
  EXPECT_EQ(Load(Write("a.npy", File("'>f8'", "(2,)", data))).bytes,
            "hgfedcba87654321");
  EXPECT_EQ(Load(Write("a.npy", File("'>c8'", "(2,)", data))).bytes,
            "dcbahgfe43218765");
}

TEST_F(Npy, EveryTypeAndOrderRoundTrips) {
  for (const ElementTraits& traits : AllElementTypes()) {
    const ElementType type = traits.type;
    if (traits.numpy.empty()) {
      EXPECT_THAT(SaveRefusal("a.npy", {16, Layout{type}}),
                  HasSubstr("NumPy has no"));
      continue;
    }
    for (const Layout& layout :
         {Layout{type}, Layout{type, {5}}, Layout{type, {2, 0}},
          Layout{type, {2, 3}}, Layout::ColumnMajor(type, {2, 3, 4})}) {
      const std::string bytes = RandomBytes(*SpanOf(layout));
      EXPECT_EQ((Save("a.npy", layout, bytes).size() - bytes.size()) % 64, 0u);
      const Loaded loaded = Load("a.npy");
      EXPECT_EQ(loaded.contents.layout, layout);
      EXPECT_EQ(loaded.bytes, bytes);
    }
  }
}

TEST_F(Npy, OtherStridesAreWrittenDenseInPieces) {
  constexpr uint64_t kColumns = (5 << 20) + 1;
  Save("a.npy", Layout{kUint8, {3, kColumns}, {2, 0}}, "a.b.c");
  EXPECT_TRUE(Load("a.npy").bytes == std::string(kColumns, 'a') +
                                         std::string(kColumns, 'b') +
                                         std::string(kColumns, 'c'));
}

TEST_F(Npy, BadFilesNameTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"1 2 3\n", "does not start"},
      {File("'|u1'", "(2,)", "xxx"), "trailing bytes"},
      {File("'|u1'", "(2,)", "xx", 4), "version 4.0"},
      {File("'|u1'", "(-2,)", ""), "a length"},
      {File("'|u1'", "(4294967296, 4294967296)", ""), "too large"},
      {File("'|u1'", "(), 'shape': ()", "x"), "repeated"},
      {File("'|O'", "(2,)", "xx"), "objects"},
      {File("'<U3'", "()", ""), "strings"},
      {File("'<M8[s]'", "()", ""), "dates"},
      {File("[('a', '<i4')]", "()", "xxxx"), "structured"},
  };
  for (const auto& [file, cause] : cases) {
    EXPECT_THAT(Refusal(Write("a.npy", file)), HasSubstr(cause));
  }
  const std::string whole = File("'<i2'", "(2,)", "abcd");
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(Refusal(Write("a.npy", whole.substr(0, size))),
                HasSubstr("truncated"));
  }
}

}  // namespace
}  // namespace peercopy::formats
