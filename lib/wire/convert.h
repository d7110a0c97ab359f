// Between the plain types and their messages, for both ends.

#ifndef PEERCOPY_LIB_WIRE_CONVERT_H_
#define PEERCOPY_LIB_WIRE_CONVERT_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peercopy/batch.h"
#include "peercopy/types.h"
#include "peercopy/v1/peercopy.pb.h"

namespace peercopy::wire {

// Each leaves `out` unset where the value is empty.
void ToProto(const BufferRef& ref, v1::BufferRef* out);
void ToProto(const NewBuffer& buffer, v1::NewBuffer* out);
void ToProto(const CopySpec& spec, v1::CopySpec* out);
void ToProto(const BatchSpec& spec, v1::BatchSpec* out);
void ToProto(const BroadcastSpec& spec, v1::BroadcastRequest* out);
void ToProto(const BufferInfo& buffer, v1::Buffer* out);
void ToProto(const KernelInfo& kernel, v1::Kernel* out);
void ToProto(const CopyResult& result, v1::CopyResult* out);
void ToProto(const TopologyInfo& topology, v1::GetTopologyResponse* out);
void ToProto(const ServerInfo& info, v1::ServerInfo* out);
void ToProto(const TenantInfo& tenant, v1::Tenant* out);
void ToProto(const absl::Status& error, v1::Error* out);

void ToProto(const Layout& layout, v1::Layout* out);
void ToProto(const TensorInfo& tensor, v1::Tensor* out);
void ToProto(const TensorSet& set, v1::TensorSet* out);
inline v1::Location ToProto(std::optional<Location> location) {
  return location ? static_cast<v1::Location>(*location)
                  : v1::LOCATION_UNSPECIFIED;
}

// Requests may hold enum values that this version does not know.
BufferRef FromProto(const v1::BufferRef& ref);
absl::StatusOr<NewBuffer> FromProto(const v1::NewBuffer& buffer);
absl::StatusOr<CopySpec> FromProto(const v1::CopySpec& spec);

absl::StatusOr<RouteDemand> FromProto(v1::RouteDemand demand);
absl::StatusOr<std::optional<Location>> FromProto(v1::Location location);
absl::StatusOr<Layout> FromProto(const v1::Layout& layout);
absl::Status AppendFromProto(const v1::TensorSet& page, TensorSet& set);
// The result refers to the message's arrays.
absl::StatusOr<BatchSpec> FromProto(const v1::BatchSpec& spec);
absl::StatusOr<BroadcastSpec> FromProto(const v1::BroadcastRequest& request);
BufferInfo FromProto(const v1::Buffer& buffer);
KernelInfo FromProto(const v1::Kernel& kernel);
CopyResult FromProto(const v1::CopyResult& result);
TopologyInfo FromProto(const v1::GetTopologyResponse& topology);
ServerInfo FromProto(const v1::ServerInfo& info);
TenantInfo FromProto(const v1::Tenant& tenant);
absl::Status FromProto(const v1::Error& error);

// For the requests that have `offset` and an optional `size`.
template <typename Request>
Range RangeOf(const Request& request) {
  return {request.offset(),
          request.has_size() ? std::optional(request.size()) : std::nullopt};
}
template <typename Request>
void SetRange(const Range& range, Request& request) {
  request.set_offset(range.offset);
  if (range.size) request.set_size(*range.size);
}

}  // namespace peercopy::wire

#endif  // PEERCOPY_LIB_WIRE_CONVERT_H_
