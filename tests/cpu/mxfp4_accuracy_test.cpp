// The error of each mode on normal data, as docs/mxfp4.md gives it.
#include <gtest/gtest.h>

#include <tilemul/tilemul.hpp>

#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

namespace tilemul::test {
namespace {

constexpr std::int64_t kM = 32;
constexpr std::int64_t kN = 128;
constexpr std::int64_t kK = 4096;

std::vector<double> product_of(const std::vector<float>& a, const std::vector<float>& b) {
  std::vector<double> y(kM * kN);
  for (std::int64_t i = 0; i < kM * kN; ++i) {
    const float* row = &a[i / kN * kK];
    const float* column = &b[i % kN * kK];
    for (std::int64_t k = 0; k < kK; ++k) y[i] += double{row[k]} * column[k];
  }
  return y;
}

double relative_rms_error(const std::vector<float>& y, const std::vector<double>& exact) {
  double error = 0;
  for (std::size_t i = 0; i < y.size(); ++i) error += std::pow(y[i] - exact[i], 2);
  return std::sqrt(error / std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0));
}

TEST(Mxfp4Accuracy, OfEachModeOnNormalData) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> a(kM * kK);
  std::vector<float> b(kN * kK);
  for (float& x : a) x = normal(random);
  for (float& x : b) x = normal(random);

  const Context cpu;
  std::vector<std::uint8_t> codes(b.size() / 2);
  std::vector<std::uint8_t> scales(b.size() / 32);
  const View weights = mxfp4::view(mxfp4::Layout::standard, codes.data(), scales.data(), {kN, kK});
  mxfp4::quantize(cpu, {b.data(), {kN, kK}}, weights);
  const std::vector<double> original = product_of(a, b);
  mxfp4::dequantize(cpu, weights, {b.data(), {kN, kK}});
  const std::vector<double> dequantized = product_of(a, b);

  struct Expected {
    QuantizeA mode;
    double added;
    double total;
  };
  for (const Expected& expected :
       {Expected{QuantizeA::none, 2.3e-7, 0.114}, Expected{QuantizeA::int8, 0.0053, 0.114},
        Expected{QuantizeA::mxfp4, 0.111, 0.158}}) {
    std::vector<float> y(kM * kN);
    matmul(cpu, {a.data(), {kM, kK}}, weights, {y.data(), {kM, kN}},
           {.trans_b = true, .quantize_a = expected.mode});
    const double added = relative_rms_error(y, dequantized);
    const double total = relative_rms_error(y, original);
    std::printf("quantize_a %d: %.3g added, %.3g in all\n", static_cast<int>(expected.mode), added,
                total);
    EXPECT_NEAR(added, expected.added, 0.25 * expected.added);
    EXPECT_NEAR(total, expected.total, 0.05 * expected.total);
  }
}

}  // namespace
}  // namespace tilemul::test
