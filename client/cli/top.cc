#include "client/cli/top.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <iostream>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/top_frame.h"
#include "client/cpp/monitor/monitor.h"
#include "lib/base/clock.h"
#include "lib/base/endpoint.h"
#include "lib/base/flags.h"
#include "lib/base/status.h"
#include "peercopy/errors.h"

namespace peercopy::cli {
namespace {

// Ends early when the call does.
void Pause(Duration interval, const CallOptions& call) {
  if (call.deadline) {
    interval = std::min<Duration>(
        interval, *call.deadline - std::chrono::system_clock::now());
  }
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, call.stop, interval,
                                         [] { return false; });
}

// Draws over the last frame. It leaves the terminal's modes as they were, so
// nothing needs restoring however the program ends.
std::string Redrawing(const std::string& text) {
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 &&
                      size.ws_row > 1 && lines.size() >= size.ws_row) {
    lines.resize(size.ws_row - 1);
    lines.back() = "...";
  }
  // Home and no wrapping; then erase the rest, and wrap again.
  return absl::StrCat("\033[H\033[?7l", absl::StrJoin(lines, "\033[K\n"),
                      "\033[K\n\033[J\033[?7h");
}

class Top {
 public:
  void Declare(CLI::App& app) {
    json_flag_ = app.get_parent()->get_option("--json");
    AddSeconds(app, "--interval", interval_, "Between frames. By default, 1");
    app.add_option("--count", count_,
                   "How many frames; 0 means until Ctrl-C. By default, 0 on a "
                   "terminal and otherwise 1")
        ->check(CLI::Range(0, 1'000'000'000).description(""))
        ->type_name("N");
  }

  absl::Status Run(Session& session) {
    json_ = json_flag_->as<bool>();
    redraws_ =
        !json_ && isatty(STDOUT_FILENO) != 0 && Environment("TERM") != "dumb";
    const int count = count_.value_or(redraws_ ? 0 : 1);
    const absl::Status status = Watch(session, count);
    // Ctrl-C is how an endless view is meant to end.
    return count == 0 && session.call.stop.stop_requested() ? absl::OkStatus()
                                                            : status;
  }

 private:
  struct Sample {
    absl::StatusOr<v1::Activity> activity;
    Instant time;
  };

  absl::Status Watch(Session& session, int count) const {
    Monitor monitor(session.client);
    const auto take = [&]() -> absl::StatusOr<Sample> {
      Sample sample{monitor.GetActivity(session.call), Clock().Now()};
      // A worker that is being replaced is something to show.
      if (ReasonOf(sample.activity.status()) != Reason::kRecovering) {
        RETURN_IF_ERROR(sample.activity.status());
      }
      return sample;
    };
    ASSIGN_OR_RETURN(Sample last, take());
    if (redraws_) RETURN_IF_ERROR(Show(session, last, last));
    for (int64_t shown = 0; count == 0 || shown < count; ++shown) {
      Pause(interval_, session.call);
      ASSIGN_OR_RETURN(Sample next, take());
      RETURN_IF_ERROR(Show(session, last, next));
      last = std::move(next);
    }
    return last.activity.status();
  }

  absl::Status Show(const Session& session, const Sample& last,
                    const Sample& next) const {
    const Frame frame =
        next.activity.ok()
            ? MakeFrame(last.activity.value_or(v1::Activity()), *next.activity,
                        Seconds(next.time - last.time))
            : NotServingFrame(next.activity.status().message());
    const std::string text = absl::StrCat(
        "peercopyd at ", session.client.endpoint(), ", ", frame.text);
    if (json_) {
      std::cout << frame.json.dump(-1, ' ', false,
                                   Json::error_handler_t::replace)
                << '\n';
    } else {
      std::cout << (redraws_ ? Redrawing(text) : text + "\n\n");
    }
    return std::cout.flush() ? absl::OkStatus()
                             : absl::DataLossError("cannot write the output");
  }

  const CLI::Option* json_flag_ = nullptr;
  Duration interval_ = std::chrono::seconds(1);
  std::optional<int> count_;
  bool json_ = false;
  bool redraws_ = false;
};

}  // namespace

void AddTopCommand(CLI::App& app, Commands& commands) {
  commands.Add<Top>(app, "top", "Watch transfers, memory and links");
}

}  // namespace peercopy::cli
