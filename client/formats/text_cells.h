#ifndef PEERCOPY_CLIENT_FORMATS_TEXT_CELLS_H_
#define PEERCOPY_CLIENT_FORMATS_TEXT_CELLS_H_

// Cuts a line of text into cells.

#include <string_view>
#include <vector>

namespace peercopy::formats {

struct Cell {
  // Without quotes or the spaces around it.
  std::string_view text;
  bool quoted = false;
};

std::string_view WithoutComment(std::string_view line);

// What a row has between its cells: ';', ',', '\t', or ' ' for any run of
// spaces and tabs.
char SeparatorOfRow(std::string_view row, char named_separator);

// Replaces `cells`. Separators at the end of the row count for nothing.
void SplitRow(std::string_view row, char separator, std::vector<Cell>& cells);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_TEXT_CELLS_H_
