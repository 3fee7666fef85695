// Offsets into MXFP4 weights and into experts are 64-bit, and idle experts are not read.
#include "harness/call.hpp"
#include "harness/mapping.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/targets.hpp"

#include <cstring>

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Mxfp4Addresses, cpu_quantized_target_names());

constexpr std::int64_t kFarBytes = std::int64_t{1} << 31;
constexpr std::int64_t kParts = 3;

// Three equal parts of some bytes, 2^31 apart. The rest is inaccessible.
class FarParts {
 public:
  explicit FarParts(const std::vector<std::uint8_t>& bytes) : size_(bytes.size() / kParts) {
    for (int i = 0; i < kParts; ++i) {
      mapping_.protect(i * kFarBytes, size_, PROT_READ | PROT_WRITE);
      std::memcpy(data() + i * kFarBytes, &bytes[i * size_], size_);
    }
  }
  std::byte* data() const { return mapping_.data(); }
  void forbid(int part) const { mapping_.protect(part * kFarBytes, size_, PROT_NONE); }

 private:
  std::size_t size_;
  Mapping mapping_{kParts * kFarBytes, PROT_NONE};
};

// Weights whose first axis has three far apart entries.
struct FarWeights {
  explicit FarWeights(const Mxfp4Array& weights)
      : data(encode(weights, {}).data),
        scales(weights.scales),
        view(mxfp4::view(mxfp4::Layout::standard,
                         View(data.data(), DType::mxfp4, weights.shape,
                              far_strides(data_shape(weights.shape, {}))),
                         View(scales.data(), DType::e8m0, scales_shape(weights.shape, {}),
                              far_strides(scales_shape(weights.shape, {}))))) {}

  static Shape far_strides(const Shape& shape) {
    Shape strides = dense_strides(shape);
    strides.front() = kFarBytes;
    return strides;
  }

  FarParts data;
  FarParts scales;
  View view;
};

TEST_P(Mxfp4Addresses, FarApartRowsAndMatrices) {
  for (const Shape& shape : {Shape{kParts, 96}, Shape{kParts, 19, 96}}) {
    Random random(1);
    const Mxfp4Array weights = random_weights(random, shape, kWholeScales);
    const FarWeights far(weights);
    const Operand values(target_, shape, DType::f32);
    mxfp4::dequantize(target_.context, far.view, values.view());
    EXPECT_TRUE(same_bits(values.fetch(), exact_values(weights)));

    const Packed packed = pack(target_.context, far.view, {.trans_b = true});
    for (const QuantizeA mode : kModes) {
      for (const int m : {1, 35}) {
        const Product product =
            mxfp4_product(lossless_integers(random, {m, 96}, 1, mode), weights, mode);
        for (const auto& [b, trans_b] : {std::pair{far.view, true}, {packed, false}}) {
          const Operand y(target_, reference_shape(product), DType::f32);
          matmul(target_.context, Operand(target_, product.a).view(), b, y.view(),
                 {.trans_b = trans_b, .quantize_a = mode});
          EXPECT_EQ(mismatches(y.fetch(), reference(product)), "") << describe(product);
        }
      }
    }
  }
}

// An engine that maps its experts from disk should page in only those that it uses.
TEST_P(Mxfp4Addresses, AGatherDoesNotReadIdleExperts) {
  Random random(1);
  const Mxfp4Array weights = random_weights(random, {kParts, 19, 96}, kWholeScales);
  const FarWeights far(weights);
  far.data.forbid(1);
  far.scales.forbid(1);
  const Index index = shuffled_groups(random, {1, 0, 34});
  for (const QuantizeA mode : kModes) {
    Product product = mxfp4_product(lossless_integers(random, {35, 96}, 1, mode), weights, mode);
    product.index = index;
    const Operand y(target_, {35, 19}, DType::f32);
    gather_matmul(target_.context, Operand(target_, product.a).view(), far.view,
                  IndexOperand(target_, index).view(), y.view(),
                  {.trans_b = true, .quantize_a = mode});
    EXPECT_EQ(mismatches(y.fetch(), reference(product)), "") << name_of(mode);
  }
}

}  // namespace
}  // namespace tilemul::test
