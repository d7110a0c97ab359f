#include "absl/strings/str_join.h"
#include "client/bench/bench.h"
#include "client/cli/command.h"
#include "lib/base/status.h"

namespace peercopy::cli {
namespace {

struct Bench {
  void Declare(CLI::App& app) {
    app.add_option("CASE", names, "By default: " + absl::StrJoin(names, " "))
        ->check([](const std::string& name) {
          return std::string(bench::Case::Parse(name).status().message());
        });
    app.add_option("--from", from,
                   "The source kernel. By default, the first device's");
    app.add_option("--to", to,
                   "The destination kernel. By default, the last device's");
    app.add_option("--clients", clients,
                   "For the case of that name. By default, 8")
        ->check(CLI::Range(1, 1024).description(""));
    app.footer("Cases:\n" + bench::Help());
  }

  absl::Status Run(Session& session) const {
    Json results = Json::array();
    std::vector<Row> rows = {{"CASE", "MEDIAN"}};
    absl::Status failure;
    for (const std::string& name : names) {
      const absl::StatusOr<bench::Result> result =
          bench::Case::Parse(name)->Run(
              {session.client, from, to, session.call.stop, clients});
      if (!result.ok()) {
        if (!failure.ok()) session.output.PrintError(failure);
        failure = Annotate(result.status(), name);
        if (absl::IsCancelled(failure)) break;
        continue;
      }
      results.push_back({{"case", name},
                         {"value", result->value},
                         {"unit", result->unit},
                         {"detail", result->detail}});
      rows.push_back({name,
                      absl::StrFormat("%.1f %s", result->value, result->unit),
                      result->detail});
    }
    session.output.Print({{"results", results}}, Table(rows));
    return failure;
  }

  std::vector<std::string> names = bench::DefaultCases();
  std::string from;
  std::string to;
  int clients = 8;
};

}  // namespace

void AddBenchCommand(CLI::App& app, Commands& commands) {
  commands.Add<Bench>(app, "bench", "Measure copies, and check their bytes");
}

}  // namespace peercopy::cli
