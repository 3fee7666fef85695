#include "bench/workloads/weight_formats.hpp"

#include <algorithm>
#include <cctype>

#include "bench/files/normalize.hpp"
#include "formats/list.hpp"

namespace tilemul::bench {
namespace {

// The readers are fuzzed without the library's objects, so this list leaves out the encoders.
constexpr auto kAll = formats::for_all_formats(
    []<class Definition>(Definition, int index) { return formats::describe<Definition>(index); });

// Shape lists and the peer protocol have no words for side arrays. Those formats come last.
constexpr std::span kFormats(kAll.begin(),
                             std::ranges::find_if(kAll, &WeightFormat::has_side_arrays));

}  // namespace

std::span<const WeightFormat> weight_formats() {
  return kFormats;
}

const WeightFormat* find_format(std::string_view name) {
  for (const WeightFormat& format : kFormats) {
    if (same_word(trim(name), format.name)) return &format;
  }
  return nullptr;
}

bool is_mxfp4(const WeightFormat* format) {
  return format != nullptr && format->dtype == formats::mxfp4::Definition::kFormat.dtype;
}

std::string title_of(const WeightFormat& format) {
  std::string title = format.name;
  for (char& letter : title) letter = static_cast<char>(std::toupper(letter));
  return title;
}

std::vector<std::string> type_names() {
  std::vector<std::string> names{"f32", "f16", "bf16"};
  for (const WeightFormat& format : kFormats) names.emplace_back(format.name);
  return names;
}

}  // namespace tilemul::bench
