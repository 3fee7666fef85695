#include "harness/mxfp4_operand.hpp"

namespace tilemul::test {
namespace {

View view_of(std::byte* data, std::byte* scales, const Shape& shape, const Mxfp4Layout& layout,
             Device device) {
  const View codes(data, DType::mxfp4, shape, layout.data.strides, device);
  if (layout.kind == mxfp4::Layout::gguf) return mxfp4::view(layout.kind, codes);
  return mxfp4::view(
      layout.kind, codes,
      View(scales, DType::e8m0, scales_shape(shape, layout), layout.scales.strides, device));
}

}  // namespace

Mxfp4Operand::Mxfp4Operand(const Target& target, const Shape& shape, const Mxfp4Bytes& bytes,
                           const Mxfp4Layout& layout, Access access)
    : description_(describe(shape, layout)),
      data_(target, data_shape(shape, layout), bytes.data, layout.data, access),
      scales_(target, scales_shape(shape, layout), bytes.scales, layout.scales, access),
      view_(view_of(data_.data(), scales_.data(), shape, layout, target.context.device())) {}

Mxfp4Operand Mxfp4Operand::awaiting(const Target& target, const Mxfp4Array& weights,
                                    Mxfp4Layout layout) {
  layout.padding = layout.kind == mxfp4::Layout::aiter ? kScaleOfOne : 0;
  return {target, weights.shape, encode(weights, layout), layout, Access::write};
}

::testing::AssertionResult Mxfp4Operand::is_as_awaited() const {
  for (const auto& [name, bytes] : {std::pair{"scales", &scales_}, {"data", &data_}}) {
    const std::string fault = bytes->mismatches();
    if (!fault.empty()) {
      return ::testing::AssertionFailure() << name << " of " << description_ << ": " << fault;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tilemul::test
