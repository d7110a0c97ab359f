#ifndef PEERCOPY_CLIENT_CLI_DOCTOR_H_
#define PEERCOPY_CLIENT_CLI_DOCTOR_H_

#include "absl/status/status.h"
#include "client/cli/output.h"
#include "peercopy/options.h"

namespace peercopy::cli {

// Prints what works and what to fix, and gives an error if anything is at
// fault. Unlike the other commands, it has work to do without a daemon.
absl::Status RunDoctor(const ClientOptions& options, const CallOptions& call,
                       Output& output);

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_DOCTOR_H_
