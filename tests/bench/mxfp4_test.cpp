// The command's own MXFP4: its definitions, the inputs that it makes, and the check of each mode.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "bench/operands/blocks.hpp"
#include "bench/operands/fill.hpp"
#include "bench/operands/reference.hpp"

namespace tilemul::bench {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::StartsWith;

constexpr std::array kLayouts{Layout::standard, Layout::aiter, Layout::gguf, Layout::nvidia};
constexpr std::array kQuantizations{Quantization::none, Quantization::int8, Quantization::mxfp4,
                                    Quantization::q8_0};

const WeightFormat& mxfp4() {
  return *find_format("mxfp4");
}

Mxfp4Block quantized(const std::array<float, kBlockSize>& values) {
  return Mxfp4Block::quantize(values);
}

TEST(Mxfp4Block, TiesGoToTheEvenCodeAndLargeValuesSaturate) {
  const Mxfp4Block block = quantized({0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -0.1F, 0.26F, -6.9F});
  EXPECT_EQ(block.scale, 127);
  EXPECT_THAT(std::vector(block.codes.begin(), block.codes.begin() + 11),
              ElementsAre(0, 2, 2, 4, 4, 6, 6, 8, 1, 15, 0));
}

TEST(Mxfp4Block, ScalesFollowTheEvenRule) {
  for (const auto& [largest, scale] :
       {std::pair{4.0F, 127}, {6.96875F, 127}, {-7.0F, 128}, {1.0F, 125}, {0.0F, 0}, {1e-40F, 0}}) {
    EXPECT_EQ(quantized({largest}).scale, scale) << largest;
  }
}

TEST(Mxfp4Block, DecodesCodesAndEdgeScales) {
  std::array<double, kBlockSize> values{};
  Mxfp4Block{128, {1, 2, 3, 4, 5, 6, 7, 9, 15}}.dequantize(values);
  EXPECT_THAT(std::vector(values.begin(), values.begin() + 10),
              ElementsAre(1, 2, 3, 4, 6, 8, 12, -1, -12, 0));
  Mxfp4Block{0, {2}}.dequantize(values);
  EXPECT_EQ(values[0], 0x1p-127);
  Mxfp4Block{255, {}}.dequantize(values);
  EXPECT_THAT(values, Each(testing::IsNan()));
}

TEST(RoundBlock, Int8DoubtsOnlyTiesThatRoundingDecides) {
  std::array<double, kBlockSize> values{127, 0.5, 1.5, -2.5, 3.4};
  EXPECT_THAT(round_block(Quantization::int8, values), Each(0));
  EXPECT_THAT(std::vector(values.begin(), values.begin() + 5), ElementsAre(127, 0, 2, -2, 3));

  values = {3, 1.5, 1};
  const double step = 3.0F / 127;
  const std::vector doubts = round_block(Quantization::int8, values);
  EXPECT_THAT(std::vector(values.begin(), values.begin() + 3),
              ElementsAre(127 * step, 64 * step, 42 * step));
  EXPECT_THAT(std::vector(doubts.begin(), doubts.begin() + 3), ElementsAre(0, step, 0));

  values = {3};
  round_block(Quantization::q8_0, values);
  EXPECT_EQ(values[0], 127 * 0x1.83p-6);
}

TEST(BlockStorage, EachBlockHasBytesOfItsOwn) {
  for (const Layout layout : kLayouts) {
    const BlockStorage storage(mxfp4(), layout, 144, 320);
    std::set<std::int64_t> used;
    for (int row = 0; row < 144; ++row) {
      for (int block = 0; block < 10; ++block) {
        used.insert(storage.scale_at(row, block));
        for (int byte = 0; byte < 16; ++byte) used.insert(storage.codes_at(row, block) + byte);
      }
    }
    EXPECT_EQ(used.size(), 144 * 10 * 17) << name_of(layout);
    EXPECT_LT(*used.rbegin(), storage.bytes());
  }
}

TEST(BlockStorage, ShuffledLayoutsHaveTheirPublishedOffsets) {
  const BlockStorage aiter(mxfp4(), Layout::aiter, 144, 448);
  EXPECT_EQ(aiter.codes_at(51, 13), 3 * 16 * 224 + 13 * 256 + 3 * 16);
  EXPECT_EQ(aiter.scale_at(51, 13) - aiter.scales_offset(), 32 * 16 + 256 + 64 + 3 * 4 + 2 + 1);
  const BlockStorage nvidia(mxfp4(), Layout::nvidia, 200, 448);
  EXPECT_EQ(nvidia.scale_at(195, 13) - nvidia.scales_offset(), (4 + 3) * 512 + 3 * 16 + 2 * 4 + 1);
}

// Y as a contender that quantises A in this way would write it.
std::vector<std::byte> bf16_product(Case problem, const Operands& operands,
                                    Quantization quantize_a) {
  problem.quantize_a = quantize_a;
  const Reference reference(problem, operands);
  std::vector<std::byte> y(problem.y.bytes());
  for (const Reference::Element& element : reference.elements()) {
    formats::store(Type::bf16, &y[2 * element.index], static_cast<float>(element.value));
  }
  return y;
}

TEST(Mxfp4Reference, IsTheProductOfTheQuantisedNormalDataInEveryLayout) {
  Case problem = quantized_case("", mxfp4(), {3, 272, 320});
  problem.quantize_a = Quantization::mxfp4;
  const auto rounded = [](Input input) {
    input.format = nullptr;
    std::vector<std::byte> bytes(input.bytes());
    fill(input, bytes, 1);
    std::vector<double> values(input.elements());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = load(input.type, &bytes[2 * i]);
    for (std::size_t i = 0; i < values.size(); i += kBlockSize) {
      round_block(Quantization::mxfp4, BlockValues(&values[i], kBlockSize));
    }
    return values;
  };
  const std::vector<double> a = rounded(problem.a);
  const std::vector<double> b = rounded(problem.b);
  EXPECT_NEAR(std::inner_product(b.begin(), b.end(), b.begin(), 0.0) / (272 * 320), 1, 0.05);

  for (const Layout layout : kLayouts) {
    set_layout(problem, layout);
    const Reference reference(problem, Operands(problem, 2), 2);
    ASSERT_EQ(reference.elements().size(), 3 * 272);
    for (const Reference::Element& element : reference.elements()) {
      const double* row = &a[element.index / 272 * 320];
      ASSERT_EQ(element.value,
                std::inner_product(row, row + 320, &b[element.index % 272 * 320], 0.0))
          << name_of(layout);
    }
  }
}

TEST(Mxfp4Reference, EachQuantizationPassesItsOwnCheckAndNoOther) {
  Case problem = quantized_case("", mxfp4(), {8, 64, 512});
  const Operands operands(problem, 1);
  for (const Quantization asked : kQuantizations) {
    problem.quantize_a = asked;
    const Reference reference(problem, operands);
    for (const Quantization done : kQuantizations) {
      const Verdict verdict = reference.check(bf16_product(problem, operands, done), {});
      EXPECT_EQ(verdict.fault.empty(), done == asked) << name_of(done) << " for " << name_of(asked);
    }
  }
}

TEST(Mxfp4Reference, AProblemsOwnRuleIsAppliedToEveryElement) {
  Case problem = quantized_case("", mxfp4(), {300, 512, 32});
  problem.quantize_a = Quantization::mxfp4;
  problem.tolerance = {0.01, 0.01};
  problem.y.type = Type::f32;
  const Reference reference(problem, Operands(problem, 2), 2);
  ASSERT_EQ(reference.elements().size(), 300 * 512);

  std::vector<float> y(reference.elements().size());
  const auto move = [&](const Reference::Element& element, double share) {
    y[element.index] =
        static_cast<float>(element.value + share * (0.01 + 0.01 * std::abs(element.value)));
  };
  for (const Reference::Element& element : reference.elements()) move(element, 0.99);
  EXPECT_EQ(reference.check(std::as_bytes(std::span(y)), {}).fault, "");
  move(reference.elements()[123 * 512 + 321], -1.01);
  EXPECT_THAT(reference.check(std::as_bytes(std::span(y)), {}).fault, StartsWith("Y[123, 321] is"));
}

}  // namespace
}  // namespace tilemul::bench
