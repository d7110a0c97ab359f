#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <optional>

#include "absl/strings/str_cat.h"
#include "client/cli/arguments.h"
#include "client/cli/command.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/unique_fd.h"

namespace peercopy::cli {
namespace {

Json Describe(const Moved& moved, double seconds) {
  return {{"bytes", moved.bytes},
          {"seconds", seconds},
          {"transport", TransportName(moved.transport)},
          {"reason", moved.reason}};
}

std::string HowMoved(const Moved& moved, double seconds) {
  return absl::StrCat(Speed(moved.bytes, seconds), ", by ",
                      moved.transport == Transport::kGrpc
                          ? absl::StrFormat("gRPC (%s)", moved.reason)
                          : "shared memory");
}

struct Put {
  void Declare(CLI::App& app) {
    app.add_option("FILE", file, "A file, a pipe, or - for standard input")
        ->required();
    app.add_option("NAME", buffer.name)->required();
    AddPlace(
        app, buffer,
        {app.add_flag("--in-place", in_place, "Write into the existing buffer"),
         AddSize(app, "--offset", offset, "The same, starting here")});
  }

  absl::Status Run(Session& session) const {
    const UniqueFd input(file == "-"
                             ? dup(STDIN_FILENO)
                             : open(file.c_str(), O_RDONLY | O_CLOEXEC));
    if (!input.valid()) {
      return absl::ErrnoToStatus(errno, "cannot read " + Quote(file));
    }
    const Client& client = session.client;
    const Instant start = Clock().Now();
    Stored stored;
    if (in_place || offset) {
      ASSIGN_OR_RETURN(stored.buffer,
                       client.GetBuffer(ParseRef(buffer.name), session.call));
      ASSIGN_OR_RETURN(stored.moved, client.WriteFromDescriptor(
                                         stored.buffer, offset.value_or(0),
                                         input.get(), session.call));
    } else {
      ASSIGN_OR_RETURN(stored,
                       client.PutDescriptor(buffer, input.get(), session.call));
    }
    const double seconds = Seconds(Clock().Now() - start);
    Json json = Describe(stored.moved, seconds);
    json["buffer"] = ToJson(stored.buffer);
    session.output.Print(
        json, absl::StrCat(buffer.name, " on ", Where(stored.buffer), ": ",
                           HowMoved(stored.moved, seconds)));
    return absl::OkStatus();
  }

  std::string file;
  NewBuffer buffer;
  bool in_place = false;
  std::optional<uint64_t> offset;
};

struct Get {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    app.add_option("FILE", file, "A file, a pipe, or - for standard output")
        ->required();
    AddRange(app, range);
  }

  absl::Status Run(Session& session) const {
    const bool to_stdout = file == "-" || SameFile(file, STDOUT_FILENO);
    const Client& client = session.client;
    const Instant start = Clock().Now();
    ASSIGN_OR_RETURN(
        const Moved moved,
        to_stdout
            ? client.ReadToDescriptor(ParseRef(name), range, STDOUT_FILENO,
                                      session.call)
            : client.ReadToFile(ParseRef(name), range, file, session.call));
    const double seconds = Seconds(Clock().Now() - start);
    if (to_stdout) session.output.PrintToStderr();
    session.output.Print(
        Describe(moved, seconds),
        to_stdout ? "" : absl::StrCat(name, ": ", HowMoved(moved, seconds)));
    return absl::OkStatus();
  }

  static bool SameFile(const std::string& path, int fd) {
    struct stat named;
    struct stat opened;
    return stat(path.c_str(), &named) == 0 && fstat(fd, &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
  }

  std::string name;
  std::string file;
  Range range;
};

struct Copy {
  void Declare(CLI::App& app) {
    app.add_option("SRC", source)->required();
    app.add_option("DST", destination.name)->required();
    AddRoute(app, route);
    AddRaise(app, counter);
    AddPlace(
        app, destination,
        {app.add_flag("--in-place", in_place,
                      "Write into the existing DST, as the next three do"),
         AddSize(app, "--src-offset", source_offset, "Where in SRC to start"),
         AddSize(app, "--dst-offset", destination_offset,
                 "Where in DST to start"),
         AddSize(app, "--size", size,
                 "How many bytes. By default, to the end of SRC")});
  }

  absl::Status Run(Session& session) const {
    CopySpec spec{.source = ParseRef(source),
                  .source_offset = source_offset.value_or(0),
                  .size = size,
                  .destination_offset = destination_offset.value_or(0),
                  .route = route,
                  .raise_counter = counter};
    if (in_place || source_offset || destination_offset || size) {
      spec.destination = ParseRef(destination.name);
    } else {
      spec.new_buffer = destination;
    }
    ASSIGN_OR_RETURN(const CopyResult result,
                     session.client.Copy(spec, session.call));
    session.output.Print(ToJson(result), Summary(destination.name, result));
    return absl::OkStatus();
  }

  std::string source;
  NewBuffer destination;
  RouteDemand route = RouteDemand::kAuto;
  std::string counter;
  bool in_place = false;
  std::optional<uint64_t> source_offset;
  std::optional<uint64_t> destination_offset;
  std::optional<uint64_t> size;
};

}  // namespace

void AddTransferCommands(CLI::App& app, Commands& commands) {
  commands.Add<Put>(app, "put",
                    "Load a file into a buffer, creating or replacing it");
  commands.Add<Get>(app, "get", "Save a buffer to a file");
  commands.Add<Copy>(app, "cp",
                     "Make DST equal to SRC, or copy a range into DST");
}

}  // namespace peercopy::cli
