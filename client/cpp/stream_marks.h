#ifndef PEERCOPY_CLIENT_CPP_STREAM_MARKS_H_
#define PEERCOPY_CLIENT_CPP_STREAM_MARKS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/cuda/driver.h"
#include "peercopy/options.h"

namespace peercopy {

// The points in the caller's CUDA streams that a call must wait for. The client
// does the waiting: a daemon stream that waited on a client could hang for
// ever.
class StreamMarks {
 public:
  // Marks the streams that `options` names, leaving out the idle ones.
  static absl::StatusOr<StreamMarks> Take(const CallOptions& options);
  // The same, and waits for them.
  static absl::Status Await(const CallOptions& options);

  bool empty() const { return events_.empty(); }
  // Drops the marks that have been passed. An error is the stream's own.
  absl::Status Poll();

 private:
  struct Destroy {
    void operator()(CUevent event) const;
  };

  absl::Status Mark(const cuda::Driver& driver, CUcontext context,
                    CUstream stream);

  std::vector<std::unique_ptr<CUevent_st, Destroy>> events_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_STREAM_MARKS_H_
