// peercopyd: holds the sockets, the records and the buffers' memory, and runs a
// worker for all else.

#include <sys/auxv.h>
#include <sys/resource.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "server/keeper/protocol.h"
#include "server/keeper/requests.h"
#include "server/keeper/supervisor.h"

namespace peercopy::keeping {
namespace {

// Links are left unresolved where they can be, since an upgrade may point them
// elsewhere.
std::string WorkerProgram() {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path called =
      fs::absolute(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), error)
          .replace_filename(kWorkerProgram);
  return fs::exists(called, error) ? called
                                   : fs::read_symlink("/proc/self/exe", error)
                                         .replace_filename(kWorkerProgram);
}

// Each allocation holds a descriptor.
void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace
}  // namespace peercopy::keeping

int main(int argc, char** argv) {
  const std::string_view request = argc > 1 ? argv[1] : "";
  const std::string_view process = argc == 3 ? argv[2] : "";
  if (request == "--ping") return peercopy::keeping::Ping(process);
  if (request == "--reload") return peercopy::keeping::Reload(process);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  peercopy::keeping::RaiseDescriptorLimit();
  return peercopy::keeping::Supervisor(peercopy::keeping::WorkerProgram(),
                                       {argv + 1, argv + argc})
      .Run();
}
