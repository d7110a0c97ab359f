// The conversions of layouts and sets.

#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy::wire {

void ToProto(const Layout& layout, v1::Layout* out) {
  out->set_type(ElementTypeName(layout.type));
  out->mutable_shape()->Assign(layout.shape.begin(), layout.shape.end());
  out->mutable_strides()->Assign(layout.strides.begin(), layout.strides.end());
}

absl::StatusOr<Layout> FromProto(const v1::Layout& layout) {
  ASSIGN_OR_RETURN(const ElementType type, ParseElementType(layout.type()));
  Layout out{type,
             {layout.shape().begin(), layout.shape().end()},
             {layout.strides().begin(), layout.strides().end()}};
  RETURN_IF_ERROR(SpanOf(out).status());
  return out;
}

void ToProto(const TensorInfo& tensor, v1::Tensor* out) {
  out->set_name(tensor.name);
  out->set_offset(tensor.offset);
  ToProto(tensor.layout, out->mutable_layout());
}

void ToProto(const TensorSet& set, v1::TensorSet* out) {
  for (const TensorInfo& tensor : set.tensors) {
    ToProto(tensor, out->add_tensors());
  }
  out->mutable_labels()->insert(set.labels.begin(), set.labels.end());
}

absl::Status AppendFromProto(const v1::TensorSet& page, TensorSet& set) {
  for (const v1::Tensor& tensor : page.tensors()) {
    absl::StatusOr<Layout> layout = FromProto(tensor.layout());
    if (!layout.ok()) {
      return Annotate(layout.status(), "tensor " + Quote(tensor.name()));
    }
    set.tensors.push_back({tensor.name(), tensor.offset(), *std::move(layout)});
  }
  set.labels.insert(page.labels().begin(), page.labels().end());
  return absl::OkStatus();
}

}  // namespace peercopy::wire
