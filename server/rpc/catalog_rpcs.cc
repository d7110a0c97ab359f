// The RPCs about kernels, buffers, counters and leases.

#include <algorithm>
#include <functional>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/wire/convert.h"
#include "server/rpc/responses.h"
#include "server/rpc/service.h"
#include "server/rpc/streams.h"

namespace peercopy {
namespace {

using wire::FromProto;
using wire::ToProto;

// Ways to put a verb's result into its response.
constexpr auto kNothing = [](const auto& /*result*/) {};

auto IntoValue(auto* response) {
  return [response](uint64_t value) { response->set_value(value); };
}

absl::Status ListPage(const Engine& engine,
                      const v1::ListBuffersRequest& request,
                      v1::ListBuffersResponse& response) {
  Id after = 0;
  if (!request.page_token().empty() &&
      !absl::SimpleAtoi(request.page_token(), &after)) {
    return Error(Reason::kInvalidRequest, "%s is not a page token",
                 Quote(request.page_token()));
  }
  const uint64_t size =
      request.page_size() == 0
          ? kMaxPageSize
          : std::min<uint64_t>(request.page_size(), kMaxPageSize);
  ASSIGN_OR_RETURN(
      std::vector<BufferInfo> page,
      engine.Inspect([&](const Catalog& catalog)
                         -> absl::StatusOr<std::vector<BufferInfo>> {
        const KernelRecord* kernel = nullptr;
        if (!request.kernel().empty()) {
          ASSIGN_OR_RETURN(kernel, catalog.FindKernel(request.kernel()));
        }
        return catalog.ListBuffers(after, size + 1, kernel);
      }));
  if (page.size() > size) {
    page.pop_back();
    response.set_next_page_token(absl::StrCat(page.back().id));
  }
  for (const BufferInfo& buffer : page) ToProto(buffer, response.add_buffers());
  return absl::OkStatus();
}

}  // namespace

ServerInfo Service::Info() const {
  Fabric& fabric = engine_.fabric();
  const Quota& quota = engine_.account().quota();
  Budget& host = Shown(engine_.account().host_budget());
  ServerInfo info{
      .platform = fabric.platform().name,
      .platform_detail = fabric.platform().detail,
      .pending_operations = engine_.pending_operations(),
      .host_bytes = host.used(),
      .host_budget_bytes = std::min(host.limit(), host.whole().limit()),
      .staging_bytes = fabric.staging_bytes(),
      .limits = {.max_write_bytes = wire::kMaxWriteBytes,
                 .max_read_bytes = wire::kMaxReadBytes,
                 .max_name_bytes = kMaxNameBytes,
                 .max_buffers = quota.buffers,
                 .max_kernels = kMaxKernels,
                 .max_dedicated_kernels = quota.contexts,
                 .max_leases = kMaxLeases,
                 .max_pending_operations = quota.operations,
                 .max_page_size = kMaxPageSize,
                 .remembered_requests = kRememberedRequests,
                 .max_mappings = kMaxMappings,
                 .max_counters = kMaxCounters,
                 .max_waits = kMaxWaits,
                 .max_batch_segments = kMaxBatchSegments,
                 .max_batch_parts = kMaxBatchParts,
                 .max_broadcast_targets = kMaxBroadcastTargets,
                 .max_calls = kMaxCalls,
                 .max_connections = options_.max_connections()},
      .tenant = engine_.account().name()};
  engine_.Inspect([&](const Catalog& catalog) {
    info.buffer_count = catalog.buffer_count();
    info.lease_count = catalog.lease_count();
    info.mapping_count = catalog.mapping_count();
  });
  return info;
}

Reactor* Service::GetTopology(CallContext* context,
                              const v1::GetTopologyRequest* /*request*/,
                              v1::GetTopologyResponse* response) {
  Account& account = engine_.account();
  const TopologyInfo all = engine_.fabric().Topology();
  TopologyInfo own;
  std::set<std::string_view> uuids;
  for (const int index : account.devices()) {
    DeviceInfo& device = own.devices.emplace_back(all.devices[index]);
    const Budget& budget = Shown(account.allocator(index).device_budget());
    device.allocated_bytes = budget.used();
    device.memory_bytes = std::min(device.memory_bytes, budget.limit());
    device.kernel = engine_.Inspect([&](const Catalog& catalog) {
      return catalog.DeviceKernel(device.uuid)->name;
    });
    uuids.insert(all.devices[index].uuid);
  }
  for (const LinkInfo& link : all.links) {
    if (uuids.contains(link.source_uuid) &&
        uuids.contains(link.destination_uuid)) {
      own.links.push_back(link);
    }
  }
  ToProto(own, response);
  return Answer(context);
}

Reactor* Service::CreateKernel(CallContext* context,
                               const v1::CreateKernelRequest* request,
                               v1::CreateKernelResponse* response) {
  return Serve<KernelInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::CreateKernel(request->name(), request->device(),
                                   request->dedicated(), std::move(done));
      },
      [response](const KernelInfo& kernel) {
        ToProto(kernel, response->mutable_kernel());
      });
}

