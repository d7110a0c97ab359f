#include <map>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/types/span.h"
#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/local_channel.h"
#include "client/cpp/own_gpus.h"
#include "client/cpp/waiting.h"
#include "lib/base/byte_range.h"
#include "lib/base/shared_memory.h"
#include "lib/base/status.h"
#include "lib/cuda/address_range.h"
#include "lib/wire/convert.h"
#include "peercopy/client.h"

namespace peercopy {

struct MappedMemory {
  std::shared_ptr<LocalChannel> channel;
  uint64_t id = 0;
  BufferInfo buffer;
  bool writable = false;
  char* data = nullptr;

  std::optional<SharedMemory> on_host;
  std::optional<int> device;
  std::unique_ptr<cuda::AddressRange> on_gpu;
};

namespace {

Mutex registry_mutex;
// Every mapping of this process, by address.
absl::NoDestructor<std::map<const char*, const MappedMemory*>> registry
    ABSL_GUARDED_BY(registry_mutex);

absl::Status ImportOnGpu(absl::Span<const UniqueFd> fds,
                         absl::Span<const uint64_t> sizes,
                         MappedMemory& memory) {
  ASSIGN_OR_RETURN(memory.device, DeviceWithUuid(memory.buffer.device_uuid));
  ASSIGN_OR_RETURN(CUcontext context, UseDevice(*memory.device));
  const cuda::Driver& driver = *LoadedDriver();
  cuda::ScopedContext scope(driver, context);
  RETURN_IF_ERROR(scope.status());
  ASSIGN_OR_RETURN(auto range,
                   cuda::AddressRange::Reserve(
                       driver, std::reduce(sizes.begin(), sizes.end())));
  for (size_t i = 0; i < fds.size(); ++i) {
    RETURN_IF_ERROR(range->AppendImported(fds[i].get(), sizes[i]));
  }
  RETURN_IF_ERROR(range->Grant(*memory.device, memory.writable));
  memory.data = reinterpret_cast<char*>(range->address());
  memory.on_gpu = std::move(range);
  return absl::OkStatus();
}

absl::Status Import(const LocalChannel::Reply& reply, MappedMemory& memory) {
  const absl::Span<const uint64_t> sizes = reply.response.block_sizes();
  if (reply.descriptors.size() != sizes.size()) {
    return absl::ResourceExhaustedError(
        "this process is out of file descriptors");
  }
  if (sizes.empty()) {
    if (!reply.response.on_gpu()) return absl::OkStatus();
    ASSIGN_OR_RETURN(memory.device, DeviceWithUuid(memory.buffer.device_uuid));
    return absl::OkStatus();
  }
  if (reply.response.on_gpu()) {
    const absl::Status status = ImportOnGpu(reply.descriptors, sizes, memory);
    return ReasonOf(status) == Reason::kDeviceFailed
               ? MakeError(Reason::kCannotShare, status.message())
               : status;
  }
  ASSIGN_OR_RETURN(
      memory.on_host,
      SharedMemory::Import(reply.descriptors, sizes, memory.writable));
  memory.data = memory.on_host->data();
  return absl::OkStatus();
}

// A mapping keeps the id of a view's base, and not the view's own.
BufferOffset PlaceOf(const BufferInfo& buffer, uint64_t offset) {
  return {BufferRef(buffer.base_id != 0 ? buffer.base_id : buffer.id),
          buffer.base_offset + offset};
}

// Work that is still queued would fault once its memory is unmapped.
void UnmapFromGpu(MappedMemory& memory) {
  const cuda::Driver& driver = *LoadedDriver();
  CUcontext primary = *UseDevice(*memory.device);
  CUcontext current = nullptr;
  if (driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS) {
    // The driver has shut down, as it does at exit, and took the mapping along.
    std::ignore = memory.on_gpu.release();
    return;
  }
  if (current != nullptr && current != primary) driver.cuCtxSynchronize();
  cuda::ScopedContext scope(driver, primary);
  driver.cuCtxSynchronize();
  memory.on_gpu.reset();
}

}  // namespace

BufferOffset Mapping::place() const { return PlaceOf(buffer(), 0); }
void* Mapping::data() const { return memory_->data; }
bool Mapping::writable() const { return memory_->writable; }
std::optional<int> Mapping::cuda_device() const { return memory_->device; }
const BufferInfo& Mapping::buffer() const { return memory_->buffer; }

void Mapping::Unmap::operator()(MappedMemory* memory) const {
  if (Forked()) return;
  const std::unique_ptr<MappedMemory> owned(memory);
  {
    MutexLock lock(registry_mutex);
    if (memory->buffer.size > 0) registry->erase(memory->data);
  }
  if (memory->on_gpu != nullptr) UnmapFromGpu(*memory);
  memory->on_host.reset();
  // Waited for, so that other processes can write the buffer once this returns.
  memory->channel->ring()
      .Await(*memory->channel->Release(memory->id), ForCleanUp())
      .IgnoreError();
}

std::optional<BufferOffset> Client::FindMapped(const void* data,
                                               uint64_t size) const {
  const char* const start = static_cast<const char*>(data);
  MutexLock lock(registry_mutex);
  auto found = registry->upper_bound(start);
  if (found == registry->begin()) return std::nullopt;
  const BufferInfo& buffer = (--found)->second->buffer;
  const uint64_t offset = start - found->first;
  if (!Fits(offset, size, buffer.size) ||
      found->second->channel->endpoint() != endpoint() ||
      found->second->channel->tenant() != options().tenant) {
    return std::nullopt;
  }
  return PlaceOf(buffer, offset);
}

absl::StatusOr<Mapping> Client::Map(const BufferRef& buffer, MapAccess access,
                                    const CallOptions& options) const {
  RETURN_IF_ERROR(CheckRef(buffer));
  ASSIGN_OR_RETURN(std::shared_ptr<LocalChannel> channel,
                   connection_->RequireLocal(options));
  local::v1::Request request;
  wire::ToProto(buffer, request.mutable_map()->mutable_buffer());
  request.mutable_map()->set_writable(access == MapAccess::kReadWrite);
  ASSIGN_OR_RETURN(const LocalChannel::Reply reply,
                   connection_->Ask(*channel, request, options));

  Mapping mapping(new MappedMemory{std::move(channel), reply.response.id(),
                                   wire::FromProto(reply.response.buffer()),
                                   request.map().writable()});
  RETURN_IF_ERROR(Import(reply, *mapping.memory_));
  if (mapping.data() != nullptr) {
    mapping.memory_->data += mapping.buffer().base_offset;
  }
  MutexLock lock(registry_mutex);
  if (mapping.data() != nullptr && mapping.size() > 0) {
    registry->emplace(mapping.memory_->data, mapping.memory_.get());
  }
  return mapping;
}

}  // namespace peercopy
