// Bad input in GGUF's formats gets an error that names the cause, and nothing is written.
#include "harness/gguf_products.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

class GgufErrors : public ::testing::Test {
 protected:
  void TearDown() override {
    for (const std::vector<std::byte>& buffer : buffers_) {
      EXPECT_TRUE(buffer == std::vector(kBytes, kFiller)) << "a refused call wrote something";
    }
  }

  View array(DType type, const Shape& shape, const Shape& strides = {}) {
    return {buffers_.emplace_back(kBytes, kFiller).data(), type, shape, strides};
  }
  View floats(const Shape& shape) { return array(DType::f32, shape); }

  void multiply(const View& b, const MatmulOptions& options = {.trans_b = true}) {
    matmul(cpu_, floats({1, b.shape()[1]}), b, floats({1, b.shape()[0]}), options);
  }

  static constexpr std::size_t kBytes = 1 << 14;
  static constexpr std::byte kFiller{0x11};
  const Context cpu_;
  std::vector<std::vector<std::byte>> buffers_;
};

TEST_F(GgufErrors, KMustBeWholeBlocks) {
  for (const GgufFormat& format : gguf_formats()) {
    const Shape shape{2, format.block + format.block / 2};
    const View b = array(format.type, shape);
    const std::string block = std::to_string(format.block);
    EXPECT_TRUE(is_refused([&] { multiply(b); }, {"b", to_string(shape), format.name, block}));
    EXPECT_TRUE(is_refused([&] { pack(cpu_, b, {.trans_b = true}); }, {format.name, block}));
    EXPECT_TRUE(
        is_refused([&] { dequantize(cpu_, b, floats(shape)); }, {"from", format.name, block}));
  }
}

TEST_F(GgufErrors, FlagsStridesAndLayoutsMustSuitBlocks) {
  const View b = array(DType::q4_k, {2, 256});
  EXPECT_TRUE(is_refused([&] { multiply(b, {}); }, {"q4_k", "trans_b"}));
  EXPECT_TRUE(is_refused(
      [&] {
        multiply(array(DType::q4_k, {2, 256}, {288, 2}));
      },
      {"q4_k", "bytes"}));
  EXPECT_TRUE(
      is_refused([&] { multiply(mxfp4::view(mxfp4::Layout::aiter, b)); }, {"q4_k", "aiter"}));
  EXPECT_TRUE(is_refused(
      [&] {
        multiply(mxfp4::view(mxfp4::Layout::gguf, b, array(DType::e8m0, {2, 8})));
      },
      {"scales"}));
  EXPECT_TRUE(is_refused([&] { multiply(b, {.trans_b = true, .quantize_a = QuantizeA::mxfp4}); },
                         {"quantize_a", "MXFP4", "q4_k"}));
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(cpu_, b, floats({256, 2}), floats({2, 2}));
      },
      {"a", "q4_k"}, TILEMUL_UNSUPPORTED_TYPE));
}

TEST_F(GgufErrors, ARowMayHaveMoreBytesThanWeightsAndStillNotOverflow) {
  const View b = array(DType::q8_0, {1, std::int64_t{1} << 60});
  EXPECT_TRUE(is_refused([&] { packed_size(cpu_, b, {.trans_b = true}); }, {"overflows"}));
}

TEST_F(GgufErrors, YMayNotOverlapTheLastBlock) {
  const View b = array(DType::q8_0, {2, 32});
  const View y(buffers_.back().data() + 67, DType::f32, {1, 2});
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(cpu_, floats({1, 32}), b, y, {.trans_b = true});
      },
      {"y", "b"}));
}

TEST_F(GgufErrors, ConversionsNameWhatTheyCannotDo) {
  const View values = floats({2, 256});
  const View q8_0 = array(DType::q8_0, {2, 256});
  EXPECT_TRUE(is_refused(
      [&] {
        quantize(cpu_, values, array(DType::q6_k, {2, 256}));
      },
      {"q6_k", "q4_k", "q8_0"}, TILEMUL_UNSUPPORTED_TYPE));
  EXPECT_TRUE(is_refused([&] { mxfp4::quantize(cpu_, values, q8_0); }, {"to", "q8_0", "mxfp4"},
                         TILEMUL_UNSUPPORTED_TYPE));
  EXPECT_TRUE(is_refused(
      [&] {
        quantize(cpu_, floats({3, 256}), q8_0);
      },
      {"[3, 256]", "[2, 256]"}));
  const Packed packed = pack(cpu_, q8_0, {.trans_b = true});
  EXPECT_TRUE(is_refused(
      [&] {
        unpack(cpu_, packed, array(DType::q4_0, {2, 256}), {.trans_b = true});
      },
      {"q8_0", "q4_0"}));
}

}  // namespace
}  // namespace tilemul::test
