#ifndef PEERCOPY_CLIENT_CLI_FINDINGS_H_
#define PEERCOPY_CLIENT_CLI_FINDINGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "client/cli/output.h"

namespace peercopy::cli {

// The report of `peercopy doctor`. Whatever is amiss comes with its fix.
class Findings {
 public:
  void Ok(std::string_view check, std::string_view detail) {
    Add("ok", check, detail, "");
  }
  // It works, but slowly or not for long.
  void Warn(std::string_view check, std::string_view detail,
            std::string_view fix) {
    Add("warning", check, detail, fix);
  }
  void Fault(std::string_view check, std::string_view detail,
             std::string_view fix) {
    Add("fault", check, detail, fix);
    ++faults_;
  }

  void Print(Output& output) const {
    output.Print({{"healthy", faults_ == 0}, {"findings", list_}},
                 Table(rows_));
  }
  absl::Status Verdict() const {
    if (faults_ == 0) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("found ", faults_, faults_ == 1 ? " fault" : " faults"));
  }

 private:
  void Add(std::string_view level, std::string_view check,
           std::string_view detail, std::string_view fix) {
    list_.push_back(
        {{"check", check}, {"level", level}, {"detail", detail}, {"fix", fix}});
    rows_.push_back(
        {std::string(level), std::string(check), std::string(detail)});
    if (!fix.empty()) rows_.push_back({"", "  fix", std::string(fix)});
  }

  Json list_ = Json::array();
  std::vector<Row> rows_;
  int faults_ = 0;
};

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_FINDINGS_H_
