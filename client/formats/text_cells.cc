#include "client/formats/text_cells.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace peercopy::formats {
namespace {

// Where the first `separator` outside quotes is, or else the end.
size_t FindSeparator(std::string_view row, char separator) {
  bool quoted = false;
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] == '"') quoted = !quoted;
    const bool separates =
        separator == ' ' ? absl::ascii_isspace(row[i]) : row[i] == separator;
    if (separates && !quoted) return i;
  }
  return row.size();
}

}  // namespace

std::string_view WithoutComment(std::string_view line) {
  const size_t mark = line.find('#');
  if (mark == std::string_view::npos) return line;
  // A spreadsheet's "#N/A" or "#DIV/0!" is a bad value, and must not hide its
  // row.
  const std::string_view after = line.substr(mark + 1);
  const size_t end = after.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
  const bool is_value =
      after.starts_with("N/A") ||
      (end > 0 && end < after.size() && absl::StrContains("!?", after[end]));
  return is_value ? line : line.substr(0, mark);
}

char SeparatorOfRow(std::string_view row, char named_separator) {
  const auto has = [row = absl::StripAsciiWhitespace(row)](char separator) {
    return FindSeparator(row, separator) < row.size();
  };
  if (has(';')) return ';';
  if (has('\t') && named_separator == '\t') return '\t';
  // Between tabs, a comma is part of a number unless it is next to one.
  const bool tabs_only_align = absl::StrContains(row, ",\t") || !has('\t');
  return has(',') && tabs_only_align ? ',' : ' ';
}

void SplitRow(std::string_view row, char separator, std::vector<Cell>& cells) {
  cells.clear();
  while (!row.empty()) {
    const size_t end = FindSeparator(row, separator);
    const std::string_view text =
        absl::StripAsciiWhitespace(row.substr(0, end));
    row.remove_prefix(std::min(end + 1, row.size()));
    if (text.size() >= 2 && text.starts_with('"') && text.ends_with('"')) {
      cells.push_back(
          {absl::StripAsciiWhitespace(text.substr(1, text.size() - 2)), true});
    } else if (!text.empty() || separator != ' ') {
      cells.push_back({text});
    }
  }
  while (!cells.empty() && cells.back().text.empty() && !cells.back().quoted) {
    cells.pop_back();
  }
}

}  // namespace peercopy::formats
