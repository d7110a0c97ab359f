#include "server/worker/config_file.h"

#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "peercopy/errors.h"
#include "toml++/toml.h"

namespace peercopy {
namespace {

std::string Origin(const toml::source_region& place) {
  return absl::StrFormat("%s, line %d", *place.path, place.begin.line);
}

// Adds `value` as it would be written after a flag.
absl::Status AddWords(const toml::node& value,
                      std::vector<std::string>& words) {
  if (const toml::array* list = value.as_array()) {
    if (list->empty()) return absl::InvalidArgumentError("the list is empty");
    for (const toml::node& element : *list) {
      RETURN_IF_ERROR(AddWords(element, words));
    }
  } else if (const auto* text = value.as_string()) {
    if (text->get().empty()) return absl::InvalidArgumentError("it is empty");
    words.push_back(text->get());
  } else if (const auto* number = value.as_integer()) {
    words.push_back(number->flags() == toml::value_flags::format_as_octal
                        ? absl::StrFormat("0%o", number->get())
                        : absl::StrCat(number->get()));
  } else if (const auto* fraction = value.as_floating_point()) {
    words.push_back(absl::StrFormat("%.17g", fraction->get()));
  } else if (const auto* truth = value.as_boolean()) {
    words.emplace_back(truth->get() ? "true" : "false");
  } else {
    return absl::InvalidArgumentError("it takes no table or date");
  }
  return absl::OkStatus();
}

absl::Status NoSuchSetting(const CLI::App& app) {
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_configurable()) known.push_back(option->get_single_name());
  }
  return Error(Reason::kInvalidRequest,
               "there is no such setting here; these are: %s",
               absl::StrJoin(known, ", "));
}

absl::Status Set(TableOptions options, const std::string& name,
                 const toml::node& value, const std::string& origin) {
  CLI::App& app = options.app;
  const std::string flag = "--" + name;
  CLI::Option* option = app.get_option_no_throw(flag);
  if (option == nullptr || !option->get_configurable()) {
    return NoSuchSetting(app);
  }
  if (option->count() > 0) return absl::OkStatus();
  options.origins.Add(name, origin);
  std::vector<std::string> words;
  RETURN_IF_ERROR(AddWords(value, words));
  const bool is_switch = option->get_expected_max() == 0;
  if (is_switch != value.is_boolean()) {
    return absl::InvalidArgumentError(
        is_switch ? "write true or false" : "it is neither true nor false");
  }
  try {
    for (std::string& word : words) {
      if (is_switch) word = option->get_flag_value(flag.substr(2), word);
      if (option->get_type_name().starts_with("PATH")) {
        if (absl::StripPrefix(word, "unix:").starts_with('~')) {
          return absl::InvalidArgumentError(
              "only a shell expands ~; write the path in full");
        }
        word = std::filesystem::path(*value.source().path).parent_path() /
               absl::StripPrefix(word, "unix:");
      }
      option->add_result(word);
    }
    option->run_callback();
  } catch (const CLI::Error& error) {
    return absl::InvalidArgumentError(
        absl::StripPrefix(error.what(), flag + ": "));
  }
  return absl::OkStatus();
}

absl::Status SetAll(TableOptions options, const toml::table& table) {
  std::map<std::string, int> lines;
  for (const auto& [key, value] : table) {
    const std::string name = absl::StrReplaceAll(key.str(), {{"_", "-"}});
    const std::string origin =
        absl::StrCat(Origin(key.source()), ": ", Quote(key.str()));
    if (!lines.try_emplace(name, key.source().begin.line).second) {
      return Error(Reason::kInvalidRequest, "%s: line %d sets it too", origin,
                   lines[name]);
    }
    RETURN_IF_ERROR(Annotate(Set(options, name, value, origin), origin));
  }
  return absl::OkStatus();
}

absl::Status NotATenant(const toml::node& node) {
  return Error(Reason::kInvalidRequest,
               "%s: each tenant has a table, headed [tenants.NAME]",
               Origin(node.source()));
}

}  // namespace

absl::Status ApplyConfig(const std::string& path, const std::string& text,
                         TableOptions top, TenantOptions tenant_options) {
  toml::table file;
  try {
    file = toml::parse(text, path);
  } catch (const toml::parse_error& error) {
    return Error(Reason::kInvalidRequest,
                 "%s: this is not TOML, in which text and sizes are in "
                 "straight quotes (%s)",
                 Origin(error.source()), error.description());
  }
  if (const toml::node* tenants = file.get("tenants")) {
    if (!tenants->is_table()) return NotATenant(*tenants);
    for (const auto& [name, tenant] : *tenants->as_table()) {
      if (!tenant.is_table()) return NotATenant(tenant);
      RETURN_IF_ERROR(
          SetAll(tenant_options(std::string(name.str()), Origin(name.source())),
                 *tenant.as_table()));
    }
    file.erase("tenants");
  }
  return SetAll(top, file);
}

}  // namespace peercopy
