#include "client/python/native/batch.h"

namespace peercopy::python {
namespace {

// The fields of the two named tuples in batch.py.
enum PartField { kSource, kDestination, kSizes, kRows, kPartFields };
enum PlacesField { kBuffer, kOffset, kStride, kIndices, kPlacesFields };

bool IsPart(nb::handle object) {
  return nb::isinstance<nb::tuple>(object) && nb::len(object) == kPartFields &&
         nb::hasattr(object, "rows");
}

uint64_t WholeNumber(nb::handle number) {
  uint64_t value = 0;
  if (nb::try_cast(number, value)) return value;
  throw nb::type_error(
      "an offset, a size or a count must be an integer from 0 up");
}

}  // namespace

Batch::Batch(nb::handle parts, Operands& operands) {
  if (IsPart(parts)) {
    Add(parts, operands);
    return;
  }
  for (const nb::handle part : parts) Add(part, operands);
}

void Batch::Add(nb::handle part, Operands& operands) {
  if (!IsPart(part)) {
    throw nb::type_error(
        "a batch's parts come from segments(), blocks() or pitched()");
  }
  BatchPart& added = spec_.parts.emplace_back();
  added.from = PlacesOf(part[+kSource], Use::kRead, operands, added.source);
  added.to =
      PlacesOf(part[+kDestination], Use::kWrite, operands, added.destination);
  const nb::object sizes = part[+kSizes];
  if (nb::hasattr(sizes, "__len__")) {
    added.sizes = NumbersOf(sizes);
  } else {
    added.size = WholeNumber(sizes);
  }
  added.rows = WholeNumber(part[+kRows]);
}

Places Batch::PlacesOf(nb::handle places, Use use, Operands& operands,
                       BufferRef& buffer) {
  const Operand operand = operands.Add(places[+kBuffer], use);
  buffer = operand.buffer;
  const Range range = operand.Place({WholeNumber(places[+kOffset])});
  const nb::object indices = places[+kIndices];
  return {range.offset, WholeNumber(places[+kStride]),
          indices.is_none() ? std::nullopt : std::optional(NumbersOf(indices)),
          range.size};
}

// A negative number becomes a huge one, which is out of any range.
Numbers Batch::NumbersOf(nb::handle numbers) {
  nb::ndarray<nb::ro, nb::ndim<1>, nb::device::cpu> array;
  if (!nb::isinstance<nb::list>(numbers) &&
      nb::try_cast(numbers, array, /*convert=*/false)) {
    const auto code = static_cast<nb::dlpack::dtype_code>(array.dtype().code);
    nb::ndarray<const int64_t, nb::c_contig> words;
    // Only now may it be converted, which would cut a fraction off.
    if ((code == nb::dlpack::dtype_code::Int ||
         code == nb::dlpack::dtype_code::UInt) &&
        nb::try_cast(numbers, words)) {
      arrays_.emplace_back(words);
      return {reinterpret_cast<const uint64_t*>(words.data()), words.size()};
    }
  } else if (nb::isinstance<nb::list>(numbers) ||
             nb::isinstance<nb::tuple>(numbers) ||
             numbers.type().is(&PyRange_Type)) {
    if (nb::try_cast(numbers, converted_.emplace_back())) {
      return converted_.back();
    }
  }
  throw nb::type_error(
      "offsets, sizes and block numbers must be integers from 0 up, in a list "
      "or a flat array on the CPU");
}

}  // namespace peercopy::python
