// peercopy-worker: all of the daemon that can crash or be upgraded.

#include <sys/prctl.h>
#include <unistd.h>

#include <iostream>
#include <variant>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "lib/base/flags.h"
#include "lib/wire/transport.h"
#include "server/worker/preparation.h"
#include "server/worker/worker.h"

namespace peercopy {
namespace {

int Report(const absl::Status& status) {
  if (!status.ok()) std::cerr << "peercopyd: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

int Main(int argc, char** argv) {
  if (argc < 2 || !KeeperLink::Exists()) {
    return Report(absl::FailedPreconditionError(
        "run peercopyd, which starts this program itself"));
  }
  const std::string_view task = argv[1];
  const bool prepares = task == keeping::kPrepare || task == keeping::kStart;
  // Another upgrade cannot begin before this check has ended.
  if (task == keeping::kPrepare) alarm(30);

  static absl::NoDestructor<KeeperLink> keeper;
  std::optional<std::string> config;
  if (!prepares) {
    const absl::StatusOr<std::string> prepared = PreparedConfig(*keeper);
    if (!prepared.ok()) return Report(prepared.status());
    config = *prepared;
  }
  const std::variant<Settings, int> parsed =
      ParseSettings(argc - 1, argv + 1, config);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const Settings& settings = std::get<Settings>(parsed);
  if (prepares) {
    const absl::Status status = Prepare(settings, *keeper);
    if (!status.ok() || task == keeping::kPrepare) return Report(status);
  }
  static absl::NoDestructor<Worker> worker(settings, *keeper);
  return Report(worker->Run(task));
}

}  // namespace
}  // namespace peercopy

int main(int argc, char** argv) {
  // Run from a descriptor, it would be named after the number.
  prctl(PR_SET_NAME, peercopy::keeping::kWorkerProgram);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  peercopy::wire::TuneMallocForMessages();
  const int exit_code = peercopy::Main(argc, argv);
  std::cout.flush();
  _exit(exit_code);
}
