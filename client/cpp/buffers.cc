// The client's calls about what a buffer's bytes stand for, and where they are
// kept.

#include "client/cpp/connection.h"
#include "client/cpp/placement.h"
#include "client/cpp/requests.h"
#include "client/cpp/stream_marks.h"
#include "lib/base/byte_range.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"
#include "utf8_validity.h"

namespace peercopy {
namespace {

using wire::FromProto;
using wire::ToProto;

// For a call that reads the bytes, and so comes after the caller's streams.
template <typename Request, typename Response>
absl::StatusOr<CopyResult> MoveBytes(
    Connection& connection, Connection::Method<Request, Response> method,
    const Request& request, const CallOptions& options) {
  RETURN_IF_ERROR(StreamMarks::Await(options));
  ASSIGN_OR_RETURN(const Response response,
                   connection.Unary(method, request, options));
  return FromProto(response.result());
}

absl::Status Name(const BufferRef& ref, v1::BufferRef* out) {
  RETURN_IF_ERROR(CheckRef(ref));
  ToProto(ref, out);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<BufferInfo> Client::Trim(const BufferRef& buffer,
                                        const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto request,
                   RequestAbout<v1::TrimBufferRequest>(buffer));
  return BufferIn(connection_->Unary(&Stub::AsyncTrimBuffer, request, options));
}

absl::StatusOr<BufferInfo> Client::Reshape(const BufferRef& buffer,
                                           const Layout& layout,
                                           const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request,
                   RequestAbout<v1::ReshapeBufferRequest>(buffer));
  RETURN_IF_ERROR(SpanOf(layout).status());
  ToProto(layout, request.mutable_layout());
  return BufferIn(
      connection_->Unary(&Stub::AsyncReshapeBuffer, request, options));
}

absl::StatusOr<BufferInfo> Client::CreateView(
    const ViewSpec& spec, const CallOptions& options) const {
  v1::CreateViewRequest request;
  RETURN_IF_ERROR(Name(spec.base, request.mutable_base()));
  RETURN_IF_ERROR(
      Resolve(
          {.name = spec.name, .lease_id = spec.lease_id, .layout = spec.layout})
          .status());
  if (!utf8_range::IsStructurallyValid(spec.tensor)) {
    return Error(Reason::kInvalidRequest, "the tensor's name is not UTF-8");
  }
  request.set_name(spec.name);
  request.set_lease_id(spec.lease_id);
  wire::SetRange(spec.range, request);
  if (spec.layout) ToProto(*spec.layout, request.mutable_layout());
  request.set_tensor(spec.tensor);
  return BufferIn(connection_->Unary(&Stub::AsyncCreateView, request, options));
}

absl::StatusOr<BufferPair> Client::Swap(const BufferRef& first,
                                        const BufferRef& second,
                                        const CallOptions& options) const {
  v1::SwapBuffersRequest request;
  RETURN_IF_ERROR(Name(first, request.mutable_first()));
  RETURN_IF_ERROR(Name(second, request.mutable_second()));
  ASSIGN_OR_RETURN(
      const auto response,
      connection_->Unary(&Stub::AsyncSwapBuffers, request, options));
  return BufferPair(FromProto(response.first()), FromProto(response.second()));
}

absl::StatusOr<CopyResult> Client::Migrate(const MigrateSpec& spec,
                                           const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request,
                   RequestAbout<v1::MigrateBufferRequest>(spec.buffer));
  ASSIGN_OR_RETURN(*request.mutable_kernel(), ResolveKernel(spec.kernel));
  request.set_location(ToProto(spec.location));
  request.set_route(static_cast<v1::RouteDemand>(spec.route));
  return MoveBytes(*connection_, &Stub::AsyncMigrateBuffer, request, options);
}

absl::StatusOr<CopyResult> Client::Sync(const BufferRef& buffer, Location side,
                                        bool force,
                                        const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request, RequestAbout<v1::SyncBufferRequest>(buffer));
  request.set_side(ToProto(side));
  request.set_force(force);
  return MoveBytes(*connection_, &Stub::AsyncSyncBuffer, request, options);
}

absl::StatusOr<CopyResult> Client::Evict(const BufferRef& buffer, bool discard,
                                         const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request, RequestAbout<v1::EvictBufferRequest>(buffer));
  request.set_discard(discard);
  return MoveBytes(*connection_, &Stub::AsyncEvictBuffer, request, options);
}

absl::StatusOr<double> Client::Multiply(const MultiplySpec& spec,
                                        const CallOptions& options) const {
  v1::MultiplyRequest request;
  RETURN_IF_ERROR(Name(spec.a, request.mutable_a()));
  RETURN_IF_ERROR(Name(spec.b, request.mutable_b()));
  RETURN_IF_ERROR(Name(spec.c, request.mutable_c()));
  request.set_alpha(spec.alpha);
  request.set_beta(spec.beta);
  request.set_transpose_a(spec.transpose_a);
  request.set_transpose_b(spec.transpose_b);
  RETURN_IF_ERROR(StreamMarks::Await(options));
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncMultiply, request, options));
  return response.seconds();
}

absl::StatusOr<BufferInfo> Client::SetTensors(
    const BufferRef& buffer, const TensorSet& set,
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request, RequestAbout<v1::SetTensorsRequest>(buffer));
  RETURN_IF_ERROR(CheckSet(set, ByteRange::kMax));
  ToProto(set, request.mutable_set());
  return BufferIn(
      connection_->Unary(&Stub::AsyncSetTensors, std::move(request), options));
}

absl::StatusOr<TensorSet> Client::GetTensors(const BufferRef& buffer,
                                             const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request, RequestAbout<v1::ListTensorsRequest>(buffer));
  TensorSet set;
  do {
    ASSIGN_OR_RETURN(
        const auto response,
        connection_->Unary(&Stub::AsyncListTensors, request, options));
    RETURN_IF_ERROR(wire::AppendFromProto(response.page(), set));
    request.set_page_token(response.next_page_token());
  } while (!request.page_token().empty());
  return set;
}

}  // namespace peercopy
