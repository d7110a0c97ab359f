#include "client/cli/number_table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/text_file.h"
#include "lib/base/units.h"
#include "peercopy/batch.h"

namespace peercopy::cli {
namespace {

// A spreadsheet's "#N/A" or "#REF!" is a bad value, and must not hide its row.
std::string_view WithoutComment(std::string_view line) {
  const size_t mark = line.find('#');
  const bool is_value = mark != std::string_view::npos &&
                        mark + 1 < line.size() &&
                        absl::ascii_isupper(line[mark + 1]);
  return is_value ? line : line.substr(0, mark);
}

// A line has one kind of separator, so that "1,024 8" is an error and not three
// numbers.
std::vector<std::string_view> Cells(std::string_view line) {
  const char separator = absl::StrContains(line, ';') ? ';' : ',';
  if (!absl::StrContains(line, separator)) {
    return absl::StrSplit(line, absl::ByAsciiWhitespace(), absl::SkipEmpty());
  }
  std::vector<std::string_view> cells = absl::StrSplit(line, separator);
  for (std::string_view& cell : cells) {
    cell = absl::StripSuffix(
        absl::StripPrefix(absl::StripAsciiWhitespace(cell), "\""), "\"");
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

absl::Status AddRow(const std::vector<std::string_view>& cells,
                    const std::vector<std::string>& names,
                    std::vector<std::vector<uint64_t>>& columns) {
  if (cells.size() != names.size()) {
    return Error(Reason::kInvalidRequest, "it has %d values and needs %d: %s",
                 cells.size(), names.size(), absl::StrJoin(names, ", "));
  }
  if (columns.front().size() == kMaxBatchSegments) {
    return Error(Reason::kInvalidRequest, "the limit is %d rows",
                 kMaxBatchSegments);
  }
  for (size_t i = 0; i < cells.size(); ++i) {
    if (absl::SimpleAtoi(cells[i], &columns[i].emplace_back())) continue;
    // "1.024" may be a thousand and twenty-four.
    if (absl::StrContains(cells[i], '.') &&
        absl::ascii_isdigit(cells[i].back())) {
      return Error(Reason::kInvalidRequest,
                   "%s is not written as a whole number", Quote(cells[i]));
    }
    ASSIGN_OR_RETURN(columns[i].back(), ParseSize(cells[i]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::vector<uint64_t>>> ReadNumberTable(
    const std::string& path, const std::vector<std::string>& names) {
  const absl::StatusOr<std::string> text =
      ReadTextFile(path == "-" ? "/dev/stdin" : path, 128 * kMiB);
  if (!text.ok()) return Annotate(text.status(), Quote(path));
  std::vector<std::vector<uint64_t>> columns(names.size());
  uint64_t number = 0;
  for (const std::string_view line : absl::StrSplit(*text, '\n')) {
    ++number;
    const std::vector<std::string_view> cells = Cells(WithoutComment(line));
    if (cells.empty()) continue;
    const absl::Status added = AddRow(cells, names, columns);
    if (added.ok()) continue;
    const bool heading = std::ranges::none_of(line, absl::ascii_isdigit);
    return Annotate(
        heading
            ? Error(Reason::kInvalidRequest,
                    "start a heading with # and a space; the columns are %s",
                    absl::StrJoin(names, ", "))
            : added,
        absl::StrFormat("%s, line %d", Quote(path), number));
  }
  if (columns.front().empty()) {
    return Error(Reason::kInvalidRequest, "%s has no rows", Quote(path));
  }
  return columns;
}

}  // namespace peercopy::cli
