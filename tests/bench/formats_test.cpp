// The weights that the command makes in each format, and the checks of the ways to round A.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "bench/operands/reference.hpp"
#include "bench/workloads/workload.hpp"

namespace tilemul::bench {
namespace {

std::vector<double> weights_of(const Case& problem, const Operands& operands) {
  const WeightFormat& format = *problem.b.format;
  std::vector<double> weights(problem.b.elements());
  for (std::int64_t first = 0; first < std::ssize(weights); first += format.block) {
    format.decode(operands.b.bytes().data() + format.bytes_of(first), &weights[first]);
  }
  return weights;
}

// Y as a contender that rounds A in this way would write it.
std::vector<float> product(Case problem, const Operands& operands, Quantization quantize_a) {
  problem.quantize_a = quantize_a;
  const Reference reference(problem, operands);
  std::vector<float> y(problem.y.elements());
  for (const Reference::Element& element : reference.elements()) {
    y[element.index] = static_cast<float>(element.value);
  }
  return y;
}

bool passes(Case problem, const Operands& operands, Quantization declared,
            const std::vector<float>& y) {
  problem.quantize_a = declared;
  return Reference(problem, operands).check(std::as_bytes(std::span(y)), {}).fault.empty();
}

TEST(WeightFormats, AreFoundHoweverTheyAreSpelt) {
  for (const char* name : {"q4_k", "Q4_K", " q4k", "Q4-K"}) {
    EXPECT_STREQ(shape_case("1x2x256", name, false).b.type_name(), "q4_k");
  }
  EXPECT_EQ(find_format("q4_k_m"), nullptr);
}

TEST(RandomBlocks, AreCentredAndOfUnitSizeOnAnyNumberOfThreads) {
  for (const WeightFormat& format : weight_formats()) {
    Case problem = quantized_case("", format, {1, 96, 1024});
    set_layout(problem, Layout::gguf);
    const std::vector<double> weights = weights_of(problem, Operands(problem, 1));
    const auto count = static_cast<double>(weights.size());
    EXPECT_NEAR(std::accumulate(weights.begin(), weights.end(), 0.0) / count, 0, 0.05)
        << format.name;
    EXPECT_NEAR(std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0) / count, 1,
                0.15)
        << format.name;
    EXPECT_TRUE(weights == weights_of(problem, Operands(problem, 2))) << format.name;
  }
}

TEST(FormatReference, TellsGgmlsRoundingsFromOursAndFromNone) {
  using enum Quantization;
  for (const auto& [type, declared] : {std::pair{"q4_0", q8_0}, {"q4_1", q8_1}, {"q4_k", q8_k}}) {
    const Case problem = layer_case("", type, {8, 64, 512});
    const Operands operands(problem, 1);
    EXPECT_TRUE(passes(problem, operands, declared, product(problem, operands, declared))) << type;
    EXPECT_FALSE(passes(problem, operands, declared, product(problem, operands, none))) << type;
    EXPECT_FALSE(passes(problem, operands, int8, product(problem, operands, declared))) << type;
  }
}

TEST(FormatReference, AutoAllowsInt8AndBf16ButNothingCoarser) {
  using enum Quantization;
  constexpr std::int64_t kSide = 32;
  constexpr std::int64_t kDepth = 4096;
  const Case problem = layer_case("", "q6_k", {kSide, kSide, kDepth});
  const Operands operands(problem, 1);
  EXPECT_TRUE(passes(problem, operands, automatic, product(problem, operands, none)));
  EXPECT_TRUE(passes(problem, operands, automatic, product(problem, operands, int8)));
  EXPECT_FALSE(passes(problem, operands, automatic, product(problem, operands, mxfp4)));

  const auto rounded = [](double value) {
    return formats::bf16_to_float(formats::float_to_bf16(static_cast<float>(value)));
  };
  std::vector<double> a(kSide * kDepth);
  std::vector<double> b = weights_of(problem, operands);
  for (std::size_t i = 0; i < a.size(); ++i) {
    a[i] = rounded(load(Type::f32, &operands.a.bytes()[4 * i]));
    b[i] = rounded(b[i]);
  }
  const auto in_bf16 = [&](std::int64_t depth) {
    std::vector<float> y(kSide * kSide);
    for (std::int64_t i = 0; i < std::ssize(y); ++i) {
      const double* row = &a[i / kSide * kDepth];
      y[i] = static_cast<float>(std::inner_product(row, row + depth, &b[i % kSide * kDepth], 0.0));
    }
    return y;
  };
  EXPECT_TRUE(passes(problem, operands, automatic, in_bf16(kDepth)));
  EXPECT_FALSE(passes(problem, operands, automatic, in_bf16(kDepth - 4)));
}

}  // namespace
}  // namespace tilemul::bench
