// What the daemon's flags and the command's have in common.

#ifndef PEERCOPY_LIB_BASE_FLAGS_H_
#define PEERCOPY_LIB_BASE_FLAGS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "peercopy/types.h"

namespace peercopy {

inline constexpr int kExitUsage = 2;

// An option that ParseSize() reads. `Size` is uint64_t or an optional one.
template <typename Size>
CLI::Option* AddSize(CLI::App& app, const std::string& name, Size& size,
                     const std::string& help) {
  const auto to_bytes = [](std::string& text) {
    const absl::StatusOr<uint64_t> bytes = ParseSize(text);
    if (bytes.ok()) text = absl::StrCat(*bytes);
    return std::string(bytes.status().message());
  };
  return app.add_option(name, size, help)
      ->transform(CLI::Validator(to_bytes, ""))
      ->type_name("SIZE");
}

template <typename Target>
CLI::Option* AddSeconds(CLI::App& app, const std::string& name,
                        Target& duration, const std::string& help) {
  const auto set = [&duration, name](double seconds) {
    // The limit keeps milliseconds within the int that gRPC takes.
    if (!(seconds > 0 && seconds <= 1e6)) {
      throw CLI::ValidationError(
          name, "give a number of seconds above 0 and up to 1000000");
    }
    duration = std::chrono::duration_cast<Duration>(
        std::chrono::duration<double>(seconds));
  };
  return app.add_option_function<double>(name, set, help)->type_name("SECONDS");
}

inline void AddTlsFiles(CLI::App& app, TlsFiles& files) {
  app.add_option("--tls-cert", files.cert, "This end's certificate")
      ->type_name("PATH");
  app.add_option("--tls-key", files.key, "Its private key")->type_name("PATH");
  app.add_option("--tls-ca", files.ca,
                 "The authorities that vouch for the other end")
      ->type_name("PATH");
}

// CLI11 would take the name "[a,b]" for a list of two. An argument that ends in
// a bracket is parsed with a NUL after it, which no real argument can have.
inline void StripBracketGuards(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    option->transform([](const std::string& text) {
      return text.substr(0, text.find('\0'));
    });
  }
  for (CLI::App* command : app.get_subcommands({})) {
    StripBracketGuards(*command);
  }
}

// Nothing if the program should go on; otherwise its exit code.
inline std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv) {
  std::vector<std::string> last_first;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = last_first.emplace_back(argv[i]);
    if (argument.ends_with(']')) argument.push_back('\0');
  }
  StripBracketGuards(app);
  try {
    app.parse(last_first);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  return std::nullopt;
}

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_FLAGS_H_
