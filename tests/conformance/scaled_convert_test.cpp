// Dequantising and packing the formats with side arrays.
#include "harness/random_product.hpp"
#include "harness/scaled_products.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(ScaledConvert, cpu_quantized_target_names());

TEST_P(ScaledConvert, DequantisingIsExact) {
  for (const std::uint64_t seed : seeds(32)) {
    Random random(seed);
    const Shape shape{2, 19, 32 * random.between(1, 20)};
    ScaledArray weights = any_scaled(random, kScaledTypes[seed % 4], shape, false, true);
    for (int byte = 0; byte < 256; ++byte) weights.codes[byte] = byte;
    scatter_sides(random, weights);
    const ScaledOperand from(target_, weights, random_row_layout(random, weights.byte_shape()));
    const DType type = seed / 4 % 2 == 0 ? DType::f32 : random.pick(kTypes);
    const Operand to(target_, shape, type, random_layout(random, shape, Access::write));
    dequantize(target_.context, from.view(), to.view());
    const Array expected = converted(converted(exact_values(weights), DType::f32), type);
    EXPECT_TRUE(same_bits(to.fetch(), expected)) << describe(weights);
  }
}

// A row of the identity picks one weight, which must be the one that dequantising gives.
TEST_P(ScaledConvert, ProductsSeeEveryCodeExactly) {
  for (ScaledKind kind : kScaledKinds) {
    Product product = make_scaled_product(kind, {"codes", 1, 64, 17, 64}, Values::reals, {});
    ScaledArray& weights = *product.scaled;
    for (int byte = 0; byte < 256; ++byte) {
      if (kind.type != DType::fp8 || byte % 128 != 127) weights.codes[byte] = byte;
    }
    Random random(1);
    if (kind.type != DType::nvfp4) {
      weights.scales = {random.reals(weights.scales.shape)};
      if (weights.modifiers) weights.modifiers = {filled(weights.scales.shape, 11)};
    }
    const Array expected = transposed(converted(exact_values(weights), DType::f32));
    for (const int m : {64, 2}) {
      product.a = sliced(identity(64), 0, 0, m);
      EXPECT_TRUE(gives(target_, product, sliced(expected, 0, 0, m)));
    }
  }
}

TEST_P(ScaledConvert, PackingKeepsTheSizeAndLosesNothing) {
  Random random(2);
  for (const ScaledKind kind : kScaledKinds) {
    for (const std::int64_t n : {32, 19}) {
      ScaledArray weights = random_scaled(random, kind, {2, n, 608});
      scatter_sides(random, weights);
      const ScaledOperand from(target_, weights, random_row_layout(random, weights.byte_shape()));
      const Packed packed = pack(target_.context, from.view(), {.trans_b = true});
      const auto bytes_of = [](const Side& side) {
        const bool is_bytes = side.type == DType::u8 || side.type == DType::e4m3;
        return side.values.size() * (is_bytes ? 1 : size_of(side.type));
      };
      const std::size_t bytes = weights.codes.size() + bytes_of(weights.scales) +
                                bytes_of(weights.modifiers.value_or(Side{}));
      EXPECT_EQ(packed.nbytes(), bytes / n * 32) << describe(weights);
      scatter_sides(random, weights);
      const ScaledOperand to(target_, weights, random_row_layout(random, weights.byte_shape()),
                             Access::write);
      unpack(target_.context, packed, to.view(), {.trans_b = true});
      EXPECT_EQ(to.mismatches(), "") << describe(weights);
    }
  }
}

TEST_P(ScaledConvert, PartsOfPackedWeightsMultiply) {
  for (const std::uint64_t seed : seeds(12)) {
    Random random(seed);
    Product product{.a = random.reals({3, 256}),
                    .trans_b = true,
                    .scaled = any_scaled(random, kScaledTypes[seed % 4], {2, 40, 256}, false, true),
                    .packed = true};
    const Call call(target_, product);
    const Operand y(target_, {3, 21}, DType::f32);
    matmul(target_.context, call.a(), call.packed()[1].columns(16, 37), y.view());
    Array expected = sliced(sliced(call.result(), 0, 1, 2), 2, 16, 37);
    expected.shape = {3, 21};
    EXPECT_TRUE(same_bits(y.fetch(), expected)) << describe(product);
  }
}

}  // namespace
}  // namespace tilemul::test
