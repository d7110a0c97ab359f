#ifndef PEERCOPY_CLIENT_CLI_TOP_H_
#define PEERCOPY_CLIENT_CLI_TOP_H_

#include "CLI/CLI.hpp"
#include "client/cli/command.h"

namespace peercopy::cli {

void AddTopCommand(CLI::App& app, Commands& commands);

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_TOP_H_
