#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <optional>
#include <stop_token>
#include <thread>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "client/cli/command.h"
#include "client/cli/doctor.h"
#include "client/cli/top.h"
#include "lib/base/flags.h"
#include "lib/base/status.h"
#include "lib/wire/transport.h"

namespace peercopy::cli {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitNotFound = 3;
constexpr int kExitUnreachable = 4;
constexpr int kExitTimedOut = 5;
constexpr int kExitOutcomeUnknown = 6;
// Plus the signal's number, as shells report it.
constexpr int kExitSignalled = 128;

// Turns Ctrl-C into a stop request. It must be made before any other thread.
class Interrupts {
 public:
  Interrupts() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    std::thread([signals, state = state_] {
      int signal = 0;
      sigwait(&signals, &signal);
      state->signal = signal;
      state->stop.request_stop();
      // A blocked pipe cannot be cancelled. The daemon cleans up after us.
      constexpr timespec kPatience{.tv_sec = 3};
      sigtimedwait(&signals, nullptr, &kPatience);
      _exit(kExitSignalled + signal);
    }).detach();
  }

  std::stop_token token() const { return state_->stop.get_token(); }
  int signal() const { return state_->signal; }

 private:
  struct State {
    std::stop_source stop;
    std::atomic<int> signal = 0;
  };
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

int ExitCode(const absl::Status& status) {
  if (absl::IsInvalidArgument(status) || absl::IsOutOfRange(status)) {
    return kExitUsage;
  }
  if (absl::IsNotFound(status)) return kExitNotFound;
  if (absl::IsDeadlineExceeded(status)) return kExitTimedOut;
  if (ReasonOf(status) == Reason::kOutcomeUnknown) return kExitOutcomeUnknown;
  return absl::IsUnavailable(status) && ReasonOf(status) != Reason::kNone
             ? kExitUnreachable
             : kExitFailed;
}

int Main(int argc, char** argv) {
  ClientOptions client_options;
  bool json = false;
  std::optional<Duration> timeout;
  CLI::App app(
      "Keeps buffers on GPUs and copies between them, through peercopyd.",
      "peercopy");
  app.set_version_flag("--version", std::string(kVersion));
  app.add_option("--endpoint", client_options.endpoint,
                 "The daemon. By default $PEERCOPY_ENDPOINT, or where it "
                 "listens by default")
      ->type_name("unix:PATH|HOST:PORT");
  AddTlsFiles(app, client_options.tls);
  app.add_option("--tenant", client_options.tenant,
                 "For the operator: act as this tenant")
      ->type_name("NAME");
  app.add_flag("--json", json, "Print results as JSON");
  app.add_flag("!--no-shared-memory", client_options.shared_memory,
               "Move data through gRPC alone");
  AddSeconds(app, "--timeout", timeout, "Give up after this long");
  app.fallthrough()->require_subcommand(1);

  Commands commands;
  AddInfoCommands(app, commands);
  AddTopCommand(app, commands);
  const CLI::App* doctor = app.add_subcommand(
      "doctor",
      "Check the driver, links, pinning and limits, and say what to fix");
  AddKernelCommands(app, commands);
  AddBufferCommands(app, commands);
  AddLayoutCommands(app, commands);
  AddPlaceCommands(app, commands);
  AddTransferCommands(app, commands);
  AddBatchCommands(app, commands);
  AddCounterCommands(app, commands);
  AddBenchCommand(app, commands);
  app.footer(
      "Exit codes: 1 failed, 2 usage, 3 not found, 4 daemon unreachable or not "
      "serving, 5 timed out, 6 outcome unknown, 130 interrupted.");
  if (const std::optional<int> exit_code = ParseFlags(app, argc, argv)) {
    return *exit_code;
  }

  const Interrupts interrupts;
  Output output(json);
  const auto run = [&]() -> absl::Status {
    CallOptions call = timeout ? CallOptions::Timeout(*timeout) : CallOptions();
    call.stop = interrupts.token();
    if (doctor->parsed()) return RunDoctor(client_options, call, output);
    ASSIGN_OR_RETURN(Client client, Client::Connect(client_options));
    Session session{std::move(client), std::move(call), output};
    session.call.progress = [&output](uint64_t done, uint64_t total) {
      output.ShowProgress(done, total);
    };
    RETURN_IF_ERROR(commands.chosen()(session));
    return std::cout.flush() ? absl::OkStatus()
                             : absl::DataLossError("cannot write the output");
  };
  const absl::Status status = run();
  if (status.ok()) return 0;
  output.PrintError(status);
  return interrupts.signal() != 0 ? kExitSignalled + interrupts.signal()
                                  : ExitCode(status);
}

}  // namespace
}  // namespace peercopy::cli

int main(int argc, char** argv) {
  absl::InitializeLog();
  peercopy::wire::TuneMallocForMessages();
  return peercopy::cli::Main(argc, argv);
}
