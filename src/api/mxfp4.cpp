// The C ABI for the formats of MXFP4.
#include <algorithm>

#include "api/boundary.hpp"
#include "core/conversion.hpp"

namespace tilemul::api {
namespace {

using core::Accepts;

void convert(tilemul_context* context, const tilemul_view* from_view, Accepts from_accepts,
             const tilemul_view* to_view, Accepts to_accepts, const tilemul_mxfp4_options* given) {
  core::Backend& backend = *required(context, "context").backend;
  const auto options = read_options<tilemul_mxfp4_options>(given, TILEMUL_MXFP4_OPTIONS_INIT);
  const core::Resources resources = resources_of(*context, options.executor, options.stream);
  if (options.rule < 0 || options.rule >= formats::mx::kRuleCount) {
    core::refuse("rule is ", options.rule, ", outside 0 to ", formats::mx::kRuleCount - 1);
  }
  if (options.reserved != 0) core::refuse("options.reserved is ", options.reserved, ", and not 0");

  core::Weights from(from_view, "from", "from.scales", from_accepts);
  core::Weights to(to_view, "to", "to.scales", to_accepts);
  for (core::Weights* side : {&from, &to}) {
    side->require_unpacked();
    side->for_each_array([&](const core::Array& array) {
      array.require_device(backend.device());
      array.require_data();
    });
  }
  if (!std::ranges::equal(from.dims(), to.dims())) {
    core::refuse(describe(from), ", but ", describe(to));
  }
  core::require_separate_output(to, from);
  if (from.empty) return;
  for (core::Weights* side : {&from, &to}) side->apply_flags(true, false);
  backend.convert(core::Conversion(from, to, static_cast<formats::mx::Rule>(options.rule)),
                  resources);
}

}  // namespace
}  // namespace tilemul::api

using tilemul::api::convert;
using tilemul::api::guarded;
using tilemul::api::required;
using tilemul::core::Accepts;

tilemul_status tilemul_mxfp4_extents(int32_t layout, int64_t n, int64_t k, int64_t data[2],
                                     int64_t scales[2]) {
  return guarded("mxfp4_extents", [&] {
    required(data, "data");
    required(scales, "scales");
    const tilemul::core::MxExtents extents = tilemul::core::mx_extents(layout, n, k);
    std::ranges::copy(extents.data, data);
    std::ranges::copy(extents.scales, scales);
  });
}

tilemul_status tilemul_mxfp4_quantize(tilemul_context* context, const tilemul_view* from,
                                      const tilemul_view* to,
                                      const tilemul_mxfp4_options* options) {
  return guarded("mxfp4_quantize",
                 [&] { convert(context, from, Accepts::floats, to, Accepts::mxfp4, options); });
}

tilemul_status tilemul_mxfp4_dequantize(tilemul_context* context, const tilemul_view* from,
                                        const tilemul_view* to,
                                        const tilemul_mxfp4_options* options) {
  return guarded("mxfp4_dequantize",
                 [&] { convert(context, from, Accepts::mxfp4, to, Accepts::floats, options); });
}

tilemul_status tilemul_mxfp4_convert(tilemul_context* context, const tilemul_view* from,
                                     const tilemul_view* to, const tilemul_mxfp4_options* options) {
  return guarded("mxfp4_convert",
                 [&] { convert(context, from, Accepts::mxfp4, to, Accepts::mxfp4, options); });
}
