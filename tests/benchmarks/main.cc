// Prints one baseline's median seconds, for compare.py.

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <functional>
#include <map>

#include "absl/log/check.h"
#include "client/bench/gpu_load.h"
#include "client/bench/measure.h"
#include "lib/base/units.h"
#include "tests/benchmarks/baselines.h"

namespace peercopy::bench {
namespace {

double Memcpy(uint64_t size) {
  const RandomBytes from(size);
  const RandomBytes to(size);
  const double seconds = *MedianSeconds([&] {
    std::memcpy(to.span().data(), from.span().data(), size);
    return absl::OkStatus();
  });
  CHECK_EQ(to.Hash(), from.Hash());
  return seconds;
}

// Says when it has started, and goes on until killed.
double Compute() {
  const std::unique_ptr<GpuLoad> load = GpuLoad::Start(0).value();
  std::puts("computing");
  std::fflush(stdout);
  return pause();
}

double Run(const std::string& name, uint64_t size,
           const std::string& endpoint) {
  if (name == "serve-empty") ServeEmptyCalls(endpoint);
  std::map<std::string, std::function<double()>> baselines = {
      {"compute", Compute},
      {"memcpy", [&] { return Memcpy(size); }},
      {"direct", [&] { return DirectCopy(size); }},
      {"sequential", [&] { return DownloadThenUpload(size); }},
      {"pipelined", [&] { return PipelinedCopy(size); }},
      {"second-stream", [&] { return UploadBehindBulk(size); }},
      {"empty-call", [&] { return EmptyCall(endpoint); }},
      {"stock-copy", [&] { return StockCopyCall(endpoint, size); }}};
  for (const std::string way : {"d2d", "h2d", "d2h"}) {
    const Location from =
        way.front() == 'h' ? Location::kHost : Location::kDevice;
    const Location to = way.back() == 'h' ? Location::kHost : Location::kDevice;
    baselines["batch-" + way] = [=] { return DriverBatch(size, from, to); };
    baselines["gather-" + way] = [=] { return BareGather(size, from, to); };
  }
  return baselines.at(name)();
}

}  // namespace
}  // namespace peercopy::bench

int main(int argc, char** argv) {
  QCHECK_EQ(argc, 4) << "usage: baselines NAME SIZE ENDPOINT";
  std::printf("%.9g\n",
              peercopy::bench::Run(
                  argv[1], peercopy::ParseSize(argv[2]).value(), argv[3]));
}
