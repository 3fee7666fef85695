// Products with weights in GGUF's formats.
#pragma once

#include "harness/call.hpp"
#include "harness/mxfp4.hpp"
#include "harness/regimes.hpp"

#include <utility>

namespace tilemul::test {

inline constexpr std::array kGgufModes = {QuantizeA::none, QuantizeA::int8};

// A @ weights^T, with an f32 result.
inline Product gguf_product(Array a, GgufArray weights, QuantizeA mode) {
  return {.a = std::move(a),
          .trans_b = true,
          .y_type = DType::f32,
          .quantize_a = mode,
          .blocks = std::move(weights)};
}

// K is rounded up to whole blocks. With integers, int8 leaves A as it is.
inline Product make_gguf_product(DType type, const Regime& regime, Values values, QuantizeA mode) {
  Random random(regime.m * regime.n + regime.k);
  const std::int64_t k = regime.k + (-regime.k & (gguf_format(type).block - 1));
  const bool whole = values == Values::integers;
  Array a = whole ? lossless_integers(random, {regime.m, k}, 1, QuantizeA::int8)
                  : random.reals({regime.m, k});
  return gguf_product(std::move(a), random_blocks(random, type, {regime.n, k}, whole), mode);
}

inline void expect_in_place_and_packed(const Target& target, Product product) {
  const Reference expected = reference(product);
  for (const bool packed : {false, true}) {
    product.packed = packed;
    EXPECT_TRUE(is_correct(target, product, expected));
  }
}

}  // namespace tilemul::test
