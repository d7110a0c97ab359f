#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/own_gpus.h"
#include "lib/base/status.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

absl::Status DescribeLoan(const void* data, uint64_t size,
                          local::v1::Lend& loan) {
  ASSIGN_OR_RETURN(const cuda::Driver* driver, StartedDriver());
  const auto address = reinterpret_cast<CUdeviceptr>(data);
  CUmemorytype type = CU_MEMORYTYPE_HOST;
  if (driver->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    address) != CUDA_SUCCESS ||
      type != CU_MEMORYTYPE_DEVICE) {
    return absl::InvalidArgumentError("it is not GPU memory");
  }
  int device = 0;
  RETURN_IF_ERROR(CUDA_CALL(*driver, cuPointerGetAttribute, &device,
                            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
  ASSIGN_OR_RETURN(*loan.mutable_device_uuid(), UuidOfDevice(device));
  ASSIGN_OR_RETURN(CUcontext context, UseDevice(device));
  cuda::ScopedContext scope(*driver, context);
  CUdeviceptr base = 0;
  RETURN_IF_ERROR(
      CUDA_CALL(*driver, cuMemGetAddressRange, &base, nullptr, address));
  CUipcMemHandle handle;
  if (driver->cuIpcGetMemHandle(&handle, base) != CUDA_SUCCESS) {
    return absl::InvalidArgumentError(
        "it is not from cudaMalloc, as with PyTorch's expandable_segments");
  }
  loan.set_handle(std::string_view(handle.reserved, sizeof handle.reserved));
  loan.set_offset(address - base);
  loan.set_size(size);
  return absl::OkStatus();
}

absl::Status PointToThePool(const absl::Status& cause) {
  return Error(Reason::kCannotShare,
               "the memory cannot be lent: %s. Use the daemon's memory "
               "instead: map a buffer, or "
               "make the tensor inside `with peercopy.torch.pool():`",
               cause.message());
}

}  // namespace

ScopedBuffer& ScopedBuffer::operator=(ScopedBuffer other) noexcept {
  std::swap(channel_, other.channel_);
  std::swap(info_, other.info_);
  std::swap(owner_, other.owner_);
  return *this;
}

ScopedBuffer::~ScopedBuffer() {
  if (channel_ != nullptr && !Forked()) {
    channel_->Release(info_.id, std::move(owner_));
  }
}

absl::Status ScopedBuffer::Close(const CallOptions& options) {
  const std::shared_ptr<LocalChannel> channel = std::move(channel_);
  if (channel == nullptr || Forked()) return absl::OkStatus();
  return channel->ring().Await(*channel->Release(info_.id, std::move(owner_)),
                               options);
}

absl::StatusOr<ScopedBuffer> Client::AllocateScoped(
    uint64_t size, const std::string& kernel, Location location,
    const CallOptions& options) const {
  return AllocateScoped({.kernel = kernel, .location = location}, size,
                        options);
}

absl::StatusOr<ScopedBuffer> Client::AllocateScoped(
    NewBuffer buffer, uint64_t size, const CallOptions& options) const {
  ASSIGN_OR_RETURN(std::shared_ptr<LocalChannel> channel,
                   connection_->RequireLocal(options));
  buffer.lease_id = channel->lease_id();
  ASSIGN_OR_RETURN(BufferInfo info, Allocate(buffer, size, options));
  return ScopedBuffer(std::move(channel), std::move(info), nullptr);
}

absl::StatusOr<ScopedBuffer> Client::CreateScopedView(
    ViewSpec spec, const CallOptions& options) const {
  ASSIGN_OR_RETURN(std::shared_ptr<LocalChannel> channel,
                   connection_->RequireLocal(options));
  spec.lease_id = channel->lease_id();
  ASSIGN_OR_RETURN(BufferInfo info, CreateView(spec, options));
  return ScopedBuffer(std::move(channel), std::move(info), nullptr);
}

absl::StatusOr<ScopedBuffer> Client::Lend(const void* data, uint64_t size,
                                          std::shared_ptr<void> owner,
                                          const CallOptions& options) const {
  ASSIGN_OR_RETURN(std::shared_ptr<LocalChannel> channel,
                   connection_->RequireLocal(options));
  if (FindMapped(data, size)) {
    return Error(
        Reason::kCannotShare,
        "the memory is the daemon's already, and every copy takes it as it is");
  }
  local::v1::Request request;
  if (const absl::Status status =
          DescribeLoan(data, size, *request.mutable_lend());
      !status.ok()) {
    return PointToThePool(status);
  }
  const absl::StatusOr<LocalChannel::Reply> reply =
      connection_->Ask(*channel, request, options, owner);
  if (ReasonOf(reply.status()) == Reason::kCannotShare) {
    return PointToThePool(reply.status());
  }
  RETURN_IF_ERROR(reply.status());
  return ScopedBuffer(std::move(channel),
                      wire::FromProto(reply->response.buffer()),
                      std::move(owner));
}

}  // namespace peercopy
