#include "client/formats/strict_json.h"

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDepth = 16;

// The library's own way to watch a parse, a callback, takes quadratic time.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(Json& root) : next_(&root) {}

  const std::string& error() const { return error_; }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string&) override {
    return Add(value);
  }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return Enter(Json::object()); }
  bool start_array(size_t) override { return Enter(Json::array()); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(std::string& name) override {
    const auto [place, added] = open_.back()->emplace(name, nullptr);
    next_ = &*place;
    return added ||
           Fail(absl::StrCat("it has the key ", Quote(name), " twice"));
  }

  bool parse_error(size_t position, const std::string& token,
                   const Json::exception&) override {
    return Fail(absl::StrCat("it is not valid JSON at byte ", position,
                             ", near ", Quote(token)));
  }

 private:
  bool Add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) {
      next_ = &open_.back()->emplace_back();
    }
    *next_ = std::move(value);
    return true;
  }

  bool Enter(Json container) {
    Add(std::move(container));
    open_.push_back(next_);
    return open_.size() <= kMaxDepth ||
           Fail(absl::StrCat("it is nested more than ", kMaxDepth, " deep"));
  }

  bool Leave() {
    open_.pop_back();
    return true;
  }

  bool Fail(std::string error) {
    error_ = std::move(error);
    return false;
  }

  // Where the next value goes, unless it is in an array.
  Json* next_;
  std::vector<Json*> open_;
  std::string error_;
};

}  // namespace

absl::StatusOr<Json> ParseJsonObject(std::string_view text) {
  Json root;
  Builder builder(root);
  if (!Json::sax_parse(text, &builder)) {
    return MakeError(Reason::kInvalidRequest, builder.error());
  }
  if (!root.is_object()) {
    return Error(Reason::kInvalidRequest, "it is not a JSON object");
  }
  return absl::StatusOr<Json>(std::in_place, std::move(root));
}

}  // namespace peercopy::formats
