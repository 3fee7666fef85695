// Layer lists: tilemul's own format, for linear layers with settings that the others cannot state.
#include "bench/workloads/readers.hpp"
#include "bench/workloads/settings.hpp"

namespace tilemul::bench {
namespace {

double read_bound(const Json& value) {
  const double bound = value.number();
  if (!(bound >= 0 && bound <= 1e30)) value.reject("finite and not negative");
  return bound;
}

Case read_layer(const Json& entry, const Json& document) {
  const Settings layer(entry, document, "layer",
                       {"name", "tag", "M", "N", "K", "dtype", "layout", "quantize_a", "cold",
                        "scored", "tolerance"});
  const GemmSize size{layer.at("M").integer(), layer.at("N").integer(), layer.at("K").integer()};
  Case result = layer_case("", layer.at("dtype").text(), size);
  if (const auto layout = layer.find("layout"); layout && is_mxfp4(result.b.format)) {
    set_layout(result, parse_layout(layout->text()));
  }
  if (const auto mode = layer.find("quantize_a")) set_mode(result, parse_mode(mode->text()));
  if (const auto tag = layer.find("tag")) result.tag = tag->text();
  if (const auto cold = layer.find("cold"); cold && cold->flag()) make_cold(result);
  if (const auto scored = layer.find("scored")) result.scored = scored->flag();
  if (const auto tolerance = layer.find("tolerance")) {
    result.tolerance = {read_bound(tolerance->at("absolute")),
                        read_bound(tolerance->at("relative"))};
  }
  return result;
}

}  // namespace

bool read_layer_list(const Json& document, Listing& listing) {
  if (!document.is_object() || !document.find("layers")) return false;
  listing.add_named(document.at("layers").items(),
                    [&](const Json& entry) { return read_layer(entry, document); });
  return true;
}

}  // namespace tilemul::bench
