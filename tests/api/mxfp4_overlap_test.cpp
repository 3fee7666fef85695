// MXFP4 weights are two arrays, and an output may overlap neither.
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"

#include <algorithm>

namespace tilemul::test {
namespace {

using Kind = mxfp4::Layout;

// Views of one buffer, at offsets in bytes. The weights are [16, 64]: 512 bytes and 32 scales.
class Mxfp4Overlap : public ::testing::Test {
 protected:
  View floats(std::int64_t offset, const Shape& shape = {16, 64}) {
    return {&buffer_[offset], DType::f32, shape};
  }
  View weights(std::int64_t data, std::int64_t scales, Kind kind = Kind::standard) {
    return mxfp4::view(kind, &buffer_[data], &buffer_[scales], {16, 64});
  }

  ::testing::AssertionResult refuses(const std::function<void()>& action,
                                     std::initializer_list<std::string_view> phrases) {
    const std::vector<std::uint8_t> before = buffer_;
    const auto refused = is_refused(action, phrases);
    if (refused && buffer_ != before) return ::testing::AssertionFailure() << "it was written";
    return refused;
  }

  static constexpr std::int64_t kData = 10'000;
  static constexpr std::int64_t kScales = 20'000;
  static constexpr std::int64_t kElsewhere = 30'000;
  static constexpr std::int64_t kOther = 40'000;

  Context context_;
  std::vector<std::uint8_t> buffer_ = std::vector<std::uint8_t>(1 << 20, 0x3C);
};

TEST_F(Mxfp4Overlap, YOnTheFirstOrLastByteOfEitherArrayIsRefused) {
  struct Case {
    Kind kind;
    std::int64_t start;
    std::int64_t bytes;
  };
  for (const Case& part : {Case{Kind::standard, kData, 512},
                           {Kind::standard, kScales, 32},
                           {Kind::gguf, kData, 544},
                           {Kind::aiter, kScales, 256 * 8},
                           {Kind::nvidia, kScales, 128 * 4}}) {
    const auto multiply_into = [&](std::int64_t y) {
      matmul(context_, floats(kElsewhere, {64}), weights(kData, kScales, part.kind),
             floats(y, {16}), {.trans_b = true});
    };
    SCOPED_TRACE(name_of(part.kind));
    EXPECT_TRUE(refuses([&] { multiply_into(part.start - 63); }, {"y", "overlap", "b"}));
    EXPECT_TRUE(
        refuses([&] { multiply_into(part.start + part.bytes - 1); }, {"y", "overlap", "b"}));
    EXPECT_NO_THROW(multiply_into(part.start - 64));
    EXPECT_NO_THROW(multiply_into(part.start + part.bytes));
  }
}

TEST_F(Mxfp4Overlap, YOnPackedWeightsIsRefused) {
  const auto memory = std::as_writable_bytes(std::span(buffer_)).subspan(kOther);
  const Packed packed = pack_into(context_, weights(kData, kScales), memory, {.trans_b = true});
  const View y = floats(kOther + std::int64_t{540}, {16});
  EXPECT_TRUE(
      refuses([&] { matmul(context_, floats(0, {64}), packed, y); }, {"y", "overlap", "b"}));
}

TEST_F(Mxfp4Overlap, AWorkspaceOrPackedMemoryOnEitherArrayIsRefused) {
  const auto memory = std::as_writable_bytes(std::span(buffer_)).subspan(kElsewhere);
  for (const View& b : {weights(kElsewhere + 64, kScales), weights(kData, kElsewhere + 64)}) {
    const MatmulOptions options{
        .trans_b = true, .quantize_a = QuantizeA::int8, .workspace = memory};
    EXPECT_TRUE(refuses(
        [&] {
          matmul(context_, floats(0), b, floats(5000, {16, 16}), options);
        },
        {"workspace", "overlap", "b"}));
    EXPECT_TRUE(
        refuses([&] { pack_into(context_, b, memory, {.trans_b = true}); }, {"b", "overlap"}));
  }
}

TEST_F(Mxfp4Overlap, UnpackingOntoThePackedWeightsIsRefused) {
  const auto memory = std::as_writable_bytes(std::span(buffer_)).subspan(kOther);
  const Packed packed = pack_into(context_, weights(kData, kScales), memory, {.trans_b = true});
  for (const View& b : {weights(kOther + 100, kScales), weights(kData, kOther + 100)}) {
    EXPECT_TRUE(refuses([&] { unpack(context_, packed, b, {.trans_b = true}); }, {"b", "overlap"}));
  }
}

TEST_F(Mxfp4Overlap, AConversionOntoItsSourceIsRefused) {
  const View stored = weights(kData, kScales);
  for (const std::int64_t offset : {kData, kData + 511, kScales + 31}) {
    EXPECT_TRUE(refuses([&] { mxfp4::quantize(context_, floats(offset), stored); },
                        {"from", "to", "overlap"}));
    EXPECT_TRUE(refuses([&] { mxfp4::dequantize(context_, stored, floats(offset)); },
                        {"from", "to", "overlap"}));
    for (const View& to :
         {weights(offset, kOther), weights(kOther, offset), weights(offset, 0, Kind::gguf)}) {
      EXPECT_TRUE(
          refuses([&] { mxfp4::convert(context_, stored, to); }, {"from", "to", "overlap"}));
    }
  }
}

TEST_F(Mxfp4Overlap, AnOutputOnItselfIsRefused) {
  const auto strided = [&](const Shape& data, const Shape& scales) {
    return mxfp4::view(Kind::standard, View(&buffer_[kData], DType::mxfp4, {16, 64}, data),
                       View(&buffer_[kScales], DType::e8m0, {16, 2}, scales));
  };
  const View source = weights(kOther, kElsewhere);
  const Packed packed = pack(context_, source, {.trans_b = true});
  for (const View& to : {weights(kData, kData + 511), strided({31, 1}, {}), strided({0, 1}, {}),
                         strided({}, {1, 1}), strided({}, {2, 0})}) {
    EXPECT_TRUE(refuses([&] { mxfp4::quantize(context_, floats(0), to); }, {"to"}));
    EXPECT_TRUE(refuses([&] { mxfp4::convert(context_, source, to); }, {"to"}));
    EXPECT_TRUE(refuses([&] { unpack(context_, packed, to, {.trans_b = true}); }, {"b"}));
  }
  const View repeated(buffer_.data(), DType::f32, {16, 64}, {0, 1});
  EXPECT_TRUE(refuses([&] { mxfp4::dequantize(context_, source, repeated); }, {"to", "[0, 1]"}));
}

// Each row of 34 bytes holds its codes and then its two scales.
TEST_F(Mxfp4Overlap, CodesAndScalesMayBeColumnSlicesOfOneBuffer) {
  const View interleaved =
      mxfp4::view(Kind::standard, View(&buffer_[kData], DType::mxfp4, {16, 64}, {34, 1}),
                  View(&buffer_[kData + 32], DType::e8m0, {16, 2}, {34, 1}));
  const Target target;
  const Array values = Random(1).reals({16, 64});
  mxfp4::quantize(context_, Operand(target, values).view(), interleaved);
  const auto dense = Mxfp4Operand::awaiting(target, quantized(values));
  mxfp4::convert(context_, interleaved, dense.view());
  EXPECT_TRUE(dense.is_as_awaited());
}

}  // namespace
}  // namespace tilemul::test
