// Prints one baseline's median seconds, for compare.py.

#include <cstdio>
#include <functional>
#include <map>
#include <string>

#include "absl/log/check.h"
#include "lib/base/units.h"
#include "tests/benchmarks/baselines.h"

int main(int argc, char** argv) {
  namespace bench = peercopy::bench;
  QCHECK_EQ(argc, 4) << "usage: baselines NAME SIZE ENDPOINT";
  const std::string name = argv[1];
  const uint64_t size = peercopy::ParseSize(argv[2]).value();
  const std::string endpoint = argv[3];
  if (name == "serve-empty") bench::ServeEmptyCalls(endpoint);
  const std::map<std::string, std::function<double()>> baselines = {
      {"direct", [&] { return bench::DirectCopy(size); }},
      {"sequential", [&] { return bench::DownloadThenUpload(size); }},
      {"pipelined", [&] { return bench::PipelinedCopy(size); }},
      {"empty-call", [&] { return bench::EmptyCall(endpoint); }},
      {"stock-copy", [&] { return bench::StockCopyCall(endpoint, size); }}};
  std::printf("%.9f\n", baselines.at(name)());
}
