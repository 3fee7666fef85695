#include "core/conversion.hpp"

namespace tilemul::core {
namespace {

Conversion::Side side_of(const Weights& array) {
  if (array.is_mxfp4()) return array.mx_matrix();
  if (array.rank == 1) return Matrix{array.data, array.type, 0, array.strides[0]};
  return Matrix{array.data, array.type, array.strides[array.rank - 1],
                array.strides[array.rank - 2]};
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
                  {.a = 0,
                   .b = source.strides[axis],
                   .y = destination.strides[axis],
                   .bias = destination.scale_stride(axis),
                   .scales = source.scale_stride(axis)}});
  }
}

}  // namespace tilemul::core
