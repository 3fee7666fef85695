// Inputs are never rounded, sums are f32 and blocked, and Y is rounded once to nearest even.
#include "harness/call.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <cmath>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Precision);
TILEMUL_TARGET_SUITE(Subnormals, without_webgpu(all_target_names()));

void expect_all(const Target& target, const Product& product, double expected) {
  for_each_form_of_b(product,
                     [&](const Product& form) { EXPECT_TRUE(gives_all(target, form, expected)); });
}

// A 16-bit sum of ones sticks at 256 or 2048.
TEST_P(Precision, SumsAreNotKeptInSixteenBits) {
  for (const DType type : {DType::f16, DType::bf16}) {
    for (const int m : {1, 17}) {
      for (const int n : {1, 17}) {
        expect_all(target_, {.a = filled({m, 4096}, 1, type), .b = filled({4096, n}, 1, type)},
                   4096);
      }
    }
  }
}

TEST_P(Precision, F16ProductsDoNotOverflow) {
  for (const int m : {1, 63, 64}) {
    Product product{.a = filled({m, 65}, 256, DType::f16), .b = filled({65, 20}, 256, DType::f16)};
    for (int i = 0; i < m; ++i) product.a.at(i, 64) = 1;
    for (int j = 0; j < 20; ++j) {
      for (int p = 32; p < 64; ++p) product.b.at(p, j) = -256;
      product.b.at(64, j) = 1;
    }
    expect_all(target_, product, 1);
  }
}

TEST_P(Precision, F32KeepsAllItsBits) {
  for (const double value : {1024.5, 1 + 0x1p-23}) {
    expect_all(target_, {.a = filled({128, 128}, value), .b = identity(128)}, value);
    expect_all(target_, {.a = identity(128), .b = filled({128, 128}, value)}, value);
  }
}

TEST_P(Precision, AlphaComesAfterTheSumAndBeforeTheRounding) {
  const Array a = filled({7, 64}, 256, DType::f16);
  expect_all(target_, {.a = a, .b = filled({64, 19}, 256, DType::f16), .alpha = 0x1p-20F}, 4);
  // Scaling either operand first would overflow.
  expect_all(target_, {.a = {{1, 2}, {0x1p30, 0}}, .b = {{2, 1}, {0, 0x1p30}}, .alpha = 0x1p120F},
             0);
}

// 257 alone would round to 256, and 256 + 1 to 256 again.
TEST_P(Precision, TheBiasIsAddedBeforeTheRounding) {
  expect_all(target_,
             {.a = filled({7, 257}, 1, DType::bf16),
              .b = filled({257, 19}, 1, DType::bf16),
              .bias = filled({19}, 1, DType::bf16)},
             258);
}

// Sends each value through a product with 1, by rows of several lengths and in a strided Y.
void expect_passed_through(const Target& target, const Array& row, DType y_type) {
  const std::int64_t count = row.shape[1];
  for (const int rows : {1, 35}) {
    const Product product{.a = filled({rows, 1}, 1), .b = row, .y_type = y_type};
    EXPECT_TRUE(is_correct(target, product));
  }
  EXPECT_TRUE(is_correct(
      target, {.a = filled({1, 1}, 1), .b = row, .y_type = y_type, .y_layout = {{2 * count, 2}}}));
  EXPECT_TRUE(is_correct(target, {.a = transposed(row), .b = filled({1, 3}, 1), .y_type = y_type}));
}

// Every tie between neighbours of the type, and the f32 on each side of it.
TEST_P(Precision, YIsRoundedToNearestEven) {
  for (const DType type : {DType::f16, DType::bf16}) {
    std::vector<double> values;
    for (std::uint32_t bits = 0; std::isfinite(decode(type, bits)); ++bits) {
      const double value = decode(type, bits);
      // Past the largest value, the tie with infinity is half of the previous step away.
      const double next = decode(type, bits + 1);
      const double step = std::isinf(next) ? value - decode(type, bits - 1) : next - value;
      const auto tie = static_cast<float>(value + step / 2);
      const double sign = bits % 4 < 2 ? 1 : -1;
      for (const float near : {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, INFINITY)}) {
        values.push_back(sign * near);
      }
    }
    expect_passed_through(target_, {{1, std::ssize(values)}, values}, type);
  }
}

TEST_P(Precision, EverySixteenBitInputIsWidenedExactly) {
  for (const DType type : {DType::f16, DType::bf16}) {
    Array row = filled({1, 65536}, 0, type);
    for (std::uint32_t bits = 0; bits < 65536; ++bits) row.values[bits] = decode(type, bits);
    expect_passed_through(target_, row, DType::f32);
    EXPECT_TRUE(
        gives(target_, {.a = filled({1, 1}, 0), .b = filled({1, 65536}, 0), .bias = row}, row));
  }
}

