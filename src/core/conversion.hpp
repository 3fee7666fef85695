// A copy of weights from one form to another: packing, unpacking, quantising, dequantising, or a
// change of layout.
#pragma once

#include <cstdint>
#include <variant>

#include "core/problem.hpp"
#include "core/weights.hpp"
#include "formats/mxfp4.hpp"

namespace tilemul::core {

// The other side of its Conversion is strided floats of the same type.
struct PackedFloats {
  std::byte* data;
  PackedLayout layout;
};

struct Conversion {
  // Both have had their flags applied, are [..., K, N] or [K], and are not empty.
  Conversion(const Weights& source, const Weights& destination,
             formats::mx::Rule scale_rule = formats::mx::Rule::even);

  // Floats are [N, K] here, as quantised weights are.
  using Side = std::variant<Matrix, PackedFloats, formats::QuantizedMatrix>;

  // Null if it is between floats.
  const formats::Descriptor* format() const;

  // These three are for a copy between floats.
  bool packs() const { return std::holds_alternative<PackedFloats>(to); }
  const PackedFloats& packed() const { return std::get<PackedFloats>(packs() ? to : from); }
  Matrix strided() const { return std::get<Matrix>(packs() ? from : to).transposed(); }  // [K, N]

  std::int64_t n;
  std::int64_t k;
  Side from;
  Side to;
  formats::mx::Rule rule;
  // `b`, `scales` and `modifiers` are the offsets of `from`, and `y`, `bias` and `a` those of `to`.
  Batch batch;
};

}  // namespace tilemul::core
