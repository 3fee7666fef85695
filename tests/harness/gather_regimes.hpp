// Calls of gather_matmul, with groups of rows that range from empty to huge.
#pragma once

#include "harness/regimes.hpp"

namespace tilemul::test {

struct GatherRegime {
  const char* name;
  Shape groups;  // the number of rows that each expert gets
  std::int64_t n;
  std::int64_t k;
};

std::vector<GatherRegime> gather_regimes();

struct WeightKind {
  DType type;
  QuantizeA mode = QuantizeA::none;
};

inline constexpr std::array<WeightKind, 5> kWeightKinds = {{{DType::f32},
                                                            {DType::bf16},
                                                            {DType::mxfp4},
                                                            {DType::mxfp4, QuantizeA::int8},
                                                            {DType::mxfp4, QuantizeA::mxfp4}}};

// The weights are [E, N, K], the bias [E, N] and the result f32.
Product make_gather(const GatherRegime& regime, Values values, const WeightKind& kind);

// Visits each regime with each kind of weights, in place and packed.
void for_each_gather_route(Values values, const std::function<void(const Product&)>& visit);

}  // namespace tilemul::test
