// Every kernel for GGUF's formats, forced, on whole tiles, on edges and on extreme weights.
#include "api/support.hpp"
#include "harness/gguf_products.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>

namespace tilemul::test {
namespace {

// The kernels in f32 never see the format. So each format takes one of each family, which is enough
// to try its decoder, and one format takes them all.
std::vector<support::KernelInfo> gguf_kernels() {
  std::vector<support::KernelInfo> kernels = support::kernels();
  std::erase_if(kernels, [](const support::KernelInfo& kernel) {
    const bool repeats = kernel.name.find("f32-direct") != std::string::npos && kernel.rows > 1 &&
                         kernel.weights != DType::q4_1;
    return !kernel.is_quantized() || kernel.weights == DType::mxfp4 ||
           format_info(kernel.weights)->has_scaling != 0 || repeats ||
           kernel.quantize_a == QuantizeA::automatic;  // see auto_test.cpp
  });
  return kernels;
}

class GgufKernel : public ::testing::TestWithParam<support::KernelInfo> {
 protected:
  Product product_of(int m, int n, std::int64_t k) const {
    return make_gguf_product(kernel_.weights, {"tile", 1, m, n, k}, Values::integers,
                             kernel_.quantize_a);
  }

  const support::KernelInfo& kernel_ = GetParam();
  const GgufFormat& format_ = gguf_format(kernel_.weights);
  const int rows_ = kernel_.rows;
  const Target target_{kernel_.name, support::context_with_kernel(kernel_)};
  Thinner cases_;
};

INSTANTIATE_TEST_SUITE_P(, GgufKernel, ::testing::ValuesIn(gguf_kernels()),
                         [](const auto& instance) {
                           return test_name_of({instance.param.name, 0});
                         });

TEST_P(GgufKernel, IsForcedAndRightOnEdgesAndExtremes) {
  const int columns = kernel_.columns;
  const Product whole_tile = product_of(rows_, columns, 32);
  const std::string plan = Call(target_, whole_tile).explain();
  EXPECT_TRUE(plan.starts_with(kernel_.name + "\n")) << plan;

  for (const auto& [m, n, k] : {std::array{rows_, columns, 256},
                                {rows_, columns + 17, 288},
                                {2 * rows_ + 1, 19, 32},
                                {rows_ + 1, 3, 8480}}) {
    if (!cases_.keeps_next()) continue;
    Product product = product_of(m, n, k);
    product.a_layout.guard = product.b_layout.guard = product.y_layout.guard =
        n == 19 ? Guard::before : Guard::after;
    expect_in_place_and_packed(target_, product);
  }

  // Sums of 16 bits overflow first where every weight and all of A are at an end of their ranges.
  // Each column repeats one byte.
  if (cases_.keeps_next()) {
    GgufArray weights = filled_blocks(format_.type, {0, 256}, 0);
    for (const std::uint8_t byte : {0xFF, 0x80, 0x7F, 0x00, 0x0F, 0xF0}) {
      const auto row = filled_blocks(format_.type, {1, 256}, byte).bytes;
      weights.bytes.insert(weights.bytes.end(), row.begin(), row.end());
      ++weights.shape[0];
    }
    // In f32, equal terms of that size would all round the same way, which the slack does not allow
    // for.
    const double largest = kernel_.quantize_a == QuantizeA::int8 ? 127 : 1;
    for (const double a : {largest, -largest}) {
      expect_in_place_and_packed(
          target_, gguf_product(filled({rows_, 256}, a), weights, kernel_.quantize_a));
    }
  }

  // Each odd factor must stay in its own column.
  if (cases_.keeps_next()) {
    Product product = product_of(rows_, 17, 256);
    std::int64_t column = 0;
    for (int which = 0; which < std::ssize(format_.halves); ++which) {
      for (const double factor : {0x1p-24, -0x1.ff8p-15, 0.0, 65504.0, kInf, -kInf, kNan}) {
        product.blocks->set_half(++column * 256 / format_.block, which, factor);
      }
    }
    expect_in_place_and_packed(target_, product);
  }
}

}  // namespace
}  // namespace tilemul::test
