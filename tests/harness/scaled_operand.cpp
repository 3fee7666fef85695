#include "harness/scaled_operand.hpp"

namespace tilemul::test {

ScaledOperand::ScaledOperand(const Target& target, const ScaledArray& weights, const Layout& layout,
                             Access access)
    : view_(place(target, weights, layout, access)) {}

View ScaledOperand::place(const Target& target, const ScaledArray& weights, const Layout& layout,
                          Access access) {
  const Device device = target.context.device();
  // As bytes, with one more axis for those of an element.
  const auto place_side = [&](const Side& side) -> View {
    const bool is_bytes = side.type == DType::u8 || side.type == DType::e4m3;
    const std::int64_t size = is_bytes ? 1 : size_of(side.type);
    std::vector<std::uint8_t> bytes;
    for (const double value : side.values) {
      const auto bits = is_bytes ? static_cast<std::uint32_t>(value) : encode(side.type, value);
      for (int i = 0; i < size; ++i) bytes.push_back(bits >> 8 * i);
    }
    Shape shape = side.shape;
    shape.push_back(size);
    Layout in_bytes = side.layout;
    for (std::int64_t& stride : in_bytes.strides) stride *= size;
    if (!in_bytes.strides.empty()) in_bytes.strides.push_back(1);
    return {arrays_.emplace_back(target, shape, bytes, in_bytes, access).data(), side.type,
            side.shape, side.layout.strides, device};
  };
  Scaling scaling{
      .scales = place_side(weights.scales), .group = weights.group, .rows = weights.rows};
  if (weights.modifiers) {
    (weights.type == DType::nvfp4 ? scaling.tensor_scale : scaling.zeros) =
        place_side(*weights.modifiers);
  }
  std::byte* codes =
      arrays_.emplace_back(target, weights.byte_shape(), weights.codes, layout, access).data();
  return with_scaling({codes, weights.type, weights.shape, layout.strides, device}, scaling);
}

std::string ScaledOperand::mismatches() const {
  std::string all;
  for (const ByteOperand& array : arrays_) all += array.mismatches();
  return all;
}

}  // namespace tilemul::test
