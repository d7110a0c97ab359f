// What peercopy is measured against. Each gives median seconds, and ends the
// process if a call fails or a byte arrives wrong.

#ifndef PEERCOPY_TESTS_BENCHMARKS_BASELINES_H_
#define PEERCOPY_TESTS_BENCHMARKS_BASELINES_H_

#include <cstdint>
#include <string>

#include "peercopy/types.h"

namespace peercopy::bench {

// With the driver's own calls, in this process, on its first GPU.
double DirectCopy(uint64_t size);
// MyCaffe's way: the whole download, then the whole upload.
double DownloadThenUpload(uint64_t size);
// The best of several chunk sizes, with the streams waiting on each other.
double PipelinedCopy(uint64_t size);

// On a second stream, while the first uploads 5 GiB.
double UploadBehindBulk(uint64_t size);

// Seconds for each of many scattered segments of `size` bytes.
double DriverBatch(uint64_t size, Location from, Location to);
double BareGather(uint64_t size, Location from, Location to);

// Serves empty calls with gRPC's default server until killed.
void ServeEmptyCalls(const std::string& endpoint);
// From a client with default settings.
double EmptyCall(const std::string& endpoint);
double StockCopyCall(const std::string& endpoint, uint64_t size);

}  // namespace peercopy::bench

#endif  // PEERCOPY_TESTS_BENCHMARKS_BASELINES_H_
