// Attention lists: tilemul's own format, for one token's two products against a decoder's cache.
#include <cmath>

#include "bench/workloads/readers.hpp"
#include "bench/workloads/settings.hpp"

namespace tilemul::bench {
namespace {

std::int64_t attention_size(const Json& value) {
  if (value.integer() < 1) value.reject("at least 1");
  return value.integer();
}

bool is_first_of(const Json& value, std::string_view first, std::string_view second) {
  const std::string word = fold(value.text());
  if (word != fold(first) && word != fold(second)) {
    value.reject(fmt::format("{} or {}", first, second));
  }
  return word == fold(first);
}

// [kv_heads, 1, length, head_size]: the positions in use, of a buffer with room for more.
Tensor read_cache(const Settings& settings) {
  const std::int64_t heads = attention_size(settings.at("kv_heads"));
  const std::int64_t head_size = attention_size(settings.at("head_size"));
  const std::int64_t length = attention_size(settings.at("length"));
  const std::int64_t capacity = attention_size(settings.at("capacity"));
  if (capacity < length) {
    settings.at("capacity").reject(fmt::format("at least the length, {}", length));
  }
  Tensor cache{parse_type(settings.at("dtype").text()), {heads, capacity, head_size}};
  cache.elements();  // checks that no stride overflows
  cache.shape = {heads, 1, length, head_size};
  cache.strides = is_first_of(settings.at("order"), "heads_first", "positions_first")
                      ? Shape{capacity * head_size, 0, head_size, 1}
                      : Shape{head_size, 0, heads * head_size, 1};
  return cache;
}

Case read_attention(const Json& entry, const Json& document) {
  const Settings settings(entry, document, "product",
                          {"name", "tag", "product", "kv_heads", "group", "head_size", "length",
                           "capacity", "order", "dtype"});
  Case result;
  static_cast<Tensor&>(result.b) = read_cache(settings);
  const std::int64_t length = result.b.shape[2];
  const std::int64_t head_size = result.b.shape[3];
  const bool scores = is_first_of(settings.at("product"), "scores", "values");
  result.a.shape = {result.b.shape[0], attention_size(settings.at("group")), 1,
                    scores ? head_size : length};
  if (scores) {
    result.b.trans = true;
    result.alpha = static_cast<float>(1 / std::sqrt(static_cast<double>(head_size)));
  } else {
    // Probabilities: a row adds up to about 1.
    result.a.fill = Uniform{.seed = 1, .scale = 2 / static_cast<double>(length)};
  }
  result.y.shape = geometry_of(result).y_shape;
  if (const auto tag = settings.find("tag")) result.tag = tag->text();
  return result;
}

}  // namespace

bool read_attention_list(const Json& document, Listing& listing) {
  if (!document.is_object() || !document.find("attention")) return false;
  listing.add_named(document.at("attention").items(),
                    [&](const Json& entry) { return read_attention(entry, document); });
  return true;
}

}  // namespace tilemul::bench
