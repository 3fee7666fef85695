// Offsets are 64-bit, and memory that a call has no need of is not read.
#include "harness/call.hpp"
#include "harness/mapping.hpp"
#include "harness/targets.hpp"

#include <algorithm>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_CPU_TARGETS(Addresses);

constexpr std::int64_t kFar = std::int64_t{1} << 30;

// Three rows of four floats, 2^30 elements apart. Row i holds i + 1. The rest is inaccessible.
class FarRows {
 public:
  FarRows() {
    for (int i = 0; i < 3; ++i) {
      mapping_.protect(i * kFar * sizeof(float), 4 * sizeof(float), PROT_READ | PROT_WRITE);
      std::fill_n(row(i), 4, static_cast<float>(i + 1));
    }
  }
  float* row(int i) const { return mapping_.data<float>() + i * kFar; }
  View view() const { return {row(0), {3, 4}, {kFar, 1}}; }

 private:
  Mapping mapping_{3 * kFar * sizeof(float), PROT_NONE};
};

std::vector<double> far_product(const Target& target, const View& a, const View& b,
                                const MatmulOptions& options = {}) {
  const Dims shape = result_shape(a, b, options);
  const Operand y(target, Shape(shape.begin(), shape.end()), DType::f32);
  matmul(target.context, a, b, y.view(), options);
  return y.fetch().values;
}

TEST_P(Addresses, InputsWithFarApartRows) {
  using Values = std::vector<double>;
  const FarRows far;
  const Operand ones(target_, filled({4}, 1));
  const Operand three_ones(target_, filled({3}, 1));
  const View reversed(far.row(2), {3, 4}, {-kFar, 1});
  const View batch(far.row(0), {3, 4, 1}, {kFar, 1, 1});
  EXPECT_EQ(far_product(target_, far.view(), ones.view()), (Values{4, 8, 12}));
  EXPECT_EQ(far_product(target_, reversed, ones.view()), (Values{12, 8, 4}));
  EXPECT_EQ(far_product(target_, ones.view(), batch), (Values{4, 8, 12}));
  EXPECT_EQ(far_product(target_, three_ones.view(), far.view()), Values(4, 6));
  EXPECT_EQ(far_product(target_, three_ones.view(), pack(target_.context, far.view())),
            Values(4, 6));
  EXPECT_EQ(far_product(target_, far.view(), far.view(), {.trans_a = true}), Values(16, 14));
  EXPECT_EQ(far_product(target_, far.view(), far.view(), {.trans_b = true}),
            (Values{4, 8, 12, 8, 16, 24, 12, 24, 36}));
}

TEST_P(Addresses, ResultAndBiasWithFarApartRows) {
  const FarRows far;
  matmul(target_.context, Operand(target_, filled({3, 5}, 1)).view(),
         Operand(target_, filled({5, 4}, 2)).view(), far.view(), {.bias = far.view()});
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(std::vector(far.row(i), far.row(i) + 4), std::vector(4, 11.0F + i));
  }
}

TEST_P(Addresses, BetaOfZeroNeverReadsTheBias) {
  const Mapping inaccessible(sizeof(float) * 17 * 33, PROT_NONE);
  Call call(target_, {.a = filled({17, 5}, 1), .b = filled({5, 33}, 1), .beta = 0});
  call.options.bias = View(inaccessible.data<float>(), {17, 33});
  EXPECT_TRUE(same_bits(call.result(), filled({17, 33}, 5)));
}

}  // namespace
}  // namespace tilemul::test
