// Packed weights: they convert back without loss, stay small, and can be used in parts.
#include "harness/call.hpp"
#include "harness/random_product.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Pack);

Shape shape_of(const Packed& packed) {
  const Dims shape = packed.shape();
  return {shape.begin(), shape.end()};
}

Packed pack_array(const Target& target, const Array& b, const PackOptions& options = {}) {
  return pack(target.context, Operand(target, b).view(), options);
}

// `packed` converts back to `b`, and multiplies as `b` does.
void expect_holds(const Target& target, const Packed& packed, const Array& b) {
  ASSERT_EQ(shape_of(packed), b.shape);
  EXPECT_EQ(packed.dtype(), b.type);
  const Operand unpacked(target, b.shape, b.type);
  unpack(target.context, packed, unpacked.view());
  EXPECT_TRUE(same_bits(unpacked.fetch(), b));
  for (const int m : {1, 40}) {
    const Product product{.a = Random(m).integers({m, b.shape.end()[-2]}), .b = b};
    const Operand y(target, reference_shape(product), DType::f32);
    matmul(target.context, Operand(target, product.a).view(), packed, y.view());
    EXPECT_EQ(mismatches(y.fetch(), reference(product)), "");
  }
}

// Signalling NaNs and payloads would not survive a trip through arithmetic.
TEST_P(Pack, EveryBitPatternSurvives) {
  for (const DType type : kTypes) {
    // As f32, each pattern is the high half of an element, and also the low half.
    std::vector<std::uint16_t> patterns;
    for (std::uint32_t bits = 0; bits < 65536; ++bits) {
      patterns.insert(patterns.end(), size_of(type) / 2, bits);
    }
    const auto bytes = std::as_bytes(std::span(patterns));
    const auto original = target_.place(bytes, Guard::after, Access::read);
    for (const int flags : {0, 1, 2, 3}) {
      const auto copy =
          target_.place(std::vector<std::byte>(bytes.size()), Guard::after, Access::write);
      const bool trans_b = (flags & 1) != 0;
      const Shape strides = (flags & 2) != 0 ? Shape{-512, -1} : Shape{512, 1};
      const std::int64_t origin = strides[1] < 0 ? 65535 * size_of(type) : 0;
      const auto view = [&](const DeviceMemory& memory) {
        return View(memory.data() + origin, type, {128, 512}, strides, target_.context.device());
      };
      const Packed packed = pack(target_.context, view(*original), {.trans_b = trans_b});
      unpack(target_.context, packed, view(*copy), {.trans_b = trans_b});
      EXPECT_TRUE(copy->fetch() == original->fetch()) << name_of(type) << ", flags " << flags;
    }
  }
}

TEST_P(Pack, RoundTripsBetweenAnyLayouts) {
  for (int seed = 0; seed < 300; ++seed) {
    Random random(seed);
    Shape shape(random.between(1, 4));
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      shape[axis] = axis + 2 < std::ssize(shape) ? random.between(1, 3) : random.between(0, 70);
    }
    const Array b = random.reals(shape, random.pick(kTypes));
    const PackOptions options{.trans_b = random.one_in(2),
                              .trans_batch_b = shape.size() > 2 && random.one_in(2)};
    const Operand from(target_, b, random_layout(random, shape, Access::write));
    const Operand to(target_, shape, b.type, random_layout(random, shape, Access::write));
    unpack(target_.context, pack(target_.context, from.view(), options), to.view(), options);
    ASSERT_TRUE(same_bits(to.fetch(), b)) << "seed " << seed;
  }
}

TEST_P(Pack, TheFlagsAreAppliedWhenPacking) {
  const Array b = Random(1).integers({5, 2, 3, 7});
  EXPECT_EQ(shape_of(pack_array(target_, b, {.trans_batch_b = true})), (Shape{2, 3, 5, 7}));
  EXPECT_EQ(shape_of(pack_array(target_, b, {.trans_b = true, .trans_batch_b = true})),
            (Shape{2, 3, 7, 5}));
  expect_holds(target_, pack_array(target_, b, {.trans_b = true}), transposed(b));
}

