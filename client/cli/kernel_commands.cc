#include "absl/strings/str_cat.h"
#include "client/cli/command.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::cli {
namespace {

struct List {
  void Declare(CLI::App& /*app*/) {}

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const std::vector<KernelInfo> kernels,
                     session.client.ListKernels(session.call));
    Json list = Json::array();
    std::vector<Row> rows = {{"NAME", "CONTEXT", "BUFFERS", "SIZE", "DEVICE"}};
    for (const KernelInfo& kernel : kernels) {
      list.push_back(ToJson(kernel));
      rows.push_back({kernel.name, kernel.dedicated ? "dedicated" : "shared",
                      absl::StrCat(kernel.buffer_count),
                      FormatSize(kernel.buffer_bytes), kernel.device_uuid});
    }
    session.output.Print({{"kernels", list}}, Table(rows));
    return absl::OkStatus();
  }
};

struct Create {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    app.add_option(
        "--device", device,
        "A number or kernel that `topo` shows, a GPU's UUID or cuda:N");
    app.add_flag("--dedicated", dedicated,
                 "Give it a CUDA context of its own (about 500 MiB)");
  }

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(
        const KernelInfo kernel,
        session.client.CreateKernel(name, device, dedicated, session.call));
    session.output.Print(
        ToJson(kernel),
        absl::StrCat("kernel ", kernel.name, " on ", kernel.device_uuid));
    return absl::OkStatus();
  }

  std::string name;
  std::string device;
  bool dedicated = false;
};

struct Remove {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    app.add_flag("-f,--force", force, "Free its buffers too");
  }

  absl::Status Run(Session& session) const {
    RETURN_IF_ERROR(session.client.DestroyKernel(name, force, session.call));
    session.output.Print({{"removed", Json::array({name})}}, "");
    return absl::OkStatus();
  }

  std::string name;
  bool force = false;
};

}  // namespace

void AddKernelCommands(CLI::App& app, Commands& commands) {
  CLI::App& kernel =
      *app.add_subcommand("kernel", "Manage kernels: named CUDA contexts");
  kernel.require_subcommand(1);
  commands.Add<List>(kernel, "ls", "List the kernels");
  commands.Add<Create>(kernel, "create", "Create a kernel");
  commands.Add<Remove>(kernel, "rm", "Destroy a kernel");
}

}  // namespace peercopy::cli
