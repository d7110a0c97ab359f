#include "peercopy/client.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/placement.h"
#include "client/cpp/requests.h"
#include "client/cpp/stream_marks.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy {
namespace {

using wire::FromProto;
using wire::ToProto;

}  // namespace

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  ASSIGN_OR_RETURN(std::shared_ptr<Connection> connection,
                   Connection::Open(options));
  return Client(std::move(connection));
}

const ClientOptions& Client::options() const { return connection_->options(); }

absl::StatusOr<ServerInfo> Client::GetServerInfo(
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncGetServerInfo, {}, options));
  return FromProto(response.info());
}

absl::StatusOr<TopologyInfo> Client::GetTopology(
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncGetTopology, {}, options));
  return FromProto(response);
}

absl::StatusOr<std::vector<TenantInfo>> Client::ListTenants(
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncListTenants, {}, options));
  std::vector<TenantInfo> tenants;
  for (const v1::Tenant& tenant : response.tenants()) {
    tenants.push_back(FromProto(tenant));
  }
  return tenants;
}

absl::StatusOr<KernelInfo> Client::CreateKernel(
    const std::string& name, const std::string& device, bool dedicated,
    const CallOptions& options) const {
  RETURN_IF_ERROR(CheckName(name));
  ASSIGN_OR_RETURN(std::string resolved,
                   device.empty() ? DefaultKernel(*connection_, options)
                                  : ResolveKernel(device));
  v1::CreateKernelRequest request;
  request.set_name(name);
  request.set_device(std::move(resolved));
  request.set_dedicated(dedicated);
  ASSIGN_OR_RETURN(
      const auto response,
      connection_->Unary(&Stub::AsyncCreateKernel, request, options));
  return FromProto(response.kernel());
}

absl::StatusOr<std::vector<KernelInfo>> Client::ListKernels(
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncListKernels, {}, options));
  std::vector<KernelInfo> kernels;
  for (const v1::Kernel& kernel : response.kernels()) {
    kernels.push_back(FromProto(kernel));
  }
  return kernels;
}

absl::Status Client::DestroyKernel(const std::string& name, bool force,
                                   const CallOptions& options) const {
  RETURN_IF_ERROR(CheckName(name));
  v1::DestroyKernelRequest request;
  request.set_name(name);
  request.set_force(force);
  return connection_->Unary(&Stub::AsyncDestroyKernel, request, options)
      .status();
}

absl::StatusOr<BufferInfo> Client::Allocate(const NewBuffer& buffer,
                                            uint64_t size,
                                            const CallOptions& options) const {
  ASSIGN_OR_RETURN(NewBuffer resolved, Resolve(buffer));
  if (resolved.kernel.empty()) {
    ASSIGN_OR_RETURN(resolved.kernel, DefaultKernel(*connection_, options));
  }
  // The local channel is quicker, and leaves nothing behind if the reply is
  // lost.
  if (const auto channel = connection_->OpenedChannel();
      channel != nullptr && channel->lease_id() == buffer.lease_id) {
    local::v1::Request request;
    ToProto(resolved, request.mutable_allocate()->mutable_buffer());
    request.mutable_allocate()->set_size(size);
    ASSIGN_OR_RETURN(const LocalChannel::Reply reply,
                     connection_->Ask(*channel, request, options));
    return FromProto(reply.response.buffer());
  }
  v1::AllocateBufferRequest request;
  ToProto(resolved, request.mutable_buffer());
  request.set_size(size);
  return BufferIn(
      connection_->Unary(&Stub::AsyncAllocateBuffer, request, options));
}

absl::StatusOr<BufferInfo> Client::GetBuffer(const BufferRef& buffer,
                                             const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto request,
                   RequestAbout<v1::GetBufferRequest>(buffer));
  RETURN_IF_ERROR(CheckCall(options));
  if (const auto channel = connection_->OpenedChannel();
      channel != nullptr && !channel->ring().closed()) {
    const absl::StatusOr<CopyResult> result = connection_->RunInRing(
        *channel, wire::RingKind::kDescribe, {buffer}, options);
    RETURN_IF_ERROR(result.status());
    return result->new_buffer.value();
  }
  return BufferIn(connection_->Unary(&Stub::AsyncGetBuffer, request, options));
}

absl::StatusOr<std::vector<BufferInfo>> Client::ListBuffers(
    const std::string& kernel, const CallOptions& options) const {
  v1::ListBuffersRequest request;
  ASSIGN_OR_RETURN(*request.mutable_kernel(), ResolveKernel(kernel));
  std::vector<BufferInfo> buffers;
  do {
    ASSIGN_OR_RETURN(
        const auto page,
        connection_->Unary(&Stub::AsyncListBuffers, request, options));
    for (const v1::Buffer& buffer : page.buffers()) {
      buffers.push_back(FromProto(buffer));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return buffers;
}

absl::StatusOr<BufferInfo> Client::Resize(const BufferRef& buffer,
                                          uint64_t size,
                                          const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request, RequestAbout<v1::ResizeBufferRequest>(buffer));
  request.set_size(size);
  return BufferIn(
      connection_->Unary(&Stub::AsyncResizeBuffer, request, options));
}

absl::StatusOr<BufferInfo> Client::Publish(
    const BufferRef& buffer, const std::string& name,
    std::optional<uint64_t> if_generation, const CallOptions& options) const {
  RETURN_IF_ERROR(CheckName(name));
  ASSIGN_OR_RETURN(auto request,
                   RequestAbout<v1::PublishBufferRequest>(buffer));
  request.set_name(name);
  if (if_generation) request.set_if_generation(*if_generation);
  RETURN_IF_ERROR(StreamMarks::Await(options));
  return BufferIn(
      connection_->Unary(&Stub::AsyncPublishBuffer, request, options));
}

absl::Status Client::Free(const BufferRef& buffer,
                          const CallOptions& options) const {
  ASSIGN_OR_RETURN(const auto request,
                   RequestAbout<v1::FreeBufferRequest>(buffer));
  return connection_->Unary(&Stub::AsyncFreeBuffer, request, options).status();
}

absl::StatusOr<uint64_t> Client::Fill(const BufferRef& buffer, uint8_t value,
                                      const Range& range,
                                      const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request, RequestAbout<v1::FillRequest>(buffer));
  wire::SetRange(range, request);
  request.set_value(value);
  RETURN_IF_ERROR(StreamMarks::Await(options));
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncFill, request, options));
  return response.bytes();
}

absl::StatusOr<ChecksumResult> Client::Checksum(
    const BufferRef& buffer, const Range& range,
    const CallOptions& options) const {
  ASSIGN_OR_RETURN(auto request, RequestAbout<v1::ChecksumRequest>(buffer));
  RETURN_IF_ERROR(StreamMarks::Await(options));
  wire::SetRange(range, request);
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Unary(&Stub::AsyncChecksum, request, options));
  return ChecksumResult{response.xxh3(), response.bytes()};
}

}  // namespace peercopy
