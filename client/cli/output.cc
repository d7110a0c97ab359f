#include "client/cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "indicators/progress_bar.hpp"
#include "lib/base/layout.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "peercopy/errors.h"

namespace peercopy::cli {
namespace {

size_t Characters(std::string_view utf8) {
  return std::ranges::count_if(utf8,
                               [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string Table(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], Characters(row[i]));
    }
  }
  return absl::StrJoin(rows, "\n", [&](std::string* out, const Row& row) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] + 2 - Characters(row[i]), ' ');
    }
    out->append(absl::StripTrailingAsciiWhitespace(line));
  });
}

std::string Speed(uint64_t bytes, double seconds) {
  const std::string time = seconds < 1
                               ? absl::StrFormat("%.3g ms", seconds * 1e3)
                               : absl::StrFormat("%.1f s", seconds);
  if (bytes < kMiB) return absl::StrCat(FormatSize(bytes), " in ", time);
  return absl::StrFormat("%s in %s, %.1f GB/s", FormatSize(bytes), time,
                         bytes / seconds / 1e9);
}

std::string Where(const BufferInfo& buffer) {
  if (buffer.mirror) return buffer.kernel + " (mirrored)";
  return buffer.kernel +
         (buffer.location == Location::kHost ? " (host memory)" : "");
}

std::string Holds(const BufferInfo& buffer) {
  if (buffer.tensor_count) {
    return absl::StrCat(*buffer.tensor_count, " tensors");
  }
  return buffer.layout ? FormatLayout(*buffer.layout) : "";
}

Json ToJson(const Layout& layout) {
  return {{"type", ElementTypeName(layout.type)},
          {"shape", layout.shape},
          {"strides", StridesOf(layout)}};
}

Json ToJson(const BufferInfo& buffer) {
  // Ids are strings because many JSON readers round above 2^53.
  Json json = {{"name", buffer.name},
               {"id", absl::StrCat(buffer.id)},
               {"size", buffer.size},
               {"kernel", buffer.kernel},
               {"device", buffer.device_uuid},
               {"location", LocationName(buffer.location)},
               {"generation", buffer.generation},
               {"capacity", buffer.capacity}};
  if (buffer.mirror) json["mirror"] = MirrorStateName(*buffer.mirror);
  if (buffer.layout) json["layout"] = ToJson(*buffer.layout);
  if (buffer.tensor_count) json["tensors"] = *buffer.tensor_count;
  if (buffer.base_id != 0) {
    json["base"] = {{"id", absl::StrCat(buffer.base_id)},
                    {"offset", buffer.base_offset}};
  }
  return json;
}

Json ToJson(const KernelInfo& kernel) {
  return {{"name", kernel.name},
          {"device", kernel.device_uuid},
          {"dedicated", kernel.dedicated},
          {"buffers", kernel.buffer_count},
          {"bytes", kernel.buffer_bytes}};
}

Json ToJson(const CopyResult& result) {
  Json json = {{"route", RouteName(result.route)},
               {"reason", result.reason},
               {"bytes", result.bytes},
               {"seconds", result.seconds}};
  if (result.new_buffer) json["buffer"] = ToJson(*result.new_buffer);
  if (result.counter_value != 0) json["counter"] = result.counter_value;
  return json;
}

std::string Summary(const std::string& label, const CopyResult& result) {
  return absl::StrFormat("%s: %s, route %s (%s)",
                         result.new_buffer
                             ? absl::StrCat(result.new_buffer->name, " on ",
                                            Where(*result.new_buffer))
                             : label,
                         Speed(result.bytes, result.seconds),
                         RouteName(result.route), result.reason);
}

Output::Output(bool json)
    : json_(json), next_drawing_(started_ + std::chrono::milliseconds(300)) {}
Output::~Output() { ClearProgress(); }

void Output::Print(const Json& json, std::string_view text) {
  ClearProgress();
  std::ostream& stream = to_stderr_ ? std::cerr : std::cout;
  if (json_) {
    stream << Dump(json) << '\n';
  } else if (!text.empty()) {
    stream << text << '\n';
  }
}

absl::Status Output::Print(const absl::StatusOr<BufferInfo>& buffer) {
  RETURN_IF_ERROR(buffer.status());
  const std::string holds = Holds(*buffer);
  Print(ToJson(*buffer),
        absl::StrCat(buffer->name, ": ", FormatSize(buffer->size), " on ",
                     Where(*buffer), holds.empty() ? "" : ", ", holds));
  return absl::OkStatus();
}

void Output::PrintError(const absl::Status& status) {
  ClearProgress();
  if (!json_) {
    std::cerr << "peercopy: " << status.message() << '\n';
    return;
  }
  std::cerr << Dump({{"error",
                      {{"code", absl::StatusCodeToString(status.code())},
                       {"reason", ReasonName(ReasonOf(status))},
                       {"message", status.message()}}}})
            << '\n';
}

void Output::ShowProgress(uint64_t done, uint64_t total) {
  namespace option = indicators::option;
  const Instant now = Clock().Now();
  if (now < next_drawing_) return;
  next_drawing_ = now + std::chrono::milliseconds(100);
  if (isatty(STDERR_FILENO) == 0) return;
  if (bar_ == nullptr) {
    bar_ = std::make_unique<indicators::ProgressBar>(
        option::BarWidth{24}, option::Stream{std::cerr},
        option::ShowPercentage{total > 0});
  }
  bar_->set_option(
      option::PostfixText{Speed(done, Seconds(now - started_)) + "  "});
  // At 100 the bar would end its line, and could no longer be erased.
  bar_->set_progress(total == 0 ? 0
                                : std::min<size_t>(99, 100.0 * done / total));
}

void Output::ClearProgress() {
  if (bar_ != nullptr) std::cerr << "\r\033[K" << std::flush;
  bar_.reset();
}

}  // namespace peercopy::cli
