#ifndef PEERCOPY_SERVER_REMOTE_PACKING_H_
#define PEERCOPY_SERVER_REMOTE_PACKING_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/status/status.h"
#include "peercopy/batch.h"
#include "peercopy/types.h"

namespace peercopy {

// A batch's segments, one after the other. The batch must outlast it.
class Packing {
 public:
  explicit Packing(const BatchSpec& batch);

  uint64_t size() const { return size_; }
  // Refuses a segment of the first part that is larger than its `end`, so that
  // such a slip is not taken for a lack of room to pack it.
  absl::Status CheckFirstPart(const BufferInfo& end) const;
  // The two halves of the batch: into `packed`, and out of it.
  BatchSpec Half(const BufferRef& packed, bool gathers) const;

 private:
  const BatchSpec& batch_;
  std::vector<Places> places_;
  std::deque<std::vector<uint64_t>> starts_;
  uint64_t size_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REMOTE_PACKING_H_
