#ifndef PEERCOPY_SERVER_WORKER_CONFIG_FILE_H_
#define PEERCOPY_SERVER_WORKER_CONFIG_FILE_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/base/flags.h"

namespace peercopy {

// Gives the options for one [tenants.NAME] table. `origin` is its file and
// line.
using TenantOptions =
    absl::FunctionRef<CLI::App&(std::string name, std::string origin)>;

// Sets each option of `app` that the TOML `text` has and the flags did not. An
// error names its line, and paths count from the file's folder.
absl::Status ApplyConfig(const std::string& path, const std::string& text,
                         CLI::App& app, TenantOptions tenant_options);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_CONFIG_FILE_H_
