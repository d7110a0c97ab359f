// The commands that make many copies at once.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/arguments.h"
#include "client/cli/command.h"
#include "client/cli/number_table.h"
#include "lib/base/status.h"

namespace peercopy::cli {
namespace {

struct Batch {
  void Declare(CLI::App& app) {
    app.add_option(
           "BUFFERS", buffers,
           "SRC and DST, for one pair or more. Each gets the same segments")
        ->required();
    CLI::App& patterns = *app.add_option_group("Segments")->require_option(1);
    patterns
        .add_option("--segments", segments,
                    "Rows of source offset, destination offset and size")
        ->type_name("FILE");
    CLI::Option* by_blocks =
        patterns
            .add_option("--blocks", blocks,
                        "Rows of source block and destination block")
            ->type_name("FILE");
    CLI::Option* by_rows = AddSize(patterns, "--rows", pattern.rows,
                                   "A pitched copy of this many rows")
                               ->type_name("N");
    by_blocks->needs(
        AddSize(app, "--block-size", pattern.size, "The bytes in a block")
            ->needs(by_blocks));
    by_rows->needs(AddSize(app, "--width", pattern.size, "The bytes in a row")
                       ->needs(by_rows));
    AddSize(app, "--src-pitch", source_pitch,
            "From one row of SRC to the next. By default, the width")
        ->needs(by_rows);
    AddSize(app, "--dst-pitch", destination_pitch, "The same for DST")
        ->needs(by_rows);
    AddSize(app, "--src-offset", pattern.from.offset,
            "Added to every offset in SRC");
    AddSize(app, "--dst-offset", pattern.to.offset, "The same for DST");
    AddRoute(app, spec.route);
    AddRaise(app, spec.raise_counter);
  }

  absl::Status Run(Session& session) {
    if (buffers.size() % 2 != 0) {
      return Error(Reason::kInvalidRequest, "%s has no destination",
                   Quote(buffers.back()));
    }
    std::vector<std::vector<uint64_t>> columns;
    if (segments) {
      ASSIGN_OR_RETURN(
          columns, ReadNumberTable(*segments, {"source offset",
                                               "destination offset", "size"}));
      pattern.sizes = columns[2];
    } else {
      if (blocks) {
        ASSIGN_OR_RETURN(
            columns,
            ReadNumberTable(*blocks, {"source block", "destination block"}));
      }
      pattern.from.stride = source_pitch.value_or(pattern.size);
      pattern.to.stride = destination_pitch.value_or(pattern.size);
    }
    if (!columns.empty()) {
      pattern.from.indices = columns[0];
      pattern.to.indices = columns[1];
    }
    for (size_t i = 0; i < buffers.size(); i += 2) {
      spec.parts.push_back(pattern);
      spec.parts.back().source = ParseRef(buffers[i]);
      spec.parts.back().destination = ParseRef(buffers[i + 1]);
    }
    ASSIGN_OR_RETURN(const CopyResult result,
                     session.client.CopyBatch(spec, session.call));
    const uint64_t count = pattern.count() * spec.parts.size();
    Json json = ToJson(result);
    json["segments"] = count;
    session.output.Print(
        json,
        Summary(absl::StrCat(count, count == 1 ? " segment" : " segments"),
                result));
    return absl::OkStatus();
  }

  std::vector<std::string> buffers;
  std::optional<std::string> segments;
  std::optional<std::string> blocks;
  std::optional<uint64_t> source_pitch;
  std::optional<uint64_t> destination_pitch;
  BatchPart pattern;
  BatchSpec spec;
};

struct Broadcast {
  void Declare(CLI::App& app) {
    app.add_option("SRC", source)->required();
    app.add_option("DST", targets, "NAME:KERNEL, or NAME for where it is now")
        ->required();
    app.add_flag("--in-place", in_place, "Write into the existing buffers");
    AddRoute(app, spec.route);
    AddRaise(app, spec.raise_counter);
  }

  absl::Status Run(Session& session) {
    spec.source = ParseRef(source);
    for (const std::string& target : targets) {
      // No name has a colon.
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(target, absl::MaxSplits(':', 1));
      spec.targets.push_back(
          in_place ? BroadcastTarget{ParseRef(target)}
                   : BroadcastTarget{.new_buffer = NewBuffer{parts.first, 0,
                                                             parts.second}});
    }
    ASSIGN_OR_RETURN(const std::vector<CopyResult> results,
                     session.client.Broadcast(spec, session.call));
    Json list = Json::array();
    std::vector<std::string> lines;
    for (size_t i = 0; i < results.size(); ++i) {
      list.push_back(ToJson(results[i]));
      lines.push_back(Summary(targets[i], results[i]));
    }
    session.output.Print({{"results", list}}, absl::StrJoin(lines, "\n"));
    return absl::OkStatus();
  }

  std::string source;
  std::vector<std::string> targets;
  bool in_place = false;
  BroadcastSpec spec;
};

}  // namespace

void AddBatchCommands(CLI::App& app, Commands& commands) {
  commands.Add<Batch>(app, "batch",
                      "Copy many segments between buffers at once");
  commands.Add<Broadcast>(app, "broadcast",
                          "Make several buffers equal to SRC, reading it once");
}

}  // namespace peercopy::cli
