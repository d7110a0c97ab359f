#ifndef PEERCOPY_CLIENT_CPP_REQUESTS_H_
#define PEERCOPY_CLIENT_CPP_REQUESTS_H_

// What the client's unary calls about buffers share.

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy {

template <typename Request>
absl::StatusOr<Request> RequestAbout(const BufferRef& buffer) {
  RETURN_IF_ERROR(CheckRef(buffer));
  Request request;
  wire::ToProto(buffer, request.mutable_buffer());
  return request;
}

template <typename Response>
absl::StatusOr<BufferInfo> BufferIn(const absl::StatusOr<Response>& response) {
  RETURN_IF_ERROR(response.status());
  return wire::FromProto(response->buffer());
}

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_REQUESTS_H_
