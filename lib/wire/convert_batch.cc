// The conversions of batches and broadcasts.

#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy::wire {
namespace {

using Repeated = google::protobuf::RepeatedField<uint64_t>;

void Assign(const std::optional<Numbers>& numbers, Repeated* out) {
  if (numbers) out->Assign(numbers->begin(), numbers->end());
}

std::optional<Numbers> NumbersIn(const Repeated& numbers) {
  return numbers.empty()
             ? std::nullopt
             : std::optional(Numbers(numbers.data(), numbers.size()));
}

void PlacesToProto(const Places& places, v1::Places* out) {
  out->set_offset(places.offset);
  out->set_stride(places.stride);
  Assign(places.indices, out->mutable_indices());
  if (places.extent) out->set_extent(*places.extent);
}

Places PlacesFromProto(const v1::Places& places) {
  return {places.offset(), places.has_stride() ? places.stride() : 1,
          NumbersIn(places.indices()),
          places.has_extent() ? std::optional(places.extent()) : std::nullopt};
}

}  // namespace

void ToProto(const BatchSpec& spec, v1::BatchSpec* out) {
  for (const BatchPart& part : spec.parts) {
    v1::BatchPart* added = out->add_parts();
    ToProto(part.source, added->mutable_source());
    ToProto(part.destination, added->mutable_destination());
    PlacesToProto(part.from, added->mutable_source_places());
    PlacesToProto(part.to, added->mutable_destination_places());
    added->set_size(part.size);
    Assign(part.sizes, added->mutable_sizes());
    added->set_rows(part.count());
  }
  out->set_route(static_cast<v1::RouteDemand>(spec.route));
  out->set_raise_counter(spec.raise_counter);
}

absl::StatusOr<BatchSpec> FromProto(const v1::BatchSpec& spec) {
  BatchSpec out{.raise_counter = spec.raise_counter()};
  ASSIGN_OR_RETURN(out.route, FromProto(spec.route()));
  for (const v1::BatchPart& part : spec.parts()) {
    out.parts.push_back({FromProto(part.source()),
                         FromProto(part.destination()),
                         PlacesFromProto(part.source_places()),
                         PlacesFromProto(part.destination_places()),
                         part.size(), NumbersIn(part.sizes()), part.rows()});
  }
  return out;
}

void ToProto(const BroadcastSpec& spec, v1::BroadcastRequest* out) {
  ToProto(spec.source, out->mutable_source());
  SetRange(spec.range, *out);
  for (const BroadcastTarget& target : spec.targets) {
    v1::BroadcastTarget* added = out->add_targets();
    target.new_buffer ? ToProto(*target.new_buffer, added->mutable_new_buffer())
                      : ToProto(target.buffer, added->mutable_buffer());
    added->set_offset(target.offset);
  }
  out->set_route(static_cast<v1::RouteDemand>(spec.route));
  out->set_raise_counter(spec.raise_counter);
}

absl::StatusOr<BroadcastSpec> FromProto(const v1::BroadcastRequest& request) {
  BroadcastSpec out{.source = FromProto(request.source()),
                    .range = RangeOf(request),
                    .raise_counter = request.raise_counter()};
  ASSIGN_OR_RETURN(out.route, FromProto(request.route()));
  for (const v1::BroadcastTarget& target : request.targets()) {
    out.targets.push_back({FromProto(target.buffer()), target.offset()});
    if (!target.has_new_buffer()) continue;
    ASSIGN_OR_RETURN(out.targets.back().new_buffer,
                     FromProto(target.new_buffer()));
  }
  return out;
}

}  // namespace peercopy::wire
