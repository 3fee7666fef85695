// Layer lists: tilemul's own format, for linear layers with settings that the others cannot state.
#include <algorithm>
#include <array>

#include "bench/errors.hpp"
#include "bench/workloads/normalize.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

// A misspelt setting would silently time something else.
void refuse_unknown_keys(const Json& settings) {
  constexpr std::array kKeys{"name",   "tag",        "M",    "N",      "K",        "dtype",
                             "layout", "quantize_a", "cold", "scored", "tolerance"};
  for (const auto& member : settings.members()) {
    const auto matches = [&](const char* key) { return fold(key) == fold(member.first); };
    if (std::none_of(kKeys.begin(), kKeys.end(), matches)) {
      fail("a layer has no setting \"{}\"", member.first);
    }
  }
}

double read_bound(const Json& value) {
  const double bound = value.number();
  if (!(bound >= 0 && bound <= 1e30)) value.reject("finite and not negative");
  return bound;
}

Case read(const Json& entry, const Json& document) {
  const std::optional<Json> defaults = document.find("defaults");
  refuse_unknown_keys(entry);
  if (defaults) refuse_unknown_keys(*defaults);
  const auto find = [&](std::string_view key) {
    std::optional<Json> value = entry.find(key);
    return value || !defaults ? value : defaults->find(key);
  };
  const auto at = [&](std::string_view key) {
    const std::optional<Json> value = find(key);
    return value ? *value : entry.at(key);
  };

  const GemmSize size{at("M").integer(), at("N").integer(), at("K").integer()};
  const std::string dtype = at("dtype").text();
  Case result = names_mxfp4(dtype) ? mxfp4_case("", size)
                                   : gemm_case("", parse_type(dtype), size, false, true);
  if (result.b.mxfp4) {
    if (const auto layout = find("layout")) set_layout(result, parse_layout(layout->text()));
    if (const auto mode = find("quantize_a")) result.quantize_a = parse_mode(mode->text());
  }
  if (const auto tag = find("tag")) result.tag = tag->text();
  if (const auto cold = find("cold"); cold && cold->flag()) make_cold(result);
  if (const auto scored = find("scored")) result.scored = scored->flag();
  if (const auto tolerance = find("tolerance")) {
    result.tolerance = {read_bound(tolerance->at("absolute")),
                        read_bound(tolerance->at("relative"))};
  }
  return result;
}

std::optional<std::vector<Json>> entries(const Json& document) {
  const std::optional<Json> layers = document.is_object() ? document.find("layers") : std::nullopt;
  if (!layers) return std::nullopt;
  return layers->items();
}

std::string name(const Json& entry) {
  return entry.text_or("name", "");
}

}  // namespace

const Reader kLayerList{entries, name, read};

}  // namespace tilemul::bench
