// A copy into, out of or between layouts of MXFP4. Packing it is one too.
#pragma once

#include <cstdint>
#include <variant>

#include "core/problem.hpp"
#include "core/weights.hpp"

namespace tilemul::core {

struct Conversion {
  // Both have had their flags applied, are [..., K, N] or [K], and are not empty.
  Conversion(const Weights& source, const Weights& destination,
             formats::mx::Rule scale_rule = formats::mx::Rule::even);

  // Floats are [N, K] here, as MXFP4 is.
  using Side = std::variant<Matrix, formats::mx::Matrix>;

  std::int64_t n;
  std::int64_t k;
  Side from;
  Side to;
  formats::mx::Rule rule;
  Batch batch;  // `b` and `scales` are the offsets of `from`, and `y` and `bias` those of `to`
};

}  // namespace tilemul::core
