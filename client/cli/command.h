#ifndef PEERCOPY_CLIENT_CLI_COMMAND_H_
#define PEERCOPY_CLIENT_CLI_COMMAND_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/output.h"
#include "peercopy/client.h"

namespace peercopy::cli {

// What a command runs with.
struct Session {
  Client client;
  // With the timeout, Ctrl-C and the progress bar.
  CallOptions call;
  Output& output;
};

// The subcommands, and which one was chosen.
class Commands {
 public:
  using Action = std::function<absl::Status(Session&)>;

  // Adds a subcommand. `Arguments` has Declare(CLI::App&) and Run(Session&).
  template <typename Arguments>
  void Add(CLI::App& parent, const std::string& name, const std::string& help) {
    auto arguments = std::make_shared<Arguments>();
    CLI::App* command = parent.add_subcommand(name, help);
    arguments->Declare(*command);
    command->callback([this, arguments] {
      chosen_ = [arguments](Session& session) {
        return arguments->Run(session);
      };
    });
  }

  const Action& chosen() const { return chosen_; }

 private:
  Action chosen_;
};

void AddInfoCommands(CLI::App& app, Commands& commands);
void AddKernelCommands(CLI::App& app, Commands& commands);
void AddBufferCommands(CLI::App& app, Commands& commands);
void AddLayoutCommands(CLI::App& app, Commands& commands);
void AddPlaceCommands(CLI::App& app, Commands& commands);
void AddTransferCommands(CLI::App& app, Commands& commands);
void AddBatchCommands(CLI::App& app, Commands& commands);
void AddCounterCommands(CLI::App& app, Commands& commands);
void AddBenchCommand(CLI::App& app, Commands& commands);

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_COMMAND_H_
