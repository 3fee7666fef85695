// The harness must notice each kind of fault that the other tests rely on it for.
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"

#include <cmath>

namespace tilemul::test {
namespace {

TEST(Harness, IntegerSumsMustBeExact) {
  const Reference expected = reference({.a = filled({2, 5000}, 3), .b = filled({5000, 2}, 2)});
  Array y = filled({2, 2}, 30000);
  EXPECT_EQ(mismatches(y, expected), "");
  for (const double wrong : {double{std::nextafter(30000.0F, 0.0F)}, kNan, kInf}) {
    y.at(1, 1) = wrong;
    EXPECT_NE(mismatches(y, expected), "") << wrong;
  }
}

TEST(Harness, ToleranceDoesNotCoverRoundedInputs) {
  Random random(1);
  Product product{.a = random.reals({8, 2000}), .b = random.reals({2000, 8})};
  const Reference expected = reference(product);
  EXPECT_EQ(mismatches(converted({{8, 8}, expected.values}, DType::f32), expected), "");
  product.a = converted(product.a, DType::f16);
  EXPECT_NE(mismatches({{8, 8}, reference(product).values}, expected), "");
}

TEST(Harness, NoticesUnwrittenElementsAndWrittenGaps) {
  Image image({2, 2}, DType::f16, padded({2, 2}, 1));
  EXPECT_THROW(image.read(image.bytes()), std::runtime_error);
  image.write(filled({2, 2}, 1));
  std::vector<std::byte> later = image.bytes();
  EXPECT_EQ(image.read(later).values, std::vector(4, 1.0));
  later[4] = std::byte{0};
  EXPECT_THROW(image.read(later), std::runtime_error);
}

TEST(Harness, NoticesUnwrittenBytesAndWrittenGaps) {
  const std::array<std::uint8_t, 2> awaited = {0, 0xFF};
  const ByteOperand bytes(Target(), {2}, awaited, {{2}}, Access::write);
  bytes.data()[0] = std::byte{0};
  EXPECT_NE(bytes.mismatches(), "");
  bytes.data()[2] = std::byte{0xFF};
  EXPECT_EQ(bytes.mismatches(), "");
  bytes.data()[1] = std::byte{0};
  EXPECT_NE(bytes.mismatches(), "");
}

TEST(Harness, LosslessIntegersMustGiveExactSumsInEachMode) {
  for (const QuantizeA mode : kModes) {
    const Product product = make_mxfp4_product({"exact", 1, 5, 7, 1024}, Values::integers, mode);
    EXPECT_TRUE(same_bits(as_multiplied(product.a, 1, mode), product.a));
    EXPECT_EQ(reference(product).slack, std::vector(5 * 7, 0.0)) << name_of(mode);
  }
}

TEST(Harness, ToleranceDoesNotCoverAnotherMode) {
  for (const QuantizeA mode : kModes) {
    Product product = make_mxfp4_product({"real", 1, 8, 8, 4096}, Values::reals, mode);
    const Reference expected = reference(product);
    for (const QuantizeA other : kModes) {
      product.quantize_a = other;
      const Array y = converted({{8, 8}, reference(product).values}, DType::f32);
      EXPECT_EQ(mismatches(y, expected).empty(), other == mode);
    }
  }
}

TEST(HarnessDeathTest, GuardPagesFault) {
  const std::vector<std::byte> contents(100);
  const auto touch = [&](Guard guard, Access access, int offset) {
    const auto memory = guarded_host_memory(contents, guard, access);
    *static_cast<volatile std::byte*>(memory->data() + offset) = std::byte{1};
  };
  EXPECT_DEATH(touch(Guard::after, Access::write, 100), "");
  EXPECT_DEATH(touch(Guard::before, Access::write, -1), "");
  EXPECT_DEATH(touch(Guard::after, Access::read, 0), "");
}

}  // namespace
}  // namespace tilemul::test
