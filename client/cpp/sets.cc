// The client's calls that publish live tensors and attach to them.

#include <algorithm>
#include <numeric>

#include "absl/types/span.h"
#include "client/cpp/connection.h"
#include "client/cpp/mover.h"
#include "client/cpp/own_gpus.h"
#include "client/cpp/placement.h"
#include "client/cpp/waiting.h"
#include "lib/base/byte_range.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "peercopy/client.h"

namespace peercopy {
namespace {

// Memory that one tensor covers, or several that overlap.
struct Stretch {
  const char* data;
  uint64_t size;
  uint64_t offset;
  std::optional<int> gpu;
  uint64_t first_element;
  uint64_t widest_element = 1;
};

struct Packing {
  TensorSet set;
  std::vector<Stretch> stretches;
  uint64_t size = 0;
};

std::optional<int> GpuOf(const void* data) {
  const cuda::Driver* driver = LoadedDriver();
  const auto address = reinterpret_cast<CUdeviceptr>(data);
  CUmemorytype type = CU_MEMORYTYPE_HOST;
  int device = 0;
  if (driver == nullptr ||
      driver->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    address) != CUDA_SUCCESS ||
      type != CU_MEMORYTYPE_DEVICE ||
      driver->cuPointerGetAttribute(&device,
                                    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                    address) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return device;
}

absl::StatusOr<Packing> Pack(absl::Span<const LiveTensor> tensors,
                             const Labels& labels) {
  Packing packing{{.labels = labels}};
  std::vector<size_t> by_address;
  for (const LiveTensor& tensor : tensors) {
    const absl::StatusOr<uint64_t> span = SpanOf(tensor.layout);
    if (!span.ok()) {
      return Annotate(span.status(), "tensor " + Quote(tensor.name));
    }
    if (*span > 0 && tensor.data == nullptr) {
      return Error(Reason::kInvalidRequest, "tensor %s has no memory",
                   Quote(tensor.name));
    }
    if (*span > 0) by_address.push_back(packing.set.tensors.size());
    packing.set.tensors.push_back({tensor.name, 0, tensor.layout});
  }
  std::ranges::sort(by_address, {}, [&](size_t i) { return tensors[i].data; });
  // Each tensor's stretch. Its offset counts from there for now.
  std::vector<size_t> homes(tensors.size());
  std::vector<size_t> first_users;
  for (const size_t i : by_address) {
    const auto* data = static_cast<const char*>(tensors[i].data);
    std::vector<Stretch>& stretches = packing.stretches;
    if (stretches.empty() ||
        data >= stretches.back().data + stretches.back().size) {
      stretches.push_back(
          {data, 0, 0, GpuOf(data), ElementBytes(tensors[i].layout.type)});
      first_users.push_back(i);
    }
    const uint64_t offset = packing.set.tensors[i].offset =
        data - stretches.back().data;
    stretches.back().size =
        std::max(stretches.back().size, offset + *SpanOf(tensors[i].layout));
    stretches.back().widest_element = std::max(
        stretches.back().widest_element, ElementBytes(tensors[i].layout.type));
    homes[i] = stretches.size() - 1;
    first_users.back() = std::min(first_users.back(), i);
  }
  // In the caller's order, so that the same tensors get the same offsets
  // wherever they were.
  std::vector<size_t> order(first_users.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return first_users[i]; });
  for (const size_t i : order) {
    Stretch& stretch = packing.stretches[i];
    // Wide elements stay aligned where they share bytes with narrow ones that
    // start earlier.
    const uint64_t skew =
        reinterpret_cast<uintptr_t>(stretch.data) % stretch.widest_element;
    const bool mixed = stretch.widest_element > stretch.first_element;
    stretch.offset =
        RoundUp(packing.size, kTensorAlignment) + (mixed ? skew : 0);
    packing.size = stretch.offset + stretch.size;
  }
  for (const size_t i : by_address) {
    packing.set.tensors[i].offset += packing.stretches[homes[i]].offset;
  }
  std::ranges::sort(packing.stretches, {}, &Stretch::offset);
  RETURN_IF_ERROR(CheckSet(packing.set, packing.size));
  return packing;
}

bool IsOnGpu(const Stretch& stretch) { return stretch.gpu.has_value(); }

// Stretches of host memory as they lie in the buffer, from the first one's
// start.
ByteSource SourceOf(absl::Span<const Stretch> stretches) {
  const auto end_of = [](const Stretch& stretch) {
    return stretch.offset + stretch.size;
  };
  const uint64_t start = stretches.front().offset;
  return {
      .size = end_of(stretches.back()) - start,
      .read = [=](uint64_t offset, absl::Span<char> into, const CallOptions&) {
        uint64_t at = start + offset;
        const auto* stretch =
            std::ranges::upper_bound(stretches, at, {}, end_of);
        for (absl::Span<char> rest = into; !rest.empty();) {
          const bool padding = at < stretch->offset;
          const uint64_t size = std::min(
              rest.size(), (padding ? stretch->offset : end_of(*stretch)) - at);
          if (padding) {
            std::fill_n(rest.data(), size, 0);
          } else {
            std::copy_n(stretch->data + (at - stretch->offset), size,
                        rest.data());
            ++stretch;
          }
          rest.remove_prefix(size);
          at += size;
        }
        return into.size();
      }};
}

// The driver copies these, which needs no loan and so works for any allocator's
// memory.
absl::Status CopyFromGpus(absl::Span<const Stretch> stretches,
                          const Mapping& into, int gpu) {
  ASSIGN_OR_RETURN(CUcontext context,
                   UseDevice(into.cuda_device().value_or(gpu)));
  const cuda::Driver& driver = *LoadedDriver();
  const cuda::ScopedContext scope(driver, context);
  absl::Status status = scope.status();
  for (const Stretch& stretch : stretches) {
    if (!stretch.gpu || !status.ok()) continue;
    status = CUDA_CALL(
        driver, cuMemcpyAsync,
        reinterpret_cast<CUdeviceptr>(into.data()) + stretch.offset,
        reinterpret_cast<CUdeviceptr>(stretch.data), stretch.size, nullptr);
  }
  status.Update(CUDA_CALL(driver, cuStreamSynchronize, nullptr));
  return status;
}

absl::Status CheckLabels(const BufferInfo& buffer, const Labels& labels,
                         const Labels& expected) {
  for (const auto& [key, value] : expected) {
    const auto found = labels.find(key);
    if (found != labels.end() && found->second == value) continue;
    return Error(
        Reason::kLabelMismatch, "label %s of %s is %s, and %s was expected",
        Quote(key), BufferLabel(buffer.name, buffer.id),
        found == labels.end() ? "missing" : Quote(found->second), Quote(value));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Stored> Client::PublishTensors(
    const NewBuffer& buffer, absl::Span<const LiveTensor> tensors,
    const Labels& labels, const CallOptions& options) const {
  ASSIGN_OR_RETURN(const Packing packing, Pack(tensors, labels));
  const auto on_gpu = std::ranges::find_if(packing.stretches, IsOnGpu);
  const CallOptions steps = ForSteps(options);
  // The draft starts where the tensors are, since this process may see no other
  // GPU.
  NewBuffer place = buffer;
  if (on_gpu != packing.stretches.end()) {
    ASSIGN_OR_RETURN(place.kernel, UuidOfDevice(*on_gpu->gpu));
    place.location = Location::kDevice;
  }
  const auto fill = [&](BufferInfo& draft) -> absl::StatusOr<Moved> {
    Moved moved;
    // Neighbours on the host go as one, with the padding between them.
    for (auto first = packing.stretches.begin();
         first != packing.stretches.end();) {
      const auto last = std::find_if(first, packing.stretches.end(), IsOnGpu);
      if (last != first) {
        ASSIGN_OR_RETURN(
            moved,
            Mover(*this).WriteLeased(
                draft.lease_id, draft, first->offset,
                SourceOf({&*first, static_cast<size_t>(last - first)}), steps));
      }
      first = std::find_if_not(last, packing.stretches.end(), IsOnGpu);
    }
    moved.bytes = packing.size;
    if (on_gpu == packing.stretches.end()) return moved;
    {
      ASSIGN_OR_RETURN(const Mapping mapping,
                       Map(draft, MapAccess::kReadWrite, steps));
      RETURN_IF_ERROR(CopyFromGpus(packing.stretches, mapping, *on_gpu->gpu));
    }
    if (buffer.kernel.empty() && !buffer.location) return moved;
    ASSIGN_OR_RETURN(const CopyResult migrated,
                     Migrate({draft, buffer.kernel, buffer.location}, steps));
    draft = migrated.new_buffer.value();
    return moved;
  };
  return Mover(*this).Replace(place, packing.size, fill, &packing.set, options);
}

absl::StatusOr<Attachment> Client::Attach(const BufferRef& buffer,
                                          const Labels& expect, AttachAs as,
                                          const CallOptions& options) const {
  const CallOptions steps = ForSteps(options);
  // It keeps one generation while its labels are checked, before anything is
  // moved for it.
  ASSIGN_OR_RETURN(const Lease lease, OpenLease(buffer, steps));
  const BufferInfo& source = *lease.held();
  ASSIGN_OR_RETURN(TensorSet set, GetTensors(source, steps));
  RETURN_IF_ERROR(CheckLabels(source, set.labels, expect));
  BufferRef mapped = source;
  mapped.side = buffer.side;
  if (as == AttachAs::kCopy) {
    ASSIGN_OR_RETURN(const std::string own, DefaultKernel(*connection_, steps));
    const Location location = buffer.side.value_or(
        source.mirror ? Location::kDevice : source.location);
    ASSIGN_OR_RETURN(
        const CopyResult copied,
        Copy({.new_buffer =
                  NewBuffer{"", lease.id(), own.empty() ? source.kernel : own,
                            location},
              .source_lease_id = lease.id()},
             steps));
    mapped = *copied.new_buffer;
  }
  ASSIGN_OR_RETURN(
      Mapping mapping,
      Map(mapped,
          as == AttachAs::kCopy ? MapAccess::kReadWrite : MapAccess::kReadOnly,
          steps));
  // It may have been swapped, or described anew, before it was mapped.
  ASSIGN_OR_RETURN(const TensorSet now, GetTensors(mapped, steps));
  if (now != set) {
    return Error(Reason::kChangedDuringRead,
                 "%s changed while it was being attached; attach it again",
                 BufferLabel(source.name, source.id));
  }
  return Attachment{std::move(mapping), std::move(set), source.generation};
}

}  // namespace peercopy
