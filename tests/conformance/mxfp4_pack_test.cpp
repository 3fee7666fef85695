// Packed MXFP4 weights: they convert back without loss, stay at 4.25 bits, and have parts.
#include "harness/call.hpp"
#include "harness/executors.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/random_product.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_MXFP4_TARGETS(Mxfp4Pack);

constexpr PackOptions kTransposed{.trans_b = true};

Packed pack_weights(const Target& target, const Mxfp4Array& weights,
                    const PackOptions& options = kTransposed) {
  return pack(target.context, Mxfp4Operand(target, weights).view(), options);
}

Mxfp4Array whole_weights(const Shape& shape) {
  Random random(1);
  return random_weights(random, shape, kWholeScales);
}

// `packed` converts back to `weights`, and in every mode multiplies as they do.
void expect_holds_mxfp4(const Target& target, const Packed& packed, const Mxfp4Array& weights) {
  Shape shape = weights.shape;
  std::swap(shape.end()[-1], shape.end()[-2]);
  ASSERT_EQ(packed.shape(), Dims(shape));
  EXPECT_EQ(packed.dtype(), DType::mxfp4);
  const auto unpacked = Mxfp4Operand::awaiting(target, weights);
  unpack(target.context, packed, unpacked.view(), kTransposed);
  EXPECT_TRUE(unpacked.is_as_awaited());
  for (const QuantizeA mode : target.modes) {
    for (const int m : {1, 14}) {
      Random random(m);
      const Product product = mxfp4_product(
          lossless_integers(random, {m, weights.shape.back()}, 1, mode), weights, mode);
      const Operand y(target, reference_shape(product), DType::f32);
      matmul(target.context, Operand(target, product.a).view(), packed, y.view(),
             {.quantize_a = mode});
      EXPECT_EQ(mismatches(y.fetch(), reference(product)), "") << describe(product);
    }
  }
}

// Minus zero, the codes under a NaN scale and the scale of a zero block all have to come back.
TEST_P(Mxfp4Pack, EveryCodeWithEveryScaleSurvives) {
  Mxfp4Array weights = filled_weights({256, 16 * kBlock});
  for (int scale = 0; scale < 256; ++scale) {
    for (int k = 0; k < 16 * kBlock; ++k) {
      weights.scale(scale, k / kBlock) = scale;
      weights.code(scale, k) = k / kBlock;
    }
  }
  for (const mxfp4::Layout from : kMxfp4Layouts) {
    const Packed packed =
        pack(target_.context, Mxfp4Operand(target_, weights, {from}).view(), kTransposed);
    for (const mxfp4::Layout to : kMxfp4Layouts) {
      const auto unpacked = Mxfp4Operand::awaiting(target_, weights, {to});
      unpack(target_.context, packed, unpacked.view(), kTransposed);
      EXPECT_TRUE(unpacked.is_as_awaited()) << "from " << name_of(from);
    }
  }
}

TEST_P(Mxfp4Pack, RoundTripsBetweenAnyLayouts) {
  for (const std::uint64_t seed : seeds(300)) {
    Random random(seed);
    const Shape shape = random_weights_shape(random);
    const Mxfp4Array weights = random_weights(random, shape, kEveryScale);
    const PackOptions options{.trans_b = true,
                              .trans_batch_b = shape.size() > 2 && random.one_in(3)};
    const auto layout = [&] {
      return random_layout(random, shape, random.pick(layouts_for(shape, options.trans_batch_b)));
    };
    const Mxfp4Operand from(target_, weights, layout());
    const auto to = Mxfp4Operand::awaiting(target_, weights, layout());
    unpack(target_.context, pack(target_.context, from.view(), options), to.view(), options);
    ASSERT_TRUE(to.is_as_awaited()) << "seed " << seed;
  }
}

TEST_P(Mxfp4Pack, OnAnyThreadsOrExecutor) {
  Random random(1);
  const Mxfp4Array weights = random_weights(random, {2, 400, 2880}, kEveryScale);
  HostExecutor reversed(HostExecutor::Order::reversed, 64);
  HostExecutor threaded(HostExecutor::Order::threaded, 3);
  target_.context.set_num_threads(3);
  for (const Executor* executor :
       {reversed.get(), threaded.get(), static_cast<const Executor*>(nullptr)}) {
    const PackOptions options{.trans_b = true, .executor = executor};
    const auto unpacked = Mxfp4Operand::awaiting(target_, weights, {mxfp4::Layout::aiter});
    unpack(target_.context, pack_weights(target_, weights, options), unpacked.view(), options);
    EXPECT_TRUE(unpacked.is_as_awaited());
  }
}