TEST_P(Pack, TakesLittleMoreThanBPlusEdgePadding) {
  for (const DType type : kTypes) {
    const Packed packed = pack_array(target_, filled({1280, 1536}, 1, type));
    EXPECT_EQ(packed.nbytes(), 1280 * 1536 * size_of(type));

    const std::int64_t panel = packed.column_alignment();
    const auto excess = [&](std::int64_t k, std::int64_t n) {
      const View b(static_cast<void*>(nullptr), type, {3, k, n}, {}, target_.context.device());
      const std::int64_t padded_n = (n + panel - 1) / panel * panel;
      return static_cast<double>(packed_size(target_.context, b)) /
             static_cast<double>(3 * k * padded_n * size_of(type));
    };
    EXPECT_LE(excess(2880, 500), 1.001);
    EXPECT_LE(excess(8192, 11008), 1.02);
    // Near a power of two, the CPU leaves a gap of 3 KB after each panel.
    EXPECT_LE(excess(4096, 11008), 1.024);
    EXPECT_LE(excess(2050, 500), 1.024);
    EXPECT_LE(excess(4097, 1), 1.024);
    EXPECT_LE(excess(1024, 1536), 1.047);
  }
}

TEST_P(Pack, PanelsWithGapsMultiplyAndUnpackAsOthersDo) {
  for (const auto& [type, k] :
       {std::pair{DType::f32, 1024}, {DType::f32, 1001}, {DType::f16, 4096}, {DType::bf16, 4097}}) {
    Product product = make_product({"gaps", 2, 3, 37, k}, Values::integers, type);
    product.packed = true;
    EXPECT_TRUE(is_correct(target_, product)) << k;
    expect_holds(target_, pack_array(target_, product.b), product.b);
  }
}

TEST_P(Pack, AFewDeepColumnsMultiplyUnpackAndSplitAsOthersDo) {
  for (const DType type : kTypes) {
    for (const auto& [k, n] : {std::array{8, 1}, {529, 1}, {131, 3}, {1030, 12}}) {
      const Array b = Random(k).integers({2, k, n}, type);
      const Packed packed = pack_array(target_, b);
      expect_holds(target_, packed, b);
      const std::int64_t begin = (n - 1) / packed.column_alignment() * packed.column_alignment();
      expect_holds(target_, packed.columns(begin, n), sliced(b, 2, begin, n));
    }
  }
}

TEST_P(Pack, IntoTheCallersMemoryAtAnyAlignment) {
  for (const DType type : kTypes) {
    const Array b = Random(1).integers({2, 45, 37}, type);
    const Operand source(target_, b);
    const std::size_t size = packed_size(target_.context, source.view());
    for (const int shift : {0, 1, 31, 63}) {
      const std::vector contents(size + shift, std::byte{0xFF});
      for (const Guard guard : {Guard::after, Guard::before}) {
        const auto memory = target_.place(contents, guard, Access::write);
        const std::span usable(memory->data() + (guard == Guard::before ? shift : 0), size);
        const Packed packed = pack_into(target_.context, source.view(), usable);
        EXPECT_LE(packed.nbytes(), size);
        const std::vector<std::byte> once_packed = memory->fetch();
        EXPECT_FALSE(once_packed == contents);
        expect_holds(target_, packed, b);
        EXPECT_TRUE(memory->fetch() == once_packed);
      }
    }
  }
}

TEST_P(Pack, TooLittleMemoryIsRefusedUntouched) {
  const Operand b(target_, filled({45, 37}, 1));
  const std::size_t needed = packed_size(target_.context, b.view());
  const std::vector<std::byte> contents(needed / 2);
  const auto memory = target_.place(contents, Guard::after, Access::write);
  EXPECT_TRUE(is_refused(
      [&] {
        pack_into(target_.context, b.view(), {memory->data(), contents.size()});
      },
      {std::to_string(needed), std::to_string(contents.size())}));
  EXPECT_TRUE(memory->fetch() == contents);
}

TEST_P(Pack, OneMatrixOfABatchOutlivesTheWhole) {
  for (const DType type : kTypes) {
    const Array b = Random(1).integers({3, 2, 21, 37}, type);
    for (int index = 0; index < 3; ++index) {
      Array expected = sliced(b, 0, index, index + 1);
      expected.shape = {2, 21, 37};
      const Packed part = pack_array(target_, b)[index];
      expect_holds(target_, part, expected);
      expected = sliced(expected, 0, 1, 2);
      expected.shape = {21, 37};
      expect_holds(target_, part[1], expected);
    }
  }
}