Reactor* Service::ListKernels(CallContext* context,
                              const v1::ListKernelsRequest* /*request*/,
                              v1::ListKernelsResponse* response) {
  for (const KernelInfo& kernel :
       engine_.Inspect(std::mem_fn(&Catalog::ListKernels))) {
    ToProto(kernel, response->add_kernels());
  }
  return Answer(context);
}

Reactor* Service::DestroyKernel(CallContext* context,
                                const v1::DestroyKernelRequest* request,
                                v1::DestroyKernelResponse* response) {
  return Serve<KernelInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::DestroyKernel(request->name(), request->force(),
                                    std::move(done));
      },
      kNothing);
}

Reactor* Service::AllocateBuffer(CallContext* context,
                                 const v1::AllocateBufferRequest* request,
                                 v1::AllocateBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        ASSIGN_OR_RETURN(NewBuffer buffer, FromProto(request->buffer()));
        return verbs::Allocate(std::move(buffer), request->size(),
                               std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::GetBuffer(CallContext* context,
                            const v1::GetBufferRequest* request,
                            v1::GetBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Describe(FromProto(request->buffer()), std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::ListBuffers(CallContext* context,
                              const v1::ListBuffersRequest* request,
                              v1::ListBuffersResponse* response) {
  return Answer(context, ListPage(engine_, *request, *response));
}

Reactor* Service::ResizeBuffer(CallContext* context,
                               const v1::ResizeBufferRequest* request,
                               v1::ResizeBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Resize(FromProto(request->buffer()), request->size(),
                             std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::PublishBuffer(CallContext* context,
                                const v1::PublishBufferRequest* request,
                                v1::PublishBufferResponse* response) {
  std::optional<uint64_t> if_generation;
  if (request->has_if_generation()) if_generation = request->if_generation();
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Publish(FromProto(request->buffer()), request->name(),
                              if_generation, std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::FreeBuffer(CallContext* context,
                             const v1::FreeBufferRequest* request,
                             v1::FreeBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Free(FromProto(request->buffer()), std::move(done));
      },
      kNothing);
}

Reactor* Service::RaiseCounter(CallContext* context,
                               const v1::RaiseCounterRequest* request,
                               v1::RaiseCounterResponse* response) {
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return verbs::RaiseCounter(request->name(), std::move(done));
      },
      IntoValue(response));
}

Reactor* Service::ListCounters(CallContext* context,
                               const v1::ListCountersRequest* /*request*/,
                               v1::ListCountersResponse* response) {
  engine_.Inspect([response](const Catalog& catalog) {
    for (const auto& [name, record] : catalog.counters()) {
      v1::Counter* counter = response->add_counters();
      counter->set_name(name);
      counter->set_value(record.value);
    }
  });
  return Answer(context);
}

Reactor* Service::RemoveCounter(CallContext* context,
                                const v1::RemoveCounterRequest* request,
                                v1::RemoveCounterResponse* response) {
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return verbs::RemoveCounter(request->name(), std::move(done));
      },
      kNothing);
}

Reactor* Service::Wait(CallContext* context, const v1::WaitRequest* request,
                       v1::WaitResponse* response) {
  std::optional<uint64_t> at_least;
  if (request->has_at_least()) at_least = request->at_least();
  return Serve<uint64_t>(
      context, request, response,
      [&](auto done) {
        return request->has_counter()
                   ? verbs::Wait(verbs::Awaited::kCounter, request->counter(),
                                 at_least, std::move(done))
                   : verbs::Wait(verbs::Awaited::kGeneration,
                                 request->buffer_name(), at_least,
                                 std::move(done));
      },
      IntoValue(response));
}

grpc::ServerWriteReactor<v1::OpenLeaseResponse>* Service::OpenLease(
    CallContext* context, const v1::OpenLeaseRequest* request) {
  return ServeLease(engine_, lingering_, *context, *request);
}

Reactor* Service::CloseLease(CallContext* context,
                             const v1::CloseLeaseRequest* request,
                             v1::CloseLeaseResponse* response) {
  return Serve<Id>(
      context, request, response,
      [&](auto done) {
        return lingering_.Close(request->lease_id(), std::move(done));
      },
      [](Id /*closed*/) {});
}

}  // namespace peercopy
