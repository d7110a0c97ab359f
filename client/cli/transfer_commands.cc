#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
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

absl::Status RefuseMirrored(const NewBuffer& existing) {
  if (!existing.mirrored) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "--mirrored is for a new buffer; `sync --host` makes a mirror "
               "of an existing one");
}

void PrintStored(Output& output, const std::string& name, const Stored& stored,
                 Instant start) {
  const double seconds = Seconds(Clock().Now() - start);
  Json json = Describe(stored.moved, seconds);
  json["buffer"] = ToJson(stored.buffer);
  output.Print(json, absl::StrCat(name, " on ", Where(stored.buffer), ": ",
                                  HowMoved(stored.moved, seconds)));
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
    AddMirrored(app, buffer);
    AddSide(app, side);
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
    if (in_place || offset || side) {
      RETURN_IF_ERROR(RefuseMirrored(buffer));
      ASSIGN_OR_RETURN(stored.buffer,
                       client.GetBuffer(ParseRef(buffer.name), session.call));
      ASSIGN_OR_RETURN(
          stored.moved,
          client.WriteFromDescriptor(
              side ? BufferRef(stored.buffer).On(*side) : stored.buffer,
              offset.value_or(0), input.get(), session.call));
    } else {
      ASSIGN_OR_RETURN(stored,
                       client.PutDescriptor(buffer, input.get(), session.call));
    }
    PrintStored(session.output, buffer.name, stored, start);
    return absl::OkStatus();
  }

  std::string file;
  NewBuffer buffer;
  bool in_place = false;
  std::optional<uint64_t> offset;
  std::optional<Location> side;
};

struct Load {
  void Declare(CLI::App& app) {
    app.add_option("FILE", file,
                   "A .safetensors, .npy or text file, or a sharded model's "
                   "folder or index")
        ->required();
    app.add_option("NAME", buffer.name)->required();
    AddPlace(app, buffer);
    AddMirrored(app, buffer);
    app.add_option("--type", type, "For a text file: the type of its numbers")
        ->type_name("TYPE");
  }
  absl::Status Run(Session& session) const {
    std::optional<ElementType> text_type;
    if (type) {
      ASSIGN_OR_RETURN(text_type, ParseElementType(*type));
    }
    const Instant start = Clock().Now();
    ASSIGN_OR_RETURN(const Stored stored,
                     session.client.Load(file == "-" ? "/dev/stdin" : file,
                                         buffer, text_type, session.call));
    PrintStored(session.output, buffer.name, stored, start);
    return absl::OkStatus();
  }

  std::string file;
  NewBuffer buffer;
  std::optional<std::string> type;
};

struct Save {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    app.add_option("FILE", file, "Its extension picks the format")->required();
    app.add_option("--tensor", tensor, "Only this tensor of a set")
        ->type_name("NAME");
  }
  absl::Status Run(Session& session) const {
    const Instant start = Clock().Now();
    ASSIGN_OR_RETURN(
        const Moved moved,
        session.client.Save(ParseRef(name), file, tensor, session.call));
    const double seconds = Seconds(Clock().Now() - start);
    session.output.Print(Describe(moved, seconds),
                         absl::StrCat(name, ": ", HowMoved(moved, seconds)));
    return absl::OkStatus();
  }

  std::string name;
  std::string file;
  std::string tensor;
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
    app.add_option("SRC", source, "A buffer, or PEER:NAME for another daemon's")
        ->required();
    app.add_option("DST", destination.name, "The same")->required();
    app.add_option("--through", through,
                   "A host buffer for a staged copy to go through")
        ->type_name("NAME");
    AddMirrored(app, destination);
    AddRoute(app, route);
    AddRaise(app, counter);
    AddPlace(
        app, destination,
        {app.add_flag(
             "--assign", assign,
             "Write into the existing DST, and give it the size of SRC"),
         app.add_flag("--in-place", in_place,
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
                  .raise_counter = counter,
                  .assign = assign,
                  .through = ParseRef(through)};
    if (in_place || assign || source_offset || destination_offset || size) {
      RETURN_IF_ERROR(RefuseMirrored(destination));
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
  std::string through;
  bool assign = false;
  bool in_place = false;
  std::optional<uint64_t> source_offset;
  std::optional<uint64_t> destination_offset;
  std::optional<uint64_t> size;
};

}  // namespace

void AddTransferCommands(CLI::App& app, Commands& commands) {
  commands.Add<Put>(
      app, "put", "Put a file's bytes into a buffer, creating or replacing it");
  commands.Add<Get>(app, "get", "Write a buffer's bytes to a file");
  commands.Add<Load>(app, "load",
                     "Load a file of arrays, creating or replacing a buffer");
  commands.Add<Save>(app, "save",
                     "Save an array or a set of tensors to a file");
  commands.Add<Copy>(app, "cp",
                     "Make DST equal to SRC, or copy a range into DST");
}

}  // namespace peercopy::cli
