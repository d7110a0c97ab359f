// The commands about where a buffer's bytes are kept.

#include "client/cli/arguments.h"
#include "client/cli/command.h"
#include "lib/base/status.h"

namespace peercopy::cli {
namespace {

absl::Status Report(Session& session,
                    const absl::StatusOr<CopyResult>& result) {
  RETURN_IF_ERROR(result.status());
  session.output.Print(ToJson(*result), Summary("", *result));
  return absl::OkStatus();
}

struct Sync {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    app.add_flag("--host", host, "The host side instead");
    app.add_flag("-f,--force", force, "Copy even if the sides are in sync");
  }
  absl::Status Run(Session& session) const {
    return Report(
        session, session.client.Sync(ParseRef(name),
                                     host ? Location::kHost : Location::kDevice,
                                     force, session.call));
  }

  std::string name;
  bool host = false;
  bool force = false;
};

struct Evict {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    app.add_flag("--discard", discard, "Lose what only the device side has");
  }
  absl::Status Run(Session& session) const {
    return Report(session,
                  session.client.Evict(ParseRef(name), discard, session.call));
  }

  std::string name;
  bool discard = false;
};

struct Restore {
  void Declare(CLI::App& app) { app.add_option("NAME", name)->required(); }
  absl::Status Run(Session& session) const {
    return Report(session,
                  session.client.Restore(ParseRef(name), session.call));
  }

  std::string name;
};

struct Migrate {
  void Declare(CLI::App& app) {
    app.add_option("NAME", place.name)->required();
    AddPlace(app, place);
    AddRoute(app, route);
  }
  absl::Status Run(Session& session) const {
    return Report(session,
                  session.client.Migrate({ParseRef(place.name), place.kernel,
                                          place.location, route},
                                         session.call));
  }

  NewBuffer place;
  RouteDemand route = RouteDemand::kAuto;
};

struct Swap {
  void Declare(CLI::App& app) {
    app.add_option("FIRST", first)->required();
    app.add_option("SECOND", second)->required();
  }
  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(
        const BufferPair pair,
        session.client.Swap(ParseRef(first), ParseRef(second), session.call));
    session.output.Print(
        {{"buffers", {ToJson(pair.first), ToJson(pair.second)}}}, "");
    return absl::OkStatus();
  }

  std::string first;
  std::string second;
};

}  // namespace

void AddPlaceCommands(CLI::App& app, Commands& commands) {
  commands.Add<Sync>(app, "sync",
                     "Bring a mirrored buffer's device side up to date");
  commands.Add<Evict>(
      app, "evict", "Save a buffer to host memory and free its device memory");
  commands.Add<Restore>(app, "restore",
                        "Bring an evicted buffer back to its device");
  commands.Add<Migrate>(
      app, "migrate",
      "Move a buffer to another kernel, keeping its id and name");
  commands.Add<Swap>(app, "swap",
                     "Exchange two buffers' contents, with no copy");
}

}  // namespace peercopy::cli
