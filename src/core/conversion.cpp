#include "core/conversion.hpp"

#include <algorithm>

namespace tilemul::core {
namespace {

Conversion::Side side_of(const Weights& array) {
  if (array.is_quantized()) return array.quantized_matrix();
  if (array.packed) return PackedFloats{array.data, packed_layout_of(*array.source)};
  // A lone column counts as contiguous.
  const std::int64_t column_stride =
      columns_of(array.dims()) == 1 ? array.element_size : array.strides[array.rank - 1];
  return Matrix{array.data, array.type, column_stride, array.strides[std::max(array.rank - 2, 0)]};
}

}  // namespace

Conversion::Conversion(const Weights& source, const Weights& destination,
                       formats::mx::Rule scale_rule)
    : n(columns_of(source.dims())),
      k(depth_of(source.dims())),
      from(side_of(source)),
      to(side_of(destination)),
      rule(scale_rule) {
  for (int axis = 0; axis + 2 < source.rank; ++axis) {
    batch.append({source.shape[axis],
                  {.a = destination.modifier_stride(axis),
                   .b = source.strides[axis],
                   .y = destination.strides[axis],
                   .bias = destination.scale_stride(axis),
                   .scales = source.scale_stride(axis),
                   .modifiers = source.modifier_stride(axis)}});
  }
}

const formats::Descriptor* Conversion::format() const {
  for (const Side* side : {&from, &to}) {
    if (const auto* weights = std::get_if<formats::QuantizedMatrix>(side)) return weights->format;
  }
  return nullptr;
}

}  // namespace tilemul::core
