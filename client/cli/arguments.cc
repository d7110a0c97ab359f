#include "client/cli/arguments.h"

#include "absl/strings/str_split.h"
#include "lib/base/status.h"

namespace peercopy::cli {
namespace {

absl::StatusOr<Shape> ParseNumbers(const std::string& text) {
  Shape numbers;
  if (text.empty()) return numbers;
  for (const std::string_view number :
       absl::StrSplit(text, absl::ByAnyChar(",x"))) {
    if (absl::SimpleAtoi(number, &numbers.emplace_back())) continue;
    return Error(
        Reason::kInvalidRequest,
        "%s is not a list of whole numbers, such as 480,640,3 or 480x640x3",
        Quote(text));
  }
  return numbers;
}

}  // namespace

CLI::Option* LayoutArguments::Declare(CLI::App& app) {
  CLI::Option* type =
      app.add_option("--type", type_,
                     "The elements' type, such as float32 or bfloat16")
          ->type_name("TYPE");
  CLI::Option* shape = app.add_option("--shape", shape_, "Such as 480,640,3")
                           ->type_name("N,...")
                           ->needs(type);
  CLI::Option* strides = app.add_option("--strides", strides_,
                                        "In elements. By default, row-major")
                             ->type_name("N,...")
                             ->needs(type);
  app.add_flag("--column-major", column_major_,
               "The first index varies fastest")
      ->needs(type)
      ->excludes(strides);
  return type->needs(shape);
}

absl::StatusOr<std::optional<Layout>> LayoutArguments::Parse() const {
  if (!type_) return std::nullopt;
  Layout layout;
  ASSIGN_OR_RETURN(layout.type, ParseElementType(*type_));
  ASSIGN_OR_RETURN(layout.shape, ParseNumbers(shape_));
  ASSIGN_OR_RETURN(layout.strides, ParseNumbers(strides_));
  return column_major_ ? Layout::ColumnMajor(layout.type, layout.shape)
                       : layout;
}

}  // namespace peercopy::cli
