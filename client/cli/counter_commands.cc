#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/command.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::cli {
namespace {

struct Wait {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name,
                   "A buffer's name, or with --counter a counter's")
        ->required();
    app.add_option("VALUE", value,
                   "The generation or value to reach. By default, the next");
    app.add_flag("--counter", counter, "Wait for a counter");
  }

  absl::Status Run(Session& session) const {
    std::optional<uint64_t> at_least;
    // CLI11 would read "010" as octal.
    if (value && !absl::SimpleAtoi(*value, &at_least.emplace())) {
      return Error(Reason::kInvalidRequest,
                   "%s is not a whole number from 0 up", Quote(*value));
    }
    const Client& client = session.client;
    ASSIGN_OR_RETURN(
        const uint64_t reached,
        counter ? client.WaitForCounter(name, at_least, session.call)
                : client.WaitForGeneration(name, at_least, session.call));
    session.output.Print(
        {{"name", name}, {counter ? "value" : "generation", reached}},
        absl::StrCat(reached));
    return absl::OkStatus();
  }

  std::string name;
  std::optional<std::string> value;
  bool counter = false;
};

struct List {
  void Declare(CLI::App& /*app*/) {}

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const std::vector<CounterInfo> counters,
                     session.client.ListCounters(session.call));
    Json list = Json::array();
    std::vector<Row> rows = {{"NAME", "VALUE"}};
    for (const CounterInfo& counter : counters) {
      list.push_back({{"name", counter.name}, {"value", counter.value}});
      rows.push_back({counter.name, absl::StrCat(counter.value)});
    }
    session.output.Print({{"counters", list}}, Table(rows));
    return absl::OkStatus();
  }
};

struct Raise {
  void Declare(CLI::App& app) { app.add_option("NAME", name)->required(); }

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const uint64_t value,
                     session.client.RaiseCounter(name, session.call));
    session.output.Print({{"name", name}, {"value", value}},
                         absl::StrCat(value));
    return absl::OkStatus();
  }

  std::string name;
};

struct Remove {
  void Declare(CLI::App& app) { app.add_option("NAME", name)->required(); }

  absl::Status Run(Session& session) const {
    RETURN_IF_ERROR(session.client.RemoveCounter(name, session.call));
    session.output.Print({{"removed", Json::array({name})}}, "");
    return absl::OkStatus();
  }

  std::string name;
};

}  // namespace

void AddCounterCommands(CLI::App& app, Commands& commands) {
  commands.Add<Wait>(app, "wait",
                     "Wait for a name to be published, or for a counter");
  CLI::App& counter = *app.add_subcommand(
      "counter", "Manage counters, which tell others that data is ready");
  counter.require_subcommand(1);
  commands.Add<List>(counter, "ls", "List the counters");
  commands.Add<Raise>(counter, "raise", "Raise a counter by one");
  commands.Add<Remove>(counter, "rm", "Put a counter back to 0");
}

}  // namespace peercopy::cli
