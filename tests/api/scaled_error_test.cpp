// What is refused of weights with side arrays.
#include "harness/call.hpp"

namespace tilemul::test {
namespace {

class ScaledErrors : public ::testing::Test {
 protected:
  View codes(DType type, const Dims& shape = {4, 64}) { return {codes_.data(), type, shape}; }
  View side(const Dims& shape, DType type = DType::f32) { return {scales_.data(), type, shape}; }
  View zeros(const Dims& shape, DType type = DType::u8) { return {zeros_.data(), type, shape}; }

  std::function<void()> product(const View& b, QuantizeA mode = QuantizeA::none) {
    return [this, b, mode] {
      const Dims shape = b.shape();
      matmul(cpu_, {a_.data(), {1, shape[1]}}, b, {y_.data(), {1, shape[0]}},
             {.trans_b = true, .quantize_a = mode});
    };
  }

  Context cpu_;
  std::array<std::uint8_t, 1024> codes_{};
  std::array<float, 64> scales_{};
  std::array<float, 64> zeros_{};
  std::array<float, 64> a_{};
  std::array<float, 64> y_{};
};

TEST_F(ScaledErrors, TheFormatsAreListedOnce) {
  for (const DType type : kScaledTypes) {
    EXPECT_EQ(std::ranges::count(all_formats(), static_cast<int>(type), &Format::dtype), 1);
    EXPECT_EQ(format_info(type)->has_scaling, 1);
    EXPECT_EQ(format_info(type)->gguf_type, -1);
    EXPECT_EQ(format_info(type)->group, type == DType::nvfp4 ? 16 : 0);
  }
}

TEST_F(ScaledErrors, CodesNeedScalesOfTheirShapeAndType) {
  const auto int4 = [&](const Scaling& scaling) {
    return product(with_scaling(codes(DType::int4), scaling));
  };
  EXPECT_TRUE(is_refused(product(codes(DType::int4)), {"int4", "tilemul_scaling"}));
  EXPECT_TRUE(
      is_refused(int4({.scales = side({4, 1}), .group = 32}), {"b.scales", "[4, 2]", "[4, 1]"}));
  EXPECT_TRUE(is_refused(int4({.scales = side({2, 2}), .group = 32}), {"[4, 2]", "[2, 2]"}));
  EXPECT_TRUE(is_refused(int4({.scales = side({2}), .group = 32}), {"[4, 2]", "[2]"}));
  EXPECT_TRUE(is_refused(int4({.scales = side({4, 2}), .group = 32, .rows = 3}), {"[2, 2]"}));
  EXPECT_TRUE(is_refused(int4({.scales = side({4, 2}), .zeros = zeros({4, 1}), .group = 32}),
                         {"b.zeros", "[4, 2]"}));
  for (const int group : {8, 24, -32})
    EXPECT_TRUE(is_refused(int4({.scales = side({4, 2}), .group = group}), {"multiple of 16"}));
  EXPECT_TRUE(is_refused(int4({.scales = side({4, 1}), .rows = -1}), {"-1 rows"}));
  EXPECT_TRUE(is_refused(int4({.scales = side({4, 1}, DType::u8)}), {"b.scales", "u8", "bf16"},
                         TILEMUL_UNSUPPORTED_TYPE));
  EXPECT_TRUE(is_refused(int4({.scales = side({4, 1}), .zeros = zeros({4, 1}, DType::i32)}),
                         {"b.zeros", "i32", "u8"}, TILEMUL_UNSUPPORTED_TYPE));
  EXPECT_TRUE(is_refused(int4({.scales = side({4, 1}), .tensor_scale = side({1, 1})}),
                         {"b.tensor_scale", "int4 has none"}));
  EXPECT_TRUE(is_refused(product(with_scaling(codes(DType::int8, {4, 48}), {side({4, 1})})),
                         {"int8", "multiple of 32"}));
}

TEST_F(ScaledErrors, EachFormatHasItsOwnRules) {
  const View fp8 = with_scaling(codes(DType::fp8), {side({1, 1})});
  EXPECT_TRUE(is_refused(product(fp8, QuantizeA::int8), {"fp8", "auto"}));
  EXPECT_NO_THROW(product(fp8, QuantizeA::automatic)());
  EXPECT_TRUE(is_refused(product(with_scaling(codes(DType::fp8), {side({1, 1}), zeros({1, 1})})),
                         {"b.zeros", "fp8 has none"}));
  EXPECT_TRUE(is_refused(product(with_scaling(codes(DType::nvfp4), {side({4, 4})})),
                         {"b.scales", "e4m3"}, TILEMUL_UNSUPPORTED_TYPE));
  EXPECT_TRUE(is_refused(product(with_scaling(codes(DType::nvfp4),
                                              {.scales = side({4, 2}, DType::e4m3), .group = 32})),
                         {"nvfp4", "16"}));
  EXPECT_TRUE(is_refused(
      [&] {
        with_scaling(codes(DType::q8_0), {side({4, 2})});
      },
      {"int4"}, TILEMUL_UNSUPPORTED_TYPE));
  EXPECT_TRUE(is_refused(
      [&] {
        quantize(cpu_, {a_.data(), {1, 64}},
                 with_scaling(codes(DType::int8, {1, 64}), {side({1, 1})}));
      },
      {"int8", "q8_0"}, TILEMUL_UNSUPPORTED_TYPE));
}

TEST_F(ScaledErrors, TheResultMayNotOverlapASideArray) {
  const View b = with_scaling(codes(DType::int8), {side({4, 1}), zeros({4, 1})});
  for (const auto& [y, name] :
       {std::pair{scales_.data(), "b.scales"}, {zeros_.data(), "b.zeros"}}) {
    const View result(y, {1, 4});
    EXPECT_TRUE(is_refused(
        [&] {
          matmul(cpu_, {a_.data(), {1, 64}}, b, result, {.trans_b = true});
        },
        {"overlap", name}));
  }
}

TEST_F(ScaledErrors, RowsThatShareScalesCannotMoveToTheBatch) {
  const View b =
      with_scaling(codes(DType::fp8, {2, 4, 32}), {.scales = side({2, 2, 1}), .rows = 2});
  EXPECT_TRUE(is_refused([&] { pack(cpu_, b, {.trans_b = true, .trans_batch_b = true}); },
                         {"2 rows", "trans_batch_b"}));
}

TEST_F(ScaledErrors, UnpackingNeedsRoomForEveryScale) {
  const auto int8 = [&](const Scaling& scaling) {
    return with_scaling(codes(DType::int8), scaling);
  };
  const Packed packed = pack(cpu_, int8({side({1, 1}), zeros({4, 1})}), {.trans_b = true});
  const auto into = [&](const Scaling& scaling) {
    return [&, b = int8(scaling)] { unpack(cpu_, packed, b, {.trans_b = true}); };
  };
  EXPECT_TRUE(is_refused(into({side({1, 1}), zeros({4, 1})}), {"b.scales", "each row"}));
  EXPECT_TRUE(is_refused(into({side({4, 1})}), {"packed"}));
  EXPECT_TRUE(is_refused(into({side({4, 1}, DType::f16), zeros({4, 1})}), {"types"}));
  EXPECT_TRUE(is_refused(into({side({4, 1}), side({4, 1}, DType::u8)}), {"overlap"}));
  EXPECT_NO_THROW(into({side({4, 1}), zeros({4, 1})})());
}

}  // namespace
}  // namespace tilemul::test
