// Packing, dequantising and quantising GGUF's formats. tests/python compares them with the gguf
// package and with llama.cpp's quantisers.
#include "harness/gguf_products.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>
#include <cmath>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_CPU_TARGETS(GgufConvert);

constexpr std::array kMadeTypes = {DType::q8_0, DType::q4_0, DType::q4_k};

// With factors of every size, infinities and NaNs among them.
GgufArray any_bytes(Random& random, DType type, const Shape& shape) {
  GgufArray weights = filled_blocks(type, shape, 0);
  for (std::uint8_t& byte : weights.bytes) byte = random.between(0, 255);
  return weights;
}

TEST(GgufFormats, TheLibraryListsThemAll) {
  EXPECT_EQ(all_formats().size(), gguf_formats().size() + kScaledTypes.size() + 1);
  EXPECT_STREQ(all_formats().front().name, "mxfp4");
  for (const GgufFormat& format : gguf_formats()) {
    const Format* info = format_info(format.type);
    ASSERT_NE(info, nullptr);
    EXPECT_STREQ(info->name, format.name);
    EXPECT_EQ(info->block, format.block);
    EXPECT_EQ(info->block_bytes, format.block_bytes);
    EXPECT_EQ(info->can_quantize, std::ranges::count(kMadeTypes, format.type));
  }
  for (const int other : {-1, 0, 4, 6, 1000}) EXPECT_EQ(tilemul_format_info(other), nullptr);
}

TEST_P(GgufConvert, DequantisingIsExactOnAnyBytes) {
  Random random(1);
  for (const GgufFormat& format : gguf_formats()) {
    const Shape shape{2, 19, 256 + format.block};
    const GgufArray weights = any_bytes(random, format.type, shape);
    const GgufOperand from(target_, weights, random_row_layout(random, weights.byte_shape()));
    const Array expected = converted(exact_values(weights), DType::f32);
    for (const DType type : {DType::f32, random.pick(kTypes)}) {
      const Operand to(target_, shape, type, random_layout(random, shape, Access::write));
      dequantize(target_.context, from.view(), to.view());
      EXPECT_TRUE(same_bits(to.fetch(), converted(expected, type))) << format.name;
    }
  }
}

TEST_P(GgufConvert, PackingKeepsTheSizeAndLosesNothing) {
  Random random(2);
  for (const GgufFormat& format : gguf_formats()) {
    for (const std::int64_t n : {32, 19}) {
      const GgufArray weights = any_bytes(random, format.type, {2, n, 256 + format.block});
      const GgufOperand from(target_, weights, random_row_layout(random, weights.byte_shape()));
      const Packed packed = pack(target_.context, from.view(), {.trans_b = true});
      EXPECT_EQ(packed.nbytes(), weights.bytes.size() / n * 32) << format.name;
      const GgufOperand to(target_, weights, random_row_layout(random, weights.byte_shape()),
                           Access::write);
      unpack(target_.context, packed, to.view(), {.trans_b = true});
      EXPECT_EQ(to.bytes().mismatches(), "") << format.name;
    }
  }
}

TEST_P(GgufConvert, PartsOfPackedWeightsMultiply) {
  Random random(3);
  for (const DType type : kGgufKinds) {
    Product product = gguf_product(random.reals({3, 256}),
                                   random_blocks(random, type, {2, 40, 256}), QuantizeA::int8);
    product.packed = true;
    const Call whole(target_, product);
    Array expected = sliced(sliced(whole.result(), 0, 1, 2), 2, 16, 37);
    expected.shape = {3, 21};
    const Operand y(target_, expected.shape, DType::f32);
    matmul(target_.context, whole.a(), whole.packed()[1].columns(16, 37), y.view(), whole.options);
    EXPECT_TRUE(same_bits(y.fetch(), expected)) << gguf_format(type).name;
  }
}

GgufArray quantized_by(const Target& target, const Array& values, DType type,
                       const Layout& layout = {}) {
  GgufArray weights = filled_blocks(type, values.shape, 0xA5);
  quantize(target.context, Operand(target, values, layout).view(),
           View(weights.bytes.data(), type, values.shape));
  return weights;
}

// Even steps over the values' range of 2 would leave an error of a step over the root of 12.
TEST_P(GgufConvert, QuantisingIsAsAccurateAsItsStepsAllowOnAnyThreads) {
  Random random(4);
  const Array values = random.reals({is_thinned() ? 17 : 300, 512}, DType::bf16);
  for (const DType type : kMadeTypes) {
    target_.context.set_num_threads(1);
    const GgufArray weights = quantized_by(target_, values, type);
    const Array result = exact_values(weights);
    double squares = 0;
    for (std::size_t i = 0; i < values.values.size(); ++i)
      squares += std::pow(result.values[i] - values.values[i], 2);
    const double step = type == DType::q8_0 ? 2.0 / 254 : 2.0 / 15;
    EXPECT_LT(std::sqrt(squares / static_cast<double>(values.values.size())), step / std::sqrt(12))
        << gguf_format(type).name;

    target_.context.set_num_threads(3);
    const Layout layout = random_layout(random, values.shape, Access::write);
    EXPECT_EQ(quantized_by(target_, converted(values, DType::f32), type, layout).bytes,
              weights.bytes);
  }
}

TEST_P(GgufConvert, ABlockThatCannotBeHeldBecomesNanAndZerosStayZeros) {
  for (const DType type : kMadeTypes) {
    Array values = filled({5, 512}, 0);
    values.at(0, 5) = kNan;
    values.at(1, 31) = kInf;
    values.at(2, 0) = -0x1p40;
    values.at(3, 7) = 0x1p-140;
    const Array result = exact_values(quantized_by(target_, values, type));
    for (std::int64_t i = 0; i < std::ssize(result.values); ++i) {
      const bool is_lost = i / 512 < 3 && i % 512 < gguf_format(type).block;
      ASSERT_TRUE(is_lost ? std::isnan(result.values[i]) : result.values[i] == 0)
          << gguf_format(type).name << ", " << i;
    }
  }
}

}  // namespace
}  // namespace tilemul::test
