// Products with weights that have side arrays.
#pragma once

#include "harness/gguf_products.hpp"

namespace tilemul::test {

// A @ weights^T, with an f32 result. K is a multiple of 32. With integers, int8 leaves A as it is.
inline Product make_scaled_product(ScaledKind kind, const Regime& regime, Values values,
                                   QuantizeA mode) {
  Random random(regime.m * regime.n + regime.k);
  const bool whole = values == Values::integers;
  return {.a = whole ? lossless_integers(random, {regime.m, regime.k}, 1, QuantizeA::int8)
                     : random.reals({regime.m, regime.k}),
          .trans_b = true,
          .y_type = DType::f32,
          .quantize_a = mode,
          .scaled = random_scaled(random, kind, {regime.n, regime.k}, whole)};
}

}  // namespace tilemul::test
