#include <cmath>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>

#include "lib/base/layout.h"
#include "tests/formats/files.h"

namespace peercopy::formats {
namespace {

using Text = FilesTest;

TEST_F(Text, OneMatrixAsManyWriteIt) {
  for (const char* text : {
           "1.5 -2\n3 4000\n",
           "# x y\n\n  1.5 \t -2 # one\n+3. 4e3",
           "\xef\xbb\xbf\"1.5\",\"-2\",\r\n3,4E+03,\r\n,,\r\n",
           "1.5, \u22122\r3, 4000\r",
           "sep=;\n1,5;-2\n3;4000\n",
           "1,500\t-2,0\n3\t4000\n",
           "\"1,5\",-2\n3,4000\n",
       }) {
    for (const char* name : {"a.txt", "a.CSV", "a"}) {
      const Loaded loaded = Load(Write(name, text));
      EXPECT_EQ(loaded.contents.layout, (Layout{kFloat64, {2, 2}})) << text;
      EXPECT_EQ(loaded.bytes, BytesOf<double>({1.5, -2, 3, 4000})) << text;
    }
  }
  EXPECT_EQ(Load(Write("a", "1\n2\n")).contents.layout,
            (Layout{kFloat64, {2}}));
  EXPECT_EQ(Load(Write("a.csv", "1,5\n")).bytes, BytesOf<double>({1, 5}));
}

TEST_F(Text, NumbersAreExact) {
  Write("a",
        "1.000000000000000000e+00 -9223372036854775808 90071992547409930e-1");
  EXPECT_EQ(Load("a", kInt64).bytes,
            BytesOf<int64_t>({1, INT64_MIN, 9007199254740993}));
  EXPECT_EQ(Load(Write("a", "True false 1"), kBool).bytes,
            BytesOf<bool>({true, false, true}));
  // Through float, the first would round to a tie and then down.
  EXPECT_EQ(Load(Write("a", "1.00048828126 1e-400 65519"), kFloat16).bytes,
            BytesOf<uint16_t>({0x3c01, 0, 0x7bff}));
}

TEST_F(Text, DoubtsAndMistakesNameTheLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"1 2\n\n3\n", "line 3: it has 1 values"},
      {"x,y\n1,2\n", "heading"},
      {"1,,2\n", "empty cell"},
      {"1,2.5\n,\n3,4\n", "row of empty cells"},
      {"1\n#N/A\n", "line 2: \"#N/A\" is not a number"},
      {"1,5\n2,25\n", "one number or two"},
      {"1,000,000\n", "rest of the number"},
      {"12 000\n", "rest of the number"},
      {"1,234;5\n", "thousands"},
      {"1.234;5\n", "thousands"},
      {"1,5;1.234\n", "has a point"},
      {"\"1,234.5\",6\n", "thousands"},
      {"1;2\n1,5\n", "line 2"},
      {"--1\n", "not a number"},
      {"1e999\n", "out of range"},
      {"9007199254740993\n", "not exact"},
      {"# nothing\n", "no numbers"},
      {"# peercopy int8[3]\n1\n2\n", "truncated"},
      {"# peercopy complex64[1]\n1\n", "text holds"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(Refusal(Write("a.txt", text)), HasSubstr(cause)) << text;
  }
  const std::tuple<std::string, ElementType, std::string> typed[] = {
      {"128", kInt8, "out of range"},
      {"-1", kUint64, "out of range"},
      {"18446744073709551616", kUint64, "out of range"},
      {"2", kBool, "out of range"},
      {"65520", kFloat16, "out of range"},
      {"1.0000000000000000000001", kInt32, "not a whole number"},
      {"nan", kInt32, "not a number"},
  };
  for (const auto& [text, type, cause] : typed) {
    EXPECT_THAT(Refusal(Write("a.txt", text), type), HasSubstr(cause)) << text;
  }
  EXPECT_THAT(Refusal(Write("a.tsv", "1\t\t3\n")), HasSubstr("empty cell"));
  EXPECT_THAT(Refusal(Write("a.dat", "\1\2\3")), HasSubstr("`put`"));
}

TEST_F(Text, SavingIsShortAndInRowOrder) {
  EXPECT_EQ(Save("a.csv", Layout::ColumnMajor(kFloat32, {2, 3}),
                 BytesOf<float>({0.1F, -0.0F, 1e20F, NAN, 3, -INFINITY})),
            "# peercopy float32[2,3]\n0.1,1e+20,3\n-0,nan,-inf\n");
  EXPECT_EQ(Save("a.tsv", Layout{kFloat16, {1, 3}},
                 BytesOf<uint16_t>({0x2e66, 0x7fff, 1})),
            "# peercopy float16[1,3]\n# peercopy nan 7fff\n0.1\tnan\t6e-08\n");
  EXPECT_THAT(SaveRefusal("a.txt", {1, Layout{kFloat8E5m2}}),
              HasSubstr("text holds"));
}

TEST_F(Text, AnyBitsAndShapeReadBack) {
  for (const ElementType type : {kUint8, kUint16, kUint32, kUint64, kInt8,
                                 kInt16, kInt32, kInt64, kFloat32, kFloat64}) {
    for (const Shape& shape :
         {Shape{}, {0}, {3, 0}, {1, 7}, {7, 1}, {9, 2}, {20, 10, 15}}) {
      const Layout layout{type, shape};
      const std::string bytes = RandomBytes(*SpanOf(layout));
      for (const char* name : {"a.txt", "a.csv", "a.tsv"}) {
        Save(name, layout, bytes);
        const Loaded loaded = Load(name);
        EXPECT_EQ(loaded.contents.layout, layout);
        EXPECT_TRUE(loaded.bytes == bytes) << FormatLayout(layout);
      }
    }
  }
}

TEST_F(Text, Every16BitFloatReadsBack) {
  std::string bytes;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    bytes += BytesOf({static_cast<uint16_t>(bits)});
  }
  for (const ElementType type : {kFloat16, kBfloat16}) {
    Save("a.txt", Layout{type, {256, 256}}, bytes);
    EXPECT_TRUE(Load("a.txt").bytes == bytes);
  }
}

}  // namespace
}  // namespace peercopy::formats
