#include "client/formats/elements.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>
#include <vector>

#include "absl/types/span.h"
#include "lib/base/layout.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

// One dimension, with its steps in bytes.
struct Axis {
  uint64_t length = 1;
  uint64_t from_step = 0;
  uint64_t to_step = 0;
};

// At least two axes, outermost first, with neighbours joined where they can be.
// The destination is densest along the last and the source along that or the
// one before.
std::vector<Axis> PlanAxes(const Layout& from, const Layout& to) {
  const Shape from_strides = StridesOf(from);
  const Shape to_strides = StridesOf(to);
  std::vector<Axis> given;
  for (size_t i = 0; i < from.shape.size(); ++i) {
    if (from.shape[i] == 1) continue;
    given.push_back({from.shape[i], from_strides[i] * ElementBytes(from.type),
                     to_strides[i] * ElementBytes(to.type)});
  }
  std::ranges::sort(given, std::greater(), &Axis::to_step);
  std::vector<Axis> axes;
  for (Axis axis : given) {
    if (!axes.empty() &&
        axes.back().from_step == axis.from_step * axis.length &&
        axes.back().to_step == axis.to_step * axis.length) {
      axis.length *= axes.back().length;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{});
  const auto densest = std::ranges::min_element(axes, {}, &Axis::from_step);
  if (densest != axes.end() - 1) std::iter_swap(densest, axes.end() - 2);
  return axes;
}

template <typename From, typename To>
void ConvertRun(Axis axis, const char* source, char* destination) {
  if (std::is_same_v<From, To> && axis.from_step == sizeof(From) &&
      axis.to_step == sizeof(To)) {
    std::memcpy(destination, source, axis.length * sizeof(To));
    return;
  }
  for (uint64_t i = 0; i < axis.length; ++i) {
    From read;
    std::memcpy(&read, source + i * axis.from_step, sizeof read);
    const To written = static_cast<To>(read);
    std::memcpy(destination + i * axis.to_step, &written, sizeof written);
  }
}

template <typename From, typename To>
void ConvertAxes(absl::Span<const Axis> axes, const char* source,
                 char* destination) {
  const Axis outer = axes[0];
  if (axes.size() > 2) {
    for (uint64_t i = 0; i < outer.length; ++i) {
      ConvertAxes<From, To>(axes.subspan(1), source + i * outer.from_step,
                            destination + i * outer.to_step);
    }
    return;
  }
  // A transpose goes by tiles, whose lines stay in the cache on both sides.
  constexpr uint64_t kTile = 32;
  const Axis inner = axes[1];
  const bool transposes = outer.length > 1 && outer.from_step < inner.from_step;
  const uint64_t width = transposes ? kTile : inner.length;
  for (uint64_t top = 0; top < outer.length; top += kTile) {
    const uint64_t bottom = std::min(top + kTile, outer.length);
    for (uint64_t left = 0; left < inner.length; left += width) {
      Axis run = inner;
      run.length = std::min(width, inner.length - left);
      for (uint64_t row = top; row < bottom; ++row) {
        ConvertRun<From, To>(
            run, source + row * outer.from_step + left * inner.from_step,
            destination + row * outer.to_step + left * inner.to_step);
      }
    }
  }
}

template <size_t kBytes>
constexpr auto kCopyAxes =
    &ConvertAxes<std::array<char, kBytes>, std::array<char, kBytes>>;

auto ConverterFor(ElementType from, ElementType to) {
  if (from != to) {
    return from == ElementType::kFloat32 ? &ConvertAxes<float, double>
                                         : &ConvertAxes<double, float>;
  }
  switch (ElementBytes(from)) {
    case 1:
      return kCopyAxes<1>;
    case 2:
      return kCopyAxes<2>;
    case 4:
      return kCopyAxes<4>;
    case 8:
      return kCopyAxes<8>;
    default:
      return kCopyAxes<16>;
  }
}

}  // namespace

absl::Status CheckConvertible(const Layout& from, const Layout& to) {
  RETURN_IF_ERROR(SpanOf(from).status());
  RETURN_IF_ERROR(SpanOf(to).status());
  const auto refuse = [&](std::string_view cause) {
    return Error(Reason::kInvalidRequest, "%s cannot become %s: %s",
                 FormatLayout(from), FormatLayout(to), cause);
  };
  const auto converts = [](ElementType type) {
    return type == ElementType::kFloat32 || type == ElementType::kFloat64;
  };
  if (from.shape != to.shape) return refuse("the shapes differ");
  if (from.type != to.type && !(converts(from.type) && converts(to.type))) {
    return refuse("only float32 and float64 convert to each other");
  }
  return absl::OkStatus();
}

void ConvertElements(const Layout& from, const char* source, const Layout& to,
                     char* destination) {
  if (ElementCount(from) == 0) return;
  ConverterFor(from.type, to.type)(PlanAxes(from, to), source, destination);
}

}  // namespace peercopy::formats
