// Arguments that several commands take.

#ifndef PEERCOPY_CLIENT_CLI_ARGUMENTS_H_
#define PEERCOPY_CLIENT_CLI_ARGUMENTS_H_

#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/base/flags.h"
#include "lib/base/names.h"
#include "peercopy/types.h"

namespace peercopy::cli {

// A name, or "@" and an id.
inline BufferRef ParseRef(const std::string& text) {
  std::string_view digits = text;
  uint64_t id = 0;
  if (absl::ConsumePrefix(&digits, "@") && absl::SimpleAtoi(digits, &id) &&
      id != 0) {
    return BufferRef(id);
  }
  return text;
}

inline void AddRange(CLI::App& app, Range& range) {
  AddSize(app, "--offset", range.offset, "Where in the buffer to start");
  AddSize(app, "--size", range.size, "How many bytes. By default, to the end");
}

inline void AddRoute(CLI::App& app, RouteDemand& route) {
  app.add_option(
         "--route",
         "auto, or direct or staged, which fail where they cannot be had")
      ->type_name("ROUTE")
      ->check([&route](const std::string& name) {
        const absl::StatusOr<RouteDemand> parsed = ParseRouteDemand(name);
        route = parsed.value_or(route);
        return std::string(parsed.status().message());
      });
}

inline void AddRaise(CLI::App& app, std::string& counter) {
  app.add_option("--raise", counter,
                 "Raise this counter once the bytes have landed")
      ->type_name("COUNTER");
}

// --on and --host, which cannot go with any of `in_place`.
inline void AddPlace(CLI::App& app, NewBuffer& buffer,
                     std::initializer_list<CLI::Option*> in_place = {}) {
  CLI::Option* on =
      app.add_option("--on", buffer.kernel, "A kernel, a GPU's UUID or cuda:N")
          ->type_name("KERNEL");
  CLI::Option* host = app.add_flag_callback(
      "--host", [&buffer] { buffer.location = Location::kHost; },
      "Use pinned host memory");
  for (CLI::Option* option : in_place) option->excludes(on)->excludes(host);
}

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_ARGUMENTS_H_
