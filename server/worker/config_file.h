#ifndef PEERCOPY_SERVER_WORKER_CONFIG_FILE_H_
#define PEERCOPY_SERVER_WORKER_CONFIG_FILE_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/base/flags.h"
#include "server/worker/origins.h"

namespace peercopy {

// What a table may set, and where to note the lines that did.
struct TableOptions {
  CLI::App& app;
  Origins& origins;
};

// Gives the options for one [tenants.NAME] table. `origin` is its file and
// line.
using TenantOptions =
    absl::FunctionRef<TableOptions(std::string name, std::string origin)>;

// Sets each option that the TOML `text` has and the flags did not. An
// error names its line, and paths count from the file's folder.
absl::Status ApplyConfig(const std::string& path, const std::string& text,
                         TableOptions top, TenantOptions tenant_options);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_CONFIG_FILE_H_
