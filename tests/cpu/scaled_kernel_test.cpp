// Every kernel for the formats with side arrays, forced, on whole tiles, edges and extreme weights.
#include "api/support.hpp"
#include "harness/scaled_products.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>

namespace tilemul::test {
namespace {

// The kernels in f32 see only how a format folds, so two formats take them all for the two ways
// that GGUF's formats lack.
std::vector<support::KernelInfo> scaled_kernels() {
  std::vector<support::KernelInfo> kernels = support::kernels();
  std::erase_if(kernels, [](const support::KernelInfo& kernel) {
    const bool takes_all =
        kernel.weights == DType::fp8 || kernel.name.find("int4-zeros") != std::string::npos;
    const bool repeats = kernel.name.find("f32-direct") != std::string::npos && kernel.rows > 1;
    return std::ranges::count(kScaledTypes, kernel.weights) == 0 || (repeats && !takes_all) ||
           kernel.quantize_a == QuantizeA::automatic;  // see auto_test.cpp
  });
  return kernels;
}

class ScaledKernel : public ::testing::TestWithParam<support::KernelInfo> {
 protected:
  Product product_of(int m, int n, std::int64_t k, int groups = 1) const {
    const std::int64_t group = kernel_.group * (kernel_.weights == DType::nvfp4 ? 1 : groups);
    return make_scaled_product({kernel_.weights, group, kernel_.has_zeros}, {"tile", 1, m, n, k},
                               Values::integers, kernel_.quantize_a);
  }

  const support::KernelInfo& kernel_ = GetParam();
  const int rows_ = kernel_.rows;
  const Target target_{kernel_.name, support::context_with_kernel(kernel_)};
  Thinner cases_;
};

INSTANTIATE_TEST_SUITE_P(, ScaledKernel, ::testing::ValuesIn(scaled_kernels()),
                         [](const auto& instance) {
                           return test_name_of({instance.param.name, 0});
                         });

TEST_P(ScaledKernel, IsForcedAndRightOnEdgesAndExtremes) {
  const int columns = kernel_.columns;
  const std::string plan = Call(target_, product_of(rows_, columns, 64)).explain();
  EXPECT_TRUE(plan.starts_with(kernel_.name + "\n")) << plan;

  for (const auto& [m, n, k, groups] : {std::array{rows_, columns, 256, 1},
                                        {rows_, columns + 17, 288, 3},
                                        {2 * rows_ + 1, 19, 64, 1},
                                        {rows_ + 1, 3, 8480, 5}}) {
    if (!cases_.keeps_next()) continue;
    Product product = product_of(m, n, k, groups);
    product.a_layout.guard = product.b_layout.guard = product.y_layout.guard =
        product.scaled->scales.layout.guard = n == 19 ? Guard::before : Guard::after;
    expect_in_place_and_packed(target_, product);
  }

  // Sums of 16 bits overflow first where every code and all of A are at an end of their ranges.
  if (cases_.keeps_next()) {
    constexpr std::array<std::uint8_t, 7> kBytes{0xFF, 0x80, 0x7F, 0x00, 0x0F, 0xF0, 0x77};
    Product product = product_of(rows_, kBytes.size(), 64);
    std::vector<std::uint8_t>& codes = product.scaled->codes;
    for (std::size_t i = 0; i < codes.size(); ++i)
      codes[i] = kBytes[i * kBytes.size() / codes.size()];
    const double largest = kernel_.quantize_a == QuantizeA::int8 ? 127 : 1;
    for (const double a : {largest, -largest}) {
      product.a = filled({rows_, 64}, a);
      expect_in_place_and_packed(target_, product);
    }
  }

  // Each odd scale must stay in its own column. Those with all 24 bits, or near the ends of f32,
  // must lose nothing on the way.
  if (cases_.keeps_next()) {
    Product product = product_of(rows_, 17, 64);
    ScaledArray& weights = *product.scaled;
    if (weights.type == DType::nvfp4) weights.modifiers = {filled({17, 1}, 1)};
    Side& factors = weights.type == DType::nvfp4 ? *weights.modifiers : weights.scales;
    factors.type = DType::f32;
    std::int64_t column = 0;
    for (const double factor :
         {0x1.fffffep0, -0x1.234566p-120, 0x1.8p103, 0.0, kInf, -kInf, kNan}) {
      ++column;
      for (int group = 0; group < factors.shape[1]; ++group) factors.at(column, group) = factor;
    }
    expect_in_place_and_packed(target_, product);
  }
}

}  // namespace
}  // namespace tilemul::test
