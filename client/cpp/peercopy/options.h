#ifndef PEERCOPY_CLIENT_CPP_PEERCOPY_OPTIONS_H_
#define PEERCOPY_CLIENT_CPP_PEERCOPY_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/container/inlined_vector.h"
#include "peercopy/types.h"

namespace peercopy {

struct ClientOptions {
  // "unix:PATH" or "HOST:PORT". Empty means $PEERCOPY_ENDPOINT, or else the
  // daemon's default.
  std::string endpoint;
  // How many threads move bulk data at once. 0 chooses by the number of cores.
  int threads = 0;
  // Whether to use shared memory where the daemon offers it. Without it,
  // everything goes through gRPC and nothing can be mapped or lent.
  bool shared_memory = true;
  // For the operator: the tenant to act as. Empty means $PEERCOPY_TENANT.
  std::string tenant;
  // For the network, where only a loopback address goes without. Empty ones
  // mean $PEERCOPY_TLS_CERT, $PEERCOPY_TLS_KEY and $PEERCOPY_TLS_CA.
  TlsFiles tls;
};

struct CudaStream {
  // A CUstream or cudaStream_t. Null is the default stream.
  void* handle = nullptr;
  // Whose default stream is meant. Negative means the current context's, and
  // that of each GPU with memory mapped or lent.
  int device = -1;
};
using CudaStreams = absl::InlinedVector<CudaStream, 1>;

struct CallOptions {
  static CallOptions Timeout(std::chrono::nanoseconds timeout) {
    return {.deadline = std::chrono::system_clock::now() + timeout};
  }
  static CallOptions After(void* stream) {
    return {.after = CudaStreams{{stream}}};
  }

  std::optional<std::chrono::system_clock::time_point> deadline;
  // Cancels the call, from any thread.
  std::stop_token stop;
  // Asked on the calling thread, about 20 times a second while it waits. True
  // cancels the call.
  std::function<bool()> interrupted;

  // A call that reads, writes, publishes or raises a counter is held back until
  // these streams have finished the work queued so far. Absent means the
  // default stream of the current context and of each GPU with memory mapped or
  // lent.
  std::optional<CudaStreams> after;
  // Kept until the daemon has finished with a copy, however the call ends. Such
  // a copy goes by the ring, which has neither progress nor request ids.
  std::shared_ptr<void> keep_alive;

  // For copies and bulk data; called one at a time, from any thread. `total` is
  // 0 while it is unknown.
  std::function<void(uint64_t done, uint64_t total)> progress;
  // Makes a retry of a call that changes something safe. Bulk data ignores it.
  std::string request_id;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_PEERCOPY_OPTIONS_H_
