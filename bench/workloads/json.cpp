#include "bench/workloads/json.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "bench/errors.hpp"
#include "bench/workloads/normalize.hpp"

namespace tilemul::bench {
namespace {

constexpr int kMaxDepth = 64;

std::string dump(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string shorten(std::string text, std::size_t limit) {
  if (text.size() <= limit) return text;
  while ((text[limit] & 0xC0) == 0x80) --limit;  // not in the middle of a character
  return text.substr(0, limit) + "...";
}

// A first pass, for what the parser would let through or report without a line. A repeated key
// would silently take its last value, and deep nesting would overflow the stack when printed.
class Validator : public nlohmann::json::json_sax_t {
 public:
  explicit Validator(std::string_view text) : text_(text) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    keys_.back().push_back(name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view before = text_.substr(0, std::max<std::size_t>(position, 1) - 1);
    std::string cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.erase(0, dash == std::string::npos ? cause.find("] ") + 2 : dash + 3);
    fail("line {}: not valid JSON: {}", 1 + std::count(before.begin(), before.end(), '\n'),
         shorten(cause, 160));
  }

 private:
  bool open() {
    keys_.emplace_back();
    if (keys_.size() > kMaxDepth) fail("the JSON nests deeper than {} levels", kMaxDepth);
    return true;
  }
  bool close() {
    std::vector<std::string>& keys = keys_.back();
    std::sort(keys.begin(), keys.end());
    const auto repeated = std::adjacent_find(keys.begin(), keys.end());
    if (repeated != keys.end()) fail("one object has the key \"{}\" twice", shorten(*repeated, 60));
    keys_.pop_back();
    return true;
  }

  std::string_view text_;
  std::vector<std::vector<std::string>> keys_;  // of each open object or array
};

}  // namespace

Json Json::parse(std::string_view text) {
  const char* const begin = text.data();
  Validator validator(text);
  nlohmann::json::sax_parse(begin, begin + text.size(), &validator);
  return {std::make_shared<nlohmann::json>(nlohmann::json::parse(begin, begin + text.size())), ""};
}

bool Json::is_object() const {
  return value_->is_object();
}

bool Json::is_array() const {
  return value_->is_array();
}

bool Json::is_string() const {
  return value_->is_string();
}

Json Json::member(const nlohmann::json& value, std::string_view key) const {
  return {{value_, &value}, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

std::optional<Json> Json::find(std::string_view key) const {
  if (!is_object()) reject("an object");
  auto found = value_->find(std::string(key));
  if (found == value_->end()) {
    const std::string folded = fold(key);
    found = value_->begin();
    while (found != value_->end() && fold(found.key()) != folded) ++found;
  }
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return member(*found, found.key());
}

Json Json::at(std::string_view key) const {
  std::optional<Json> found = find(key);
  if (!found) fail("{}{}{} is missing", path_, path_.empty() ? "" : ".", key);
  return *std::move(found);
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  if (!is_object()) reject("an object");
  std::vector<std::pair<std::string, Json>> members;
  for (auto entry = value_->begin(); entry != value_->end(); ++entry) {
    if (!entry->is_null()) members.emplace_back(entry.key(), member(*entry, entry.key()));
  }
  return members;
}

std::vector<Json> Json::items() const {
  if (!is_array()) reject("a list");
  std::vector<Json> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) {
    items.push_back({{value_, &item}, fmt::format("{}[{}]", path_, items.size())});
  }
  return items;
}

std::string Json::text() const {
  if (value_->is_number()) return dump(*value_);
  if (!is_string()) reject("text");
  return value_->get<std::string>();
}

double Json::number() const {
  if (value_->is_number()) return value_->get<double>();
  if (!is_string()) reject("a number");
  const std::string digits(trim(value_->get_ref<const std::string&>()));
  char* end = nullptr;
  const double value = std::strtod(digits.c_str(), &end);
  if (digits.empty() || end != digits.c_str() + digits.size()) reject("a number");
  return value;
}

std::int64_t Json::integer() const {
  const double value = number();
  if (value != std::floor(value)) reject("a whole number");
  if (std::abs(value) >= 0x1p63) reject("a number that fits in 64 bits");
  // In quotes, "4.000" may be 4 or 4000.
  if (is_string() && text().find('.') != std::string::npos) reject("a whole number");
  return value_->is_number_integer() ? value_->get<std::int64_t>()
                                     : static_cast<std::int64_t>(value);
}

bool Json::flag() const {
  if (value_->is_boolean()) return value_->get<bool>();
  if (is_string() && fold(text()) == "true") return true;
  if (is_string() && fold(text()) == "false") return false;
  return integer() != 0;
}

std::string Json::text_or(std::string_view key, std::string_view fallback) const {
  const std::optional<Json> found = find(key);
  return found ? found->text() : std::string(fallback);
}

double Json::number_or(std::string_view key, double fallback) const {
  const std::optional<Json> found = find(key);
  return found ? found->number() : fallback;
}

std::int64_t Json::integer_or(std::string_view key, std::int64_t fallback) const {
  const std::optional<Json> found = find(key);
  return found ? found->integer() : fallback;
}

bool Json::flag_or(std::string_view key, bool fallback) const {
  const std::optional<Json> found = find(key);
  return found ? found->flag() : fallback;
}

void Json::reject(std::string_view expected) const {
  fail("{} is {}, but should be {}", path_.empty() ? "it" : path_, shorten(dump(*value_), 60),
       expected);
}

std::string json_quote(std::string_view text) {
  return dump(std::string(text));
}

}  // namespace tilemul::bench
