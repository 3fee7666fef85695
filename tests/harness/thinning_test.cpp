#include "harness/thinning.hpp"

#include "harness/mxfp4_regimes.hpp"
#include "harness/scoped_variable.hpp"

#include <gmock/gmock.h>

#include <set>

namespace tilemul::test {
namespace {

std::vector<std::uint64_t> kept_under(int seed) {
  const ScopedVariable variable("TILEMUL_TEST_SEED", std::to_string(seed).c_str());
  return thinned_range(0, 48, 3);
}

TEST(Thinning, KeepsItsShareAndOtherSeedsKeepTheRest) {
  std::set<std::uint64_t> ever;
  for (int seed = 0; seed < 30; ++seed) {
    const std::vector<std::uint64_t> kept = kept_under(seed);
    EXPECT_EQ(kept.size(), 16);
    EXPECT_EQ(kept, kept_under(seed));
    ever.insert(kept.begin(), kept.end());
  }
  EXPECT_EQ(ever.size(), 48);
}

TEST(Thinning, ByThreeStillMeetsEveryFormAndMode) {
  const ScopedVariable three("TILEMUL_TEST_THINNING", "3");
  const ScopedVariable seed("TILEMUL_TEST_SEED", "0");
  std::set<std::pair<bool, bool>> forms;
  for_each_route(Values::integers, DType::f32,
                 [&](const Product& product) { forms.emplace(product.trans_b, product.packed); });
  EXPECT_EQ(forms.size(), 3);
  std::set<std::pair<QuantizeA, bool>> modes;
  for_each_mxfp4_route(Values::integers, [&](const Product& product) {
    modes.emplace(product.quantize_a, product.packed);
  });
  EXPECT_EQ(modes.size(), 6);
}

}  // namespace
}  // namespace tilemul::test
