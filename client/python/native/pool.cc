// The allocator that peercopy.torch plugs into PyTorch, which calls it without
// the GIL and by the two C names at the end.

#include <cstdio>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "client/python/native/session.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"

namespace peercopy::python {
namespace {

struct Segment {
  ScopedBuffer buffer;
  Mapping mapping;
};

// PyTorch allocates from a pool only on the thread that entered it.
thread_local std::optional<Client> pool_client;

Mutex mutex;
absl::NoDestructor<std::map<void*, Segment>> segments ABSL_GUARDED_BY(mutex);

absl::StatusOr<void*> Allocate(size_t size, int device) {
  if (!pool_client) {
    return absl::FailedPreconditionError(
        "this thread is not in peercopy.torch.pool()");
  }
  ASSIGN_OR_RETURN(
      ScopedBuffer buffer,
      pool_client->AllocateScoped(size, absl::StrCat("cuda:", device)));
  ASSIGN_OR_RETURN(Mapping mapping,
                   pool_client->Map(buffer.ref(), MapAccess::kReadWrite));
  void* const data = mapping.data();
  MutexLock lock(mutex);
  segments->emplace(data, Segment{std::move(buffer), std::move(mapping)});
  return data;
}

auto TakeSegment(void* data) {
  MutexLock lock(mutex);
  return segments->extract(data);
}

}  // namespace

void BindPool(nb::module_& module) {
  module.def(
      "set_pool_client",
      [](const Session* session) {
        pool_client = session == nullptr ? std::nullopt
                                         : std::optional(session->client());
      },
      "client"_a.none());
}

extern "C" NB_EXPORT void* PeercopyPoolAllocate(size_t size, int device,
                                                void* /*stream*/) {
  const absl::StatusOr<void*> data = Allocate(size, device);
  // PyTorch takes any failure for a lack of memory, and has no room for a
  // cause.
  if (!data.ok()) {
    absl::FPrintF(stderr, "peercopy.torch.pool: %s\n", data.status().message());
  }
  return data.value_or(nullptr);
}

extern "C" NB_EXPORT void PeercopyPoolFree(void* data, size_t /*size*/,
                                           int /*device*/, void* /*stream*/) {
  TakeSegment(data);
}

}  // namespace peercopy::python
