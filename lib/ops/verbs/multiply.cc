#include <algorithm>
#include <array>

#include "lib/base/layout.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

// An operand, as BLAS takes it.
struct Matrix {
  Matrix Transposed() const {
    return {type, columns, rows, !by_rows, step, region, bytes};
  }
  Address address() const {
    return bytes == 0 ? 0 : Locate(region.storage, region.offset).address;
  }

  ElementType type = ElementType::kFloat32;
  uint64_t rows = 0;
  uint64_t columns = 0;
  // Whether it is the rows that lie together, and the elements from one of
  // them, or one column, to the next.
  bool by_rows = false;
  uint64_t step = 0;
  Region region;
  uint64_t bytes = 0;
};

absl::StatusOr<Matrix> AsMatrix(const BufferRecord& buffer) {
  const Layout* layout = buffer.meaning.layout.get();
  if (layout == nullptr || layout->shape.size() != 2 ||
      (layout->type != ElementType::kFloat32 &&
       layout->type != ElementType::kFloat64)) {
    return Error(Reason::kInvalidRequest,
                 "%s is %s, and not a matrix of float32 or float64",
                 buffer.label(),
                 layout ? FormatLayout(*layout) : "without a shape");
  }
  const Shape& shape = layout->shape;
  const Shape strides = StridesOf(*layout);
  for (const bool by_rows : {true, false}) {
    const uint64_t length = std::max<uint64_t>(shape[by_rows], 1);
    const bool lone = shape[!by_rows] <= 1 || buffer.size == 0;
    if ((length == 1 || strides[by_rows] == 1 || buffer.size == 0) &&
        (lone || strides[!by_rows] >= length)) {
      return Matrix{.type = layout->type,
                    .rows = shape[0],
                    .columns = shape[1],
                    .by_rows = by_rows,
                    .step = lone ? length : strides[!by_rows],
                    .bytes = buffer.size};
    }
  }
  return Error(
      Reason::kInvalidRequest,
      "%s is %s, and a matrix must have its rows or its columns without gaps",
      buffer.label(), FormatLayout(*layout));
}

bool Overlap(const Matrix& first, const Matrix& second) {
  return ByteRange::Covering({first.address(), first.bytes})
      .Overlaps(ByteRange::Covering({second.address(), second.bytes}));
}

class MultiplyVerb final : public VerbReturning<double> {
 public:
  MultiplyVerb(MultiplySpec spec, Done<double> done)
      : VerbReturning(std::move(done)),
        spec_(std::move(spec)),
        targets_{Target(OnDevice(spec_.a), false),
                 Target(OnDevice(spec_.b), false),
                 Target(OnDevice(spec_.c), true)} {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    for (Target& target : targets_) {
      RETURN_IF_ERROR(target.AdmitWhole(scope, accesses));
    }
    return absl::OkStatus();
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    std::array<Matrix, 3> all;
    for (size_t i = 0; i < all.size(); ++i) {
      ASSIGN_OR_RETURN(const BufferRecord* buffer, targets_[i].Find(scope));
      ASSIGN_OR_RETURN(all[i], AsMatrix(*buffer));
      all[i].region.lanes =
          scope.catalog.kernel(scope.catalog.OwnerOf(*buffer).kernel)->lanes;
    }
    auto& [a, b, c] = all;
    if (spec_.transpose_a) a = a.Transposed();
    if (spec_.transpose_b) b = b.Transposed();
    RETURN_IF_ERROR(CheckAgree(a, b, c));
    for (size_t i = 0; i < all.size(); ++i) {
      ASSIGN_OR_RETURN(all[i].region, InOnePiece(scope, targets_[i], work));
    }
    if (Overlap(c, a) || Overlap(c, b)) {
      return Error(Reason::kOverlap, "the result overlaps a factor");
    }
    if (c.bytes == 0) return absl::OkStatus();

    // Lent memory is open only in the shared context.
    lanes_ = scope.fabric.shared_lanes(c.region.lanes->device);
    work.unit = "tiles";
    work.needs_preparing = !lanes_->compute->can_multiply();
    // The transpose of a product is that of its factors' transposes, the other
    // way round.
    work.steps.push_back(
        c.by_rows ? Step(scope, b.Transposed(), a.Transposed(), c.Transposed())
                  : Step(scope, a, b, c));
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& /*account*/, Work& /*work*/) override {
    return lanes_->compute->PrepareToMultiply();
  }

