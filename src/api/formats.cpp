// The C ABI for the formats of quantised weights.
#include <algorithm>

#include "api/boundary.hpp"
#include "core/conversion.hpp"
#include "formats/list.hpp"

namespace tilemul::api {
namespace {

using core::Accepts;

constexpr auto kVariantInfos =
    formats::for_all_formats([]<class Definition>(Definition, int index) {
      constexpr bool kHasEncoder = requires {
        &Definition::encode;
      };
      const formats::Descriptor& format = formats::kFormats[index];
      const bool is_fixed = !format.has_side_arrays() || format.sides.has_e4m3_scales;
      return tilemul_format{.name = format.name,
                            .dtype = format.dtype,
                            .gguf_type = format.gguf_type,
                            .block = format.block,
                            .block_bytes = format.block_bytes,
                            .group = is_fixed ? format.group : 0,
                            // MXFP4 has rules in place of an encoder.
                            .can_quantize = kHasEncoder || format.dtype == TILEMUL_MXFP4,
                            .has_scaling = format.has_side_arrays()};
    });

constexpr auto kFormatInfos = [] {
  constexpr auto kIsListed = &formats::Descriptor::is_first_variant;
  std::array<tilemul_format, std::ranges::count_if(formats::kFormats, kIsListed)> infos{};
  std::ranges::unique_copy(kVariantInfos, infos.begin(), {}, &tilemul_format::dtype);
  return infos;
}();

[[noreturn]] void refuse_to_quantize(const formats::Descriptor& wanted) {
  std::string names;
  for (const tilemul_format& format : kFormatInfos) {
    if (format.can_quantize != 0) names += core::concat(names.empty() ? "" : ", ", format.name);
  }
  core::fail(TILEMUL_UNSUPPORTED_TYPE, "to is ", wanted.name,
             ", but only these can be made: ", names);
}

struct Request {
  void* stream;
  const tilemul_executor* executor;
  formats::mx::Rule rule = formats::mx::Rule::even;
  bool only_mxfp4 = false;
};

Request request_of(const tilemul_quantize_options* given) {
  const auto options = read_options<tilemul_quantize_options>(given, TILEMUL_QUANTIZE_OPTIONS_INIT);
  return {options.stream, options.executor};
}

Request request_of(const tilemul_mxfp4_options* given) {
  const auto options = read_options<tilemul_mxfp4_options>(given, TILEMUL_MXFP4_OPTIONS_INIT);
  if (options.rule < 0 || options.rule >= formats::mx::kRuleCount) {
    core::refuse("rule is ", options.rule, ", outside 0 to ", formats::mx::kRuleCount - 1);
  }
  if (options.reserved != 0) core::refuse("options.reserved is ", options.reserved, ", and not 0");
  return {options.stream, options.executor, static_cast<formats::mx::Rule>(options.rule), true};
}

void convert(tilemul_context* context, const tilemul_view* from_view, Accepts from_accepts,
             const tilemul_view* to_view, Accepts to_accepts, const Request& request) {
  core::Backend& backend = *required(context, "context").backend;
  const core::Resources resources = resources_of(*context, request.executor, request.stream);
  core::Weights from(from_view, {"from", "from.scales", "from.zeros", "from.tensor_scale"},
                     from_accepts);
  core::Weights to(to_view, {"to", "to.scales", "to.zeros", "to.tensor_scale"}, to_accepts);
  for (core::Weights* side : {&from, &to}) {
    if (request.only_mxfp4 && side->is_quantized() && side->source->dtype != TILEMUL_MXFP4) {
      core::fail(TILEMUL_UNSUPPORTED_TYPE, side->name, " is ", type_name(*side),
                 ", but must be mxfp4");
    }
    side->require_unpacked();
    side->for_each_array([&](const core::Array& array) {
      array.require_device(backend.device());
      array.require_data();
    });
  }
  if (to.is_quantized() && kVariantInfos[to.format->index].can_quantize == 0)
    refuse_to_quantize(*to.format);
  if (!std::ranges::equal(from.dims(), to.dims())) {
    core::refuse(describe(from), ", but ", describe(to));
  }
  core::require_separate_output(to, from);
  if (from.empty) return;
  for (core::Weights* side : {&from, &to}) side->apply_flags(true, false);
  backend.convert(core::Conversion(from, to, request.rule), resources);
}

}  // namespace
}  // namespace tilemul::api

using tilemul::api::convert;
using tilemul::api::guarded;
using tilemul::api::kFormatInfos;
using tilemul::api::request_of;
using tilemul::api::required;
using tilemul::core::Accepts;

const tilemul_format* tilemul_format_at(size_t index) {
  return index < kFormatInfos.size() ? &kFormatInfos[index] : nullptr;
}

const tilemul_format* tilemul_format_info(tilemul_dtype dtype) {
  return tilemul_format_at(std::ranges::find(kFormatInfos, dtype, &tilemul_format::dtype) -
                           kFormatInfos.begin());
}

tilemul_status tilemul_quantize(tilemul_context* context, const tilemul_view* from,
                                const tilemul_view* to, const tilemul_quantize_options* options) {
  return guarded("quantize", [&] {
    convert(context, from, Accepts::floats, to, Accepts::quantized, request_of(options));
  });
}

tilemul_status tilemul_dequantize(tilemul_context* context, const tilemul_view* from,
                                  const tilemul_view* to, const tilemul_quantize_options* options) {
  return guarded("dequantize", [&] {
    convert(context, from, Accepts::quantized, to, Accepts::floats, request_of(options));
  });
}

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
  return guarded("mxfp4_quantize", [&] {
    convert(context, from, Accepts::floats, to, Accepts::quantized, request_of(options));
  });
}

tilemul_status tilemul_mxfp4_dequantize(tilemul_context* context, const tilemul_view* from,
                                        const tilemul_view* to,
                                        const tilemul_mxfp4_options* options) {
  return guarded("mxfp4_dequantize", [&] {
    convert(context, from, Accepts::quantized, to, Accepts::floats, request_of(options));
  });
}

tilemul_status tilemul_mxfp4_convert(tilemul_context* context, const tilemul_view* from,
                                     const tilemul_view* to, const tilemul_mxfp4_options* options) {
  return guarded("mxfp4_convert", [&] {
    convert(context, from, Accepts::quantized, to, Accepts::quantized, request_of(options));
  });
}
