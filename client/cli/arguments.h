// Arguments that several commands take.

#ifndef PEERCOPY_CLIENT_CLI_ARGUMENTS_H_
#define PEERCOPY_CLIENT_CLI_ARGUMENTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/base/flags.h"
#include "lib/base/names.h"
#include "peercopy/types.h"

namespace peercopy::cli {

// A name, or "@" and an id.
inline BufferRef ParseRef(const std::string& text,
                          std::optional<Location> side = {}) {
  std::string_view digits = text;
  uint64_t id = 0;
  const bool is_id = absl::ConsumePrefix(&digits, "@") &&
                     absl::SimpleAtoi(digits, &id) && id != 0;
  BufferRef ref = is_id ? BufferRef(id) : BufferRef(text);
  ref.side = side;
  return ref;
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

// --type, --shape and the order of the elements.
class LayoutArguments {
 public:
  // Gives the option that the others go with.
  CLI::Option* Declare(CLI::App& app);
  absl::StatusOr<std::optional<Layout>> Parse() const;

 private:
  std::optional<std::string> type_;
  std::string shape_;
  std::string strides_;
  bool column_major_ = false;
};

// --on, --host and --device, which cannot go with any of `in_place`.
inline void AddPlace(CLI::App& app, NewBuffer& buffer,
                     std::initializer_list<CLI::Option*> in_place = {}) {
  CLI::Option* on =
      app.add_option("--on", buffer.kernel, "A kernel, a GPU's UUID or cuda:N")
          ->type_name("KERNEL");
  CLI::Option* host = app.add_flag_callback(
      "--host", [&buffer] { buffer.location = Location::kHost; },
      "Use pinned host memory");
  CLI::Option* device =
      app.add_flag_callback(
             "--device", [&buffer] { buffer.location = Location::kDevice; },
             "Use device memory")
          ->excludes(host);
  for (CLI::Option* option : in_place) {
    option->excludes(on)->excludes(host)->excludes(device);
  }
}

inline void AddMirrored(CLI::App& app, NewBuffer& buffer) {
  app.add_flag("--mirrored", buffer.mirrored,
               "Give it a host side and a device side");
}

inline void AddSide(CLI::App& app, std::optional<Location>& side) {
  app.add_option_function<std::string>(
         "--side",
         [&side](const std::string& name) {
           side = name == "host" ? Location::kHost : Location::kDevice;
         },
         "Use this side of a mirrored buffer")
      ->check(CLI::IsMember({"host", "device"}));
}

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_ARGUMENTS_H_
