#include "client/formats/elements.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "lib/base/layout.h"
#include "tests/formats/files.h"

namespace peercopy::formats {
namespace {

// With its dimensions in any order, and at times with gaps.
Layout RandomLayout(ElementType type, const Shape& shape,
                    std::mt19937& random) {
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  Layout layout{type, shape, Shape(shape.size())};
  uint64_t stride = 1;
  for (const size_t axis : order) {
    layout.strides[axis] = stride + (random() % 4 == 0 ? 1 : 0);
    stride = layout.strides[axis] * shape[axis];
  }
  return layout;
}

uint64_t OffsetOf(const Layout& layout, uint64_t index) {
  uint64_t place = 0;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    place += index % layout.shape[axis] * layout.strides[axis];
    index /= layout.shape[axis];
  }
  return place * ElementBytes(layout.type);
}

TEST(Elements, AnyStridesMatchOneElementAtATime) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    constexpr ElementType kTypes[] = {kUint8, kInt16, kFloat32, kInt64,
                                      kComplex128};
    const ElementType type = kTypes[round % 5];
    Shape shape(random() % 5);
    for (uint64_t& length : shape) {
      length = random() % (shape.size() > 2 ? 7 : 80);
    }
    Layout from = RandomLayout(type, shape, random);
    if (!shape.empty() && round % 7 == 0) from.strides[0] = 0;
    const Layout to = RandomLayout(type, shape, random);
    const std::string source = RandomBytes(*SpanOf(from));
    std::string expected(*SpanOf(to), '?');
    std::string actual = expected;
    for (uint64_t i = 0; i < ElementCount(from); ++i) {
      source.copy(&expected[OffsetOf(to, i)], ElementBytes(type),
                  OffsetOf(from, i));
    }
    ConvertElements(from, source.data(), to, actual.data());
    ASSERT_EQ(actual, expected) << FormatLayout(from) << FormatLayout(to);
  }
}

TEST(Elements, FloatsWidenAndNarrow) {
  const Layout rows{kFloat32, {2, 3}};
  const Layout columns = Layout::ColumnMajor(kFloat64, {2, 3});
  const std::string floats = BytesOf<float>({1, 2, 3, 4, 5, 6.5});
  std::string wide(48, '?');
  ConvertElements(rows, floats.data(), columns, wide.data());
  EXPECT_EQ(wide, BytesOf<double>({1, 4, 2, 5, 3, 6.5}));
  std::string narrow(24, '?');
  ConvertElements(columns, wide.data(), rows, narrow.data());
  EXPECT_EQ(narrow, floats);

  EXPECT_TRUE(CheckConvertible(rows, columns).ok());
  EXPECT_FALSE(CheckConvertible(rows, {kFloat32, {3, 2}}).ok());
  EXPECT_FALSE(CheckConvertible(rows, {kInt32, {2, 3}}).ok());
  EXPECT_FALSE(CheckConvertible(rows, {kFloat32, {2, 3}, {1}}).ok());
}

}  // namespace
}  // namespace peercopy::formats
