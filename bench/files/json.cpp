#include "bench/files/json.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iterator>
#include <limits>
#include <unordered_map>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"
#include "bench/files/tree_builder.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxValues = 4'000'000;

std::string dump(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// The parser tells no positions but those of its errors, so its input counts the lines.
struct CountingCursor {
  // NOLINTBEGIN(readability-identifier-naming): the names of std::iterator_traits
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;
  // NOLINTEND(readability-identifier-naming)

  const char& operator*() const { return *next; }
  CountingCursor& operator++() {
    if (*next++ == '\n') ++*line;
    return *this;
  }
  bool operator==(const CountingCursor&) const = default;

  const char* next;
  std::size_t* line;
};

class JsonEvents : public nlohmann::json::json_sax_t {
 public:
  explicit JsonEvents(std::string_view text) : text_(text) {}

  Json parse() {
    nlohmann::json::sax_parse(
        CountingCursor{text_.data(), &line_}, CountingCursor{text_.data() + text_.size(), &line_},
        this, nlohmann::json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
    return tree_.finish();
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override {
    if (value > std::numeric_limits<std::int64_t>::max()) return add(static_cast<double>(value));
    return add(static_cast<std::int64_t>(value));
  }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return tree_.open_object(line_), true; }
  bool start_array(std::size_t /*size*/) override { return tree_.open_array(line_), true; }
  bool key(string_t& name) override { return tree_.key(name, line_), true; }
  bool end_object() override { return tree_.close(), true; }
  bool end_array() override { return tree_.close(), true; }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view before = text_.substr(0, std::max<std::size_t>(position, 1) - 1);
    std::string cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.erase(0, dash == std::string::npos ? cause.find("] ") + 2 : dash + 3);
    fail_at(1 + std::count(before.begin(), before.end(), '\n'), "not valid JSON: {}",
            shorten(cause, 160));
  }

 private:
  bool add(TreeBuilder::Scalar value) { return tree_.scalar(std::move(value)), true; }

  std::string_view text_;
  std::size_t line_ = 1;
  TreeBuilder tree_;
};

// In quotes, "4.000" may be 4 or 4000.
bool may_group_thousands(std::string_view digits) {
  const std::size_t point = digits.find('.');
  return point <= 3 && digits.size() - point == 4;
}

}  // namespace

struct Json::Document {
  nlohmann::json root;
  // By the addresses that stay put while arrays grow: those of members, and of objects' storage.
  std::unordered_map<const void*, std::size_t> lines;
};

struct TreeBuilder::State {
  std::shared_ptr<Json::Document> document = std::make_shared<Json::Document>();
  std::vector<nlohmann::json*> open;
  nlohmann::json* keyed = nullptr;  // the member whose key came last, until its value comes

  std::size_t values = 0;

  nlohmann::json& next_slot() {
    if (++values > kMaxValues) fail("there are more than {} values", kMaxValues);
    if (open.empty()) return document->root;
    return open.back()->is_array() ? open.back()->emplace_back() : *std::exchange(keyed, nullptr);
  }

  void descend(nlohmann::json container, std::size_t line) {
    if (open.size() == kMaxDepth) fail_at(line, "it nests deeper than {} levels", kMaxDepth);
    open.push_back(&(next_slot() = std::move(container)));
  }
};

TreeBuilder::TreeBuilder() : state_(std::make_unique<State>()) {}
TreeBuilder::~TreeBuilder() = default;

void TreeBuilder::open_object(std::size_t line) {
  state_->descend(nlohmann::json::object(), line);
  state_->document->lines[state_->open.back()->get_ptr<nlohmann::json::object_t*>()] = line;
}

void TreeBuilder::open_array(std::size_t line) {
  state_->descend(nlohmann::json::array(), line);
}

void TreeBuilder::key(const std::string& name, std::size_t line) {
  const auto [member, is_new] = state_->open.back()->emplace(name, nullptr);
  if (!is_new) fail_at(line, "one object has the key \"{}\" twice", shorten(name, 60));
  state_->keyed = &*member;
  state_->document->lines[state_->keyed] = line;
}