  absl::Status Commit(const Scope& scope) override {
    result() = Seconds(scope.fabric.clock().Now() - accepted_);
    return absl::OkStatus();
  }

 private:
  static BufferRef OnDevice(const BufferRef& ref) {
    return ref.On(Location::kDevice);
  }

  static absl::Status CheckAgree(const Matrix& a, const Matrix& b,
                                 const Matrix& c) {
    if (a.type != c.type || b.type != c.type) {
      return Error(Reason::kInvalidRequest,
                   "the element types differ: %s times %s into %s",
                   ElementTypeName(a.type), ElementTypeName(b.type),
                   ElementTypeName(c.type));
    }
    if (a.columns != b.rows || a.rows != c.rows || b.columns != c.columns) {
      return Error(Reason::kInvalidRequest,
                   "the shapes do not agree: %dx%d times %dx%d into %dx%d",
                   a.rows, a.columns, b.rows, b.columns, c.rows, c.columns);
    }
    const int device = c.region.lanes->device;
    if (a.region.lanes->device == device && b.region.lanes->device == device) {
      return absl::OkStatus();
    }
    return Error(
        Reason::kInvalidRequest,
        "the matrices are on different devices; migrate or copy them to one");
  }

  static absl::StatusOr<Region> InOnePiece(const Scope& scope,
                                           const Target& target, Work& work) {
    ASSIGN_OR_RETURN(Target::Checked checked, target.Check(scope, {}, work));
    const Region& region = checked.region;
    const BufferRecord& owner = scope.catalog.OwnerOf(*checked.record);
    const bool in_one =
        checked.range.empty() ||
        Locate(region.storage, region.offset).rest >= checked.range.size();
    if (in_one && region.location == Location::kDevice) {
      // A loan can start anywhere, and a GPU faults on a misaligned element.
      if (checked.range.empty() ||
          Locate(region.storage, region.offset).address %
                  ElementBytes(checked.record->meaning.layout->type) ==
              0) {
        return std::move(checked.region);
      }
      return Error(Reason::kInvalidRequest, "%s is not aligned to its elements",
                   owner.label());
    }
    RETURN_IF_ERROR(
        target.Ready(scope, Location::kDevice, /*leads=*/true, work).status());
    return work.AskFor(JoinFirst(owner.id));
  }

  Transfer Step(const Scope& scope, const Matrix& a, const Matrix& b,
                const Matrix& c) const {
    const Product product{
        .gemm = {ElementBytes(c.type), a.by_rows, b.by_rows, c.rows, c.columns,
                 a.columns, spec_.alpha, spec_.beta, a.address(), b.address(),
                 c.address(), a.step, b.step, c.step},
        .edge =
            scope.fabric.platform().devices[lanes_->device]->traits().tile_edge,
        .factors = {a.region.storage, b.region.storage}};
    return {std::make_shared<const Product>(product),
            Region{c.region.storage, 0, Location::kDevice, lanes_},
            product.gemm.TileCount(product.edge)};
  }

  const MultiplySpec spec_;
  std::array<Target, 3> targets_;
  Instant accepted_;
  std::shared_ptr<Lanes> lanes_;
};

}  // namespace

VerbPtr Multiply(MultiplySpec spec, Done<double> done) {
  return std::make_unique<MultiplyVerb>(std::move(spec), std::move(done));
}

}  // namespace peercopy::verbs