TEST_P(Subnormals, AreHonouredOnEveryRoute) {
  for (const Regime& regime : {Regime{"row", 1, 1, 37, 41}, Regime{"column", 1, 37, 1, 41},
                               Regime{"panels", 1, 70, 37, 41}, Regime{"deep", 1, 2, 3, 17000}}) {
    const auto product = [&](double a, double b, DType type) {
      return Product{.a = filled({regime.m, regime.k}, a, type),
                     .b = filled({regime.k, regime.n}, b, type)};
    };
    const auto k = static_cast<double>(regime.k);
    expect_all(target_, product(0x1p-149, 0x1p100, DType::f32), k * 0x1p-49);
    expect_all(target_, product(0x1p100, 0x1p-149, DType::f32), k * 0x1p-49);
    expect_all(target_, product(0x1p-100, 0x1p-49, DType::f32), k * 0x1p-149);
    expect_all(target_, product(0x1p-24, 1, DType::f16), k * 0x1p-24);
    expect_all(target_, product(1, 0x1p-24, DType::f16), k * 0x1p-24);
  }
}

constexpr std::int64_t kLongSum = 1 << 20;

// An unblocked f32 sum of this length is off by about 1e-4. So that wide results stay affordable,
// the rows of an operand are overlapping windows on one sequence.
void expect_accurate_long_sums(const Target& target, std::int64_t m, std::int64_t n, DType type,
                               bool trans_b, bool packed) {
  Random random(1);
  const Array a_line = random.reals({kLongSum + m}, type, 0, 1);
  const Array b_line = random.reals({2 * kLongSum + 2 * n}, type, 0, 1);
  const Operand a_memory(target, a_line);
  const Operand b_memory(target, b_line);
  const Operand y(target, {m, n}, DType::f32);
  const Shape b_strides = trans_b ? Shape{1, 2} : Shape{2, 1};
  const Device device = target.context.device();
  const View a(a_memory.view().c_view().data, type, {m, kLongSum}, {1, 1}, device);
  const View b(b_memory.view().c_view().data, type, {kLongSum, n}, b_strides, device);
  if (packed) {
    matmul(target.context, a, pack(target.context, b), y.view());
  } else {
    matmul(target.context, a, b, y.view());
  }

  Array result = y.fetch();
  for (const auto& [i, j] :
       {std::pair<std::int64_t, std::int64_t>{0, 0}, {m / 2, n / 2}, {m - 1, n - 1}}) {
    const double* x = &a_line.values[i];
    const double* w = &b_line.values[j * b_strides[1]];
    const std::int64_t w_stride = b_strides[0];
    double exact = 0;
    for (std::int64_t p = 0; p < kLongSum; ++p) exact += x[p] * w[p * w_stride];
    EXPECT_LT(std::abs(result.at(i, j) - exact), 1e-5 * exact)
        << "element " << i << ", " << j << " of\n"
        << explain(target.context, a, b, y.view());
  }
}

TEST_P(Precision, LongSumsAreBlockedOnEveryRoute) {
  struct Case {
    int m;
    int n;
    DType type;
  };
  Thinner cases = thinner_beside_forms();
  Thinner forms(is_thinned() ? 3 : 1, "forms");
  for (const auto& [m, n, type] :
       {Case{1, 1, DType::f32}, Case{9, 1, DType::f32}, Case{1, 17, DType::f32},
        Case{1, 17, DType::f16}, Case{5, 17, DType::bf16}, Case{37, 35, DType::f32}}) {
    if (!cases.keeps_next()) continue;
    SCOPED_TRACE(to_string({m, n}) + " " + name_of(type));
    for (int form = 0; form < 3; ++form) {
      if (!forms.keeps_next()) continue;
      expect_accurate_long_sums(target_, m, n, type, /*trans_b=*/form == 1, /*packed=*/form == 2);
    }
  }
  if (is_thinned()) return;
  // Long rows of B are read a few at a time, so this sum has the most pieces.
  expect_accurate_long_sums(target_, 1, 530, DType::f32, /*trans_b=*/false, /*packed=*/false);
}

// Instructions that multiply pairs may round worse than IEEE says. This is small enough to emulate.
TEST_P(Precision, LongSumsOfPairsStayAccurate) {
  for (const int m : {1, 4}) {
    expect_accurate_long_sums(target_, m, 3, DType::bf16, /*trans_b=*/true, /*packed=*/false);
  }
  expect_accurate_long_sums(target_, 4, 3, DType::bf16, /*trans_b=*/false, /*packed=*/true);
}

}  // namespace
}  // namespace tilemul::test
