// The RPCs about what a buffer's bytes stand for, and where they are kept.

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/ops/verbs.h"
#include "lib/wire/convert.h"
#include "server/rpc/responses.h"
#include "server/rpc/service.h"

namespace peercopy {
namespace {

using wire::FromProto;
using wire::ToProto;

// A token is the set's id and how many of its labels and tensors came before.
absl::Status ListPage(const Meaning& meaning, std::string_view token,
                      v1::ListTensorsResponse& response) {
  const TensorSet& set = *meaning.set;
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(token, '/');
  Id set_id = meaning.set_id;
  uint64_t next = 0;
  if (!token.empty() && !(absl::SimpleAtoi(parts.first, &set_id) &&
                          absl::SimpleAtoi(parts.second, &next))) {
    return Error(Reason::kInvalidRequest, "%s is not a page token",
                 Quote(token));
  }
  if (set_id != meaning.set_id) {
    return Error(Reason::kChangedDuringRead,
                 "the set changed while it was being listed; list it again");
  }
  // With one more of the longest labels, a page still fits a stock client's 4
  // MiB.
  constexpr uint64_t kPageBytes = kMiB;
  constexpr uint64_t kFraming = 16;
  v1::TensorSet& page = *response.mutable_page();
  uint64_t bytes = 0;
  auto label = std::next(set.labels.begin(), std::min(next, set.labels.size()));
  for (; next < set.labels.size() + set.tensors.size();
       ++next, bytes += kFraming) {
    if (bytes > kPageBytes) {
      response.set_next_page_token(absl::StrCat(set_id, "/", next));
      break;
    }
    if (label != set.labels.end()) {
      page.mutable_labels()->insert({label->first, label->second});
      bytes += label->first.size() + label->second.size();
      ++label;
    } else {
      v1::Tensor* tensor = page.add_tensors();
      ToProto(set.tensors[next - set.labels.size()], tensor);
      bytes += tensor->ByteSizeLong();
    }
  }
  return absl::OkStatus();
}

}  // namespace

Reactor* Service::TrimBuffer(CallContext* context,
                             const v1::TrimBufferRequest* request,
                             v1::TrimBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) {
        return verbs::Trim(FromProto(request->buffer()), std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::ReshapeBuffer(CallContext* context,
                                const v1::ReshapeBufferRequest* request,
                                v1::ReshapeBufferResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        ASSIGN_OR_RETURN(const Layout layout, FromProto(request->layout()));
        return verbs::Reshape(FromProto(request->buffer()), layout,
                              std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::CreateView(CallContext* context,
                             const v1::CreateViewRequest* request,
                             v1::CreateViewResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        ViewSpec spec{FromProto(request->base()),
                      request->name(),
                      request->lease_id(),
                      wire::RangeOf(*request),
                      {},
                      request->tensor()};
        if (request->has_layout()) {
          ASSIGN_OR_RETURN(spec.layout, FromProto(request->layout()));
        }
        return verbs::CreateView(std::move(spec), std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::SwapBuffers(CallContext* context,
                              const v1::SwapBuffersRequest* request,
                              v1::SwapBuffersResponse* response) {
  return Serve<BufferPair>(
      context, request, response,
      [&](auto done) {
        return verbs::Swap(FromProto(request->first()),
                           FromProto(request->second()), std::move(done));
      },
      [response](const BufferPair& pair) {
        ToProto(pair.first, response->mutable_first());
        ToProto(pair.second, response->mutable_second());
      });
}

Reactor* Service::MigrateBuffer(CallContext* context,
                                const v1::MigrateBufferRequest* request,
                                v1::MigrateBufferResponse* response) {
  return Serve<CopyResult>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        MigrateSpec spec{FromProto(request->buffer()), request->kernel()};
        ASSIGN_OR_RETURN(spec.location, FromProto(request->location()));
        ASSIGN_OR_RETURN(spec.route, FromProto(request->route()));
        return verbs::Migrate(std::move(spec), std::move(done));
      },
      IntoResult(response));
}

Reactor* Service::SyncBuffer(CallContext* context,
                             const v1::SyncBufferRequest* request,
                             v1::SyncBufferResponse* response) {
  return Serve<CopyResult>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        ASSIGN_OR_RETURN(const std::optional<Location> side,
                         FromProto(request->side()));
        return verbs::Sync(FromProto(request->buffer()),
                           side.value_or(Location::kDevice), request->force(),
                           std::move(done));
      },
      IntoResult(response));
}

Reactor* Service::EvictBuffer(CallContext* context,
                              const v1::EvictBufferRequest* request,
                              v1::EvictBufferResponse* response) {
  return Serve<CopyResult>(
      context, request, response,
      [&](auto done) {
        return verbs::Evict(FromProto(request->buffer()), request->discard(),
                            std::move(done));
      },
      IntoResult(response));
}

Reactor* Service::SetTensors(CallContext* context,
                             const v1::SetTensorsRequest* request,
                             v1::SetTensorsResponse* response) {
  return Serve<BufferInfo>(
      context, request, response,
      [&](auto done) -> absl::StatusOr<VerbPtr> {
        TensorSet set;
        RETURN_IF_ERROR(wire::AppendFromProto(request->set(), set));
        return verbs::SetTensors(FromProto(request->buffer()), std::move(set),
                                 std::move(done));
      },
      IntoBuffer(response));
}

Reactor* Service::ListTensors(CallContext* context,
                              const v1::ListTensorsRequest* request,
                              v1::ListTensorsResponse* response) {
  auto* call = new UnaryCall(engine_, *context, *response);
  call->Run(verbs::GetTensors(
      FromProto(request->buffer()),
      [call, request, response](const absl::StatusOr<Meaning>& meaning) {
        call->Reply(meaning.ok()
                        ? ListPage(*meaning, request->page_token(), *response)
                        : meaning.status());
      }));
  return call;
}

Reactor* Service::Multiply(CallContext* context,
                           const v1::MultiplyRequest* request,
                           v1::MultiplyResponse* response) {
  return Serve<double>(
      context, request, response,
      [&](auto done) {
        return verbs::Multiply(
            {FromProto(request->a()), FromProto(request->b()),
             FromProto(request->c()),
             request->has_alpha() ? request->alpha() : 1, request->beta(),
             request->transpose_a(), request->transpose_b()},
            std::move(done));
      },
      [response](double seconds) { response->set_seconds(seconds); });
}

}  // namespace peercopy
