// The formats. Each reader returns false, having added nothing, if the file is of another one. To
// add a format, write its reader in a file of its own and list it in workload.cpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "bench/errors.hpp"
#include "bench/files/json.hpp"
#include "bench/workloads/listing.hpp"

namespace tilemul::bench {

// In JSON or YAML.
bool read_operator_file(const Json& document, Listing& listing);
bool read_dashboard_list(const Json& document, Listing& listing);
bool read_kernelindex(const Json& document, Listing& listing);
bool read_kernelbench_times(const Json& document, Listing& listing);
bool read_layer_list(const Json& document, Listing& listing);
bool read_attention_list(const Json& document, Listing& listing);
bool read_shape_objects(const Json& document, Listing& listing);

// In normalised text.
bool read_verbose_log(std::string_view text, Listing& listing);
bool read_blas_log(std::string_view text, Listing& listing);
bool read_tunableop(std::string_view text, Listing& listing);
bool read_shape_table(std::string_view text, Listing& listing);
// A header with no rows, or with a faulty first one. It may be the title of another format.
bool read_doubtful_shape_table(std::string_view text, Listing& listing);
bool read_benchdnn(std::string_view text, Listing& listing);

// Not text, and so tried first. The bytes must be is_gguf().
void read_gguf_model(std::string_view bytes, Listing& listing);

// The document itself or the items of a list, provided that one is an object with all the keys.
inline std::vector<Json> one_or_many(const Json& document,
                                     std::initializer_list<std::string_view> keys) {
  std::vector<Json> entries = document.is_array() ? document.items() : std::vector{document};
  const auto fits = [&](const Json& entry) {
    const auto has = [&](std::string_view key) { return entry.find(key).has_value(); };
    return entry.is_object() && std::all_of(keys.begin(), keys.end(), has);
  };
  if (std::none_of(entries.begin(), entries.end(), fits)) entries.clear();
  return entries;
}

inline Shape read_shape(const Json& list) {
  Shape shape;
  for (const Json& extent : list.items()) shape.push_back(extent.integer());
  return shape;
}

// alpha or beta.
inline float read_factor(const Json& value) {
  const auto factor = static_cast<float>(value.number());
  if (!std::isfinite(factor)) fail<Unsupported>("the factor {} is not finite", value.text());
  return factor;
}

}  // namespace tilemul::bench
