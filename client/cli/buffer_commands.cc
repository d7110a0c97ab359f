#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/arguments.h"
#include "client/cli/command.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::cli {
namespace {

std::string MemoryOf(const BufferInfo& buffer) {
  return absl::StrCat(buffer.mirror ? MirrorStateName(*buffer.mirror)
                                    : LocationName(buffer.location),
                      buffer.base_id != 0 ? " (view)" : "");
}

struct List {
  void Declare(CLI::App& app) {
    app.add_option("--on", kernel, "Only this kernel's")->type_name("KERNEL");
  }

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(std::vector<BufferInfo> buffers,
                     session.client.ListBuffers(kernel, session.call));
    std::ranges::stable_sort(buffers, {}, &BufferInfo::name);
    Json list = Json::array();
    std::vector<Row> rows = {
        {"NAME", "SIZE", "KERNEL", "MEMORY", "GENERATION", "HOLDS"}};
    for (const BufferInfo& buffer : buffers) {
      list.push_back(ToJson(buffer));
      const bool named = !buffer.name.empty();
      rows.push_back({named ? buffer.name : absl::StrCat("@", buffer.id),
                      FormatSize(buffer.size), buffer.kernel, MemoryOf(buffer),
                      named ? absl::StrCat(buffer.generation) : "leased",
                      Holds(buffer)});
    }
    session.output.Print({{"buffers", list}}, Table(rows));
    return absl::OkStatus();
  }

  std::string kernel;
};

struct Allocate {
  void Declare(CLI::App& app) {
    app.add_option("NAME", buffer.name)->required();
    AddSize(app, "SIZE", size,
            "Such as 4096, 64M or 1.5GiB. A layout implies it");
    AddPlace(app, buffer);
    AddMirrored(app, buffer);
    layout.Declare(app);
  }
  absl::Status Run(Session& session) {
    ASSIGN_OR_RETURN(buffer.layout, layout.Parse());
    if (!size && !buffer.layout) {
      return Error(Reason::kInvalidRequest,
                   "give a SIZE, or --type and --shape");
    }
    return session.output.Print(
        session.client.Allocate(buffer, size.value_or(0), session.call));
  }

  NewBuffer buffer;
  LayoutArguments layout;
  std::optional<uint64_t> size;
};

struct Move {
  void Declare(CLI::App& app) {
    app.add_option("NAME", from)->required();
    app.add_option("NEW_NAME", to)->required();
  }

  absl::Status Run(Session& session) const {
    return session.output.Print(
        session.client.Publish(ParseRef(from), to, {}, session.call));
  }

  std::string from;
  std::string to;
};

struct Remove {
  void Declare(CLI::App& app) {
    app.add_option("NAME", names)->required();
    app.add_flag("-f,--force", force, "Ignore those that do not exist");
  }

  // Like rm, goes on after a failure.
  absl::Status Run(Session& session) const {
    Json removed = Json::array();
    absl::Status last_failure;
    for (const std::string& name : names) {
      const absl::Status status =
          session.client.Free(ParseRef(name), session.call);
      if (status.ok()) removed.push_back(name);
      if (status.ok() || (force && absl::IsNotFound(status))) continue;
      if (!last_failure.ok()) session.output.PrintError(last_failure);
      last_failure = status;
    }
    session.output.Print({{"removed", removed}}, "");
    return last_failure;
  }

  std::vector<std::string> names;
  bool force = false;
};

struct Fill {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    app.add_option("BYTE", byte, "0 to 255, or 0x00 to 0xff")->required();
    AddSide(app, side);
    AddRange(app, range);
  }

  absl::Status Run(Session& session) const {
    uint32_t value = 0;
    const bool parsed = absl::StartsWithIgnoreCase(byte, "0x")
                            ? absl::SimpleHexAtoi(byte, &value)
                            : absl::SimpleAtoi(byte, &value);
    if (!parsed || value > UINT8_MAX) {
      return Error(Reason::kInvalidRequest,
                   "%s is not a byte: write 0 to 255, or 0x00 to 0xff",
                   Quote(byte));
    }
    ASSIGN_OR_RETURN(
        const uint64_t bytes,
        session.client.Fill(ParseRef(name, side), value, range, session.call));
    session.output.Print({{"bytes", bytes}}, "");
    return absl::OkStatus();
  }

  std::string name;
  std::string byte;
  std::optional<Location> side;
  Range range;
};

struct Sum {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    AddRange(app, range);
  }

  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(
        const ChecksumResult sum,
        session.client.Checksum(ParseRef(name), range, session.call));
    const std::string hex = absl::StrFormat("%016x", sum.xxh3);
    session.output.Print(
        {{"algorithm", "xxh3"}, {"checksum", hex}, {"bytes", sum.bytes}}, hex);
    return absl::OkStatus();
  }

  std::string name;
  Range range;
};

}  // namespace

void AddBufferCommands(CLI::App& app, Commands& commands) {
  commands.Add<List>(app, "ls", "List the buffers");
  commands.Add<Allocate>(app, "alloc", "Make a buffer of zeros");
  commands.Add<Move>(app, "mv",
                     "Give a buffer a new name, replacing any that has it");
  commands.Add<Remove>(app, "rm", "Free buffers");
  commands.Add<Fill>(app, "fill", "Set a buffer's bytes to one value");
  commands.Add<Sum>(
      app, "sum",
      "Print a buffer's XXH3 hash, as `xxhsum -H3` does for a file");
}

}  // namespace peercopy::cli