TEST_P(Mxfp4Pack, TheFlagsAreAppliedWhenPacking) {
  const Mxfp4Array weights = whole_weights({5, 2, 3, 64});
  EXPECT_EQ(pack_weights(target_, weights, {.trans_b = true, .trans_batch_b = true}).shape(),
            Dims({2, 3, 64, 5}));
  expect_holds_mxfp4(target_, pack_weights(target_, weights), weights);
}

TEST_P(Mxfp4Pack, TakesFourAndAQuarterBitsAnElement) {
  for (const auto& [n, k] : {std::pair{16, 32}, {1, 4128}, {500, 2880}, {33, 96}}) {
    const std::int64_t bytes = 3 * ((n + 15) / 16 * 16) * k * 17 / 32;
    const Mxfp4Operand weights(target_, filled_weights({3, n, k}));
    const Packed packed = pack(target_.context, weights.view(), kTransposed);
    EXPECT_EQ(packed.nbytes(), bytes);
    EXPECT_EQ(packed[1].nbytes(), bytes / 3);
    // The caller's memory also needs room to be aligned.
    EXPECT_LE(packed_size(target_.context, weights.view(), kTransposed), bytes + 256);
  }
}

TEST_P(Mxfp4Pack, IntoTheCallersMemoryAtAnyAlignment) {
  const Mxfp4Array weights = whole_weights({2, 37, 96});
  const Mxfp4Operand source(target_, weights);
  const std::size_t size = packed_size(target_.context, source.view(), kTransposed);
  for (const int shift : {0, 1, 31, 63}) {
    const std::vector contents(size + shift, std::byte{0xFF});
    for (const Guard guard : {Guard::after, Guard::before}) {
      const auto memory = target_.place(contents, guard, Access::write);
      const std::span usable(memory->data() + (guard == Guard::before ? shift : 0), size);
      const Packed packed = pack_into(target_.context, source.view(), usable, kTransposed);
      const std::vector<std::byte> once_packed = memory->fetch();
      EXPECT_FALSE(once_packed == contents);
      expect_holds_mxfp4(target_, packed, weights);
      EXPECT_TRUE(memory->fetch() == once_packed);
    }
  }
}

TEST_P(Mxfp4Pack, OneMatrixOfABatchOutlivesTheWhole) {
  const Mxfp4Array weights = whole_weights({3, 2, 37, 96});
  for (int index = 0; index < 3; ++index) {
    Mxfp4Array expected = sliced(weights, 0, index, index + 1);
    expected.shape = {2, 37, 96};
    const Packed part = pack_weights(target_, weights)[index];
    expect_holds_mxfp4(target_, part, expected);
    expected = sliced(expected, 0, 1, 2);
    expected.shape = {37, 96};
    expect_holds_mxfp4(target_, part[1], expected);
  }
}

TEST_P(Mxfp4Pack, ARangeOfColumnsOutlivesTheWhole) {
  const std::int64_t step = pack_weights(target_, filled_weights({1, 32})).column_alignment();
  const std::int64_t n = 4 * step + 3;
  const Mxfp4Array weights = whole_weights({2, n, 2080});
  for (const auto& [begin, end] :
       {std::array{step, n}, {0, step + 1}, {2 * step, 3 * step}, {4 * step, n}, {step, step}}) {
    const Packed part = pack_weights(target_, weights).columns(begin, end);
    expect_holds_mxfp4(target_, part, sliced(weights, 1, begin, end));
  }
  const Packed nested = pack_weights(target_, weights).columns(step, n).columns(step, 2 * step + 1);
  expect_holds_mxfp4(target_, nested, sliced(weights, 1, 2 * step, 3 * step + 1));
}

// Whatever packing notes about unusual scales has to hold for each part too.
TEST_P(Mxfp4Pack, PartsKeepTheirNanScales) {
  const std::int64_t step = pack_weights(target_, filled_weights({1, 32})).column_alignment();
  Mxfp4Array weights = whole_weights({2, 2 * step, 32});
  weights.scales[3 * step + 2] = weights.scales[3 * step + 5] = kScaleOfNan;
  Mxfp4Array expected = sliced(sliced(weights, 0, 1, 2), 1, step, step + 5);
  expected.shape = {5, 32};
  expect_holds_mxfp4(target_, pack_weights(target_, weights)[1].columns(step, step + 5), expected);
}

}  // namespace
}  // namespace tilemul::test
