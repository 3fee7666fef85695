// Read access to JSON whose errors say where the value is. It also keeps the parser, which is slow
// to compile, in one source file.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tilemul::bench {

// A value that keeps its document alive. Whatever is not as asked for throws InputError.
class Json {
 public:
  static Json parse(std::string_view text);

  bool is_object() const;
  bool is_array() const;
  bool is_string() const;

  // A key matches exactly, or else after fold(). A null counts as absent.
  std::optional<Json> find(std::string_view key) const;
  Json at(std::string_view key) const;
  std::vector<std::pair<std::string, Json>> members() const;
  std::vector<Json> items() const;

  std::string text() const;      // a string, or a number as written
  double number() const;         // also in quotes, where "NaN" and "Infinity" are allowed
  std::int64_t integer() const;  // also 3.0 and "3"
  bool flag() const;             // true, false, or a number that is true unless 0

  std::string text_or(std::string_view key, std::string_view fallback) const;
  double number_or(std::string_view key, double fallback) const;
  std::int64_t integer_or(std::string_view key, std::int64_t fallback) const;
  bool flag_or(std::string_view key, bool fallback) const;

  // The same value, with errors that give paths from here down.
  Json as_root() const { return {value_, ""}; }

  // Throws "<path> is <value>, but should be <expected>".
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}
  Json member(const nlohmann::json& value, std::string_view key) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string path_;
};

// `text` as a JSON string.
std::string json_quote(std::string_view text);

}  // namespace tilemul::bench