TEST_P(Pack, ARangeOfColumnsOutlivesTheWhole) {
  for (const DType type : kTypes) {
    const std::int64_t step = pack_array(target_, filled({1, 1}, 1, type)).column_alignment();
    const std::int64_t n = 4 * step + 3;
    const Array b = Random(1).integers({2, 2100, n}, type);
    for (const auto& [begin, end] :
         {std::array{step, n}, {0, step + 1}, {2 * step, 3 * step}, {4 * step, n}, {step, step}}) {
      const Packed part = pack_array(target_, b).columns(begin, end);
      expect_holds(target_, part, sliced(b, 2, begin, end));
    }
    const Packed whole = pack_array(target_, b);
    const Packed nested = whole.columns(step, n).columns(step, 2 * step + 1);
    expect_holds(target_, nested, sliced(b, 2, 2 * step, 3 * step + 1));
    EXPECT_LT(nested.nbytes(), whole.nbytes());
  }
}

TEST_P(Pack, PartsOutOfRangeAreRefused) {
  const Packed packed = pack_array(target_, filled({3, 5, 1000}, 1));
  const std::int64_t step = packed.column_alignment();
  EXPECT_TRUE(is_refused([&] { packed[7]; }, {"index", "7", "3"}));
  EXPECT_TRUE(is_refused([&] { packed[3]; }, {"index", "3"}));
  EXPECT_TRUE(is_refused([&] { packed[-1]; }, {"index", "-1"}));
  EXPECT_TRUE(is_refused([&] { packed[0][0]; }, {"[5, 1000]"}));
  EXPECT_TRUE(is_refused([&] { packed.columns(0, 1001); }, {"1001", "1000"}));
  EXPECT_TRUE(is_refused([&] { packed.columns(-step, 5); }, {std::to_string(-step)}));
  EXPECT_TRUE(is_refused([&] { packed.columns(2 * step, step); }, {std::to_string(2 * step)}));
  EXPECT_TRUE(is_refused([&] { packed.columns(step + 1, 1000); },
                         {std::to_string(step + 1), std::to_string(step)}));
}

TEST_P(Pack, MisuseIsRefused) {
  const Context& context = target_.context;
  const Packed packed = pack_array(target_, filled({4, 4, 4}, 1));
  const Operand a(target_, filled({4, 4, 4}, 1));
  const Operand y(target_, {4, 4, 4}, DType::f32);
  const Operand narrow(target_, {4, 4, 3}, DType::f32);
  const auto multiply = [&](const MatmulOptions& options) {
    matmul(context, a.view(), packed, y.view(), options);
  };
  EXPECT_TRUE(is_refused([&] { multiply({.trans_b = true}); }, {"trans_b", "packed"}));
  EXPECT_TRUE(is_refused([&] { multiply({.trans_batch_b = true}); }, {"trans_batch_b", "packed"}));
  EXPECT_TRUE(is_refused([&] { multiply({.bias = View(packed)}); }, {"bias"}));
  EXPECT_TRUE(is_refused([&] { matmul(context, packed, a.view(), y.view()); }, {"a"}));
  EXPECT_TRUE(is_refused([&] { matmul(context, a.view(), a.view(), packed); }, {"y"}));
  EXPECT_TRUE(is_refused([&] { pack(context, packed); }, {"b"}));
  EXPECT_TRUE(is_refused([&] { pack_array(target_, filled({}, 1)); }, {"b"}));
  EXPECT_TRUE(is_refused(
      [&] {
        pack_array(target_, filled({4, 4}, 1), {.trans_batch_b = true});
      },
      {"trans_batch_b"}));
  EXPECT_TRUE(
      is_refused([&] { unpack(context, packed, narrow.view()); }, {"[4, 4, 3]", "[4, 4, 4]"}));
  const Operand other_type(target_, {4, 4, 4}, DType::f16);
  EXPECT_THROW(unpack(context, packed, other_type.view()), Error);
  EXPECT_TRUE(y.untouched() && narrow.untouched() && other_type.untouched());
}

}  // namespace
}  // namespace tilemul::test