void TreeBuilder::scalar(Scalar value) {
  std::visit([&](auto& held) { state_->next_slot() = std::move(held); }, value);
}

void TreeBuilder::close() {
  state_->open.pop_back();
}

bool TreeBuilder::expects_key() const {
  return !state_->open.empty() && state_->open.back()->is_object() && state_->keyed == nullptr;
}

Json TreeBuilder::finish() {
  const Json whole(std::move(state_->document));
  return whole.child(whole.value(), "");
}

Json::Json(std::shared_ptr<const Document> document)
    : document_(std::move(document)), value_(&document_->root) {}

Json Json::parse(std::string_view text) {
  return JsonEvents(text).parse();
}

Json Json::of_fields(const Fields& fields, std::size_t line) {
  const auto document = std::make_shared<Document>();
  document->root = nlohmann::json::object();
  for (const auto& [key, text] : fields) {
    if (!text.empty()) document->root[key] = text;
  }
  Json object(document);
  object.line_ = line;
  return object;
}

Json Json::as_root() const {
  return child(*value_, "");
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

Json Json::child(const nlohmann::json& value, std::string path) const {
  Json result(document_);
  result.value_ = &value;
  result.path_ = std::move(path);
  auto found = document_->lines.find(&value);
  if (found == document_->lines.end()) {
    found = document_->lines.find(value.get_ptr<const nlohmann::json::object_t*>());
  }
  result.line_ = found == document_->lines.end() ? line_ : found->second;
  return result;
}

std::string Json::path_of(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

std::optional<Json> Json::find(std::string_view key) const {
  if (!is_object()) reject("an object");
  auto found = value_->find(std::string(key));
  if (found == value_->end()) {
    found = value_->begin();
    while (found != value_->end() && !same_word(found.key(), key)) ++found;
  }
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return child(*found, path_of(found.key()));
}

Json Json::at(std::string_view key) const {
  std::optional<Json> found = find(key);
  if (!found) fail_at(line_, "{} is missing", path_of(key));
  return *std::move(found);
}

std::optional<Json> Json::find_any(std::initializer_list<std::string_view> keys) const {
  if (!is_object()) reject("an object");
  std::optional<Json> first;
  for (auto entry = value_->begin(); entry != value_->end(); ++entry) {
    const auto matches = [&](std::string_view key) { return same_word(entry.key(), key); };
    if (entry->is_null() || std::none_of(keys.begin(), keys.end(), matches)) continue;
    const Json member = child(*entry, path_of(entry.key()));
    if (first && first->value() != member.value()) member.reject("the same as " + first->path_);
    first = member;
  }
  return first;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  if (!is_object()) reject("an object");
  std::vector<std::pair<std::string, Json>> members;
  for (auto entry = value_->begin(); entry != value_->end(); ++entry) {
    if (!entry->is_null()) members.emplace_back(entry.key(), child(*entry, path_of(entry.key())));
  }
  return members;
}

std::vector<Json> Json::items() const {
  if (!is_array()) reject("a list");
  std::vector<Json> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) {
    items.push_back(child(item, fmt::format("{}[{}]", path_, items.size())));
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
  if (is_string() && may_group_thousands(trim(text()))) {
    reject("a whole number, with no point for thousands or for decimals");
  }
  if (value != std::floor(value)) reject("a whole number");
  if (std::abs(value) >= 0x1p63) reject("a number that fits in 64 bits");
  return value_->is_number_integer() ? value_->get<std::int64_t>()
                                     : static_cast<std::int64_t>(value);
}

bool Json::flag() const {
  if (value_->is_boolean()) return value_->get<bool>();
  if (is_string()) {
    const std::string word = fold(text());
    if (word == "true" || word == "yes") return true;
    if (word == "false" || word == "no") return false;
    if (word.empty() || word.find_first_not_of("0123456789.") != std::string::npos) {
      reject("true or false");
    }
  }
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
  fail_at(line_, "{} is {}, but should be {}", path_.empty() ? "it" : path_,
          shorten(dump(*value_), 60), expected);
}

std::string json_quote(std::string_view text) {
  return dump(std::string(text));
}

}  // namespace tilemul::bench
