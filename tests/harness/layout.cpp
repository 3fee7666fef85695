#include "harness/layout.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

namespace tilemul::test {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::byte kGap{0xFF};

std::uint32_t unwritten_bits(DType type) {
  return type == DType::f32 ? 0x7FE57FE5 : 0x7FE5;
}

void store(std::byte* address, DType type, std::uint32_t bits) {
  if (type == DType::f32) {
    std::memcpy(address, &bits, 4);
  } else {
    std::memcpy(address, &bits, 2);
  }
}

std::uint32_t load(const std::byte* address, DType type) {
  std::uint32_t bits = 0;
  if (type == DType::f32) {
    std::memcpy(&bits, address, 4);
  } else {
    std::memcpy(&bits, address, 2);
  }
  return bits;
}

}  // namespace

Layout padded(const Shape& shape, std::int64_t gap) {
  Shape wider = shape;
  wider.back() += gap;
  return {dense_strides(wider)};
}

Image::Image(const Shape& shape, DType type, const Layout& layout)
    : shape_(shape),
      type_(type),
      positions_(offsets(shape, layout.strides.empty() ? dense_strides(shape) : layout.strides)) {
  if (positions_.empty()) return;
  const std::int64_t size = size_of(type);
  const auto [lowest, highest] = std::ranges::minmax(positions_);
  origin_ = -lowest * size + (layout.guard == Guard::before ? layout.shift : 0);
  bytes_.assign((highest - lowest + 1) * size + layout.shift, kGap);
  for (std::int64_t& position : positions_) {
    position = origin_ + position * size;
    store(&bytes_[position], type, unwritten_bits(type));
  }
}

void Image::write(const Array& array) {
  for (std::size_t i = 0; i < positions_.size(); ++i) {
    store(&bytes_[positions_[i]], type_, encode(type_, array.values.at(i)));
  }
}

Array Image::read(std::vector<std::byte> later) const {
  Array result = filled(shape_, 0, type_);
  for (std::size_t i = 0; i < positions_.size(); ++i) {
    const std::uint32_t bits = load(&later[positions_[i]], type_);
    if (bits == unwritten_bits(type_)) {
      throw std::runtime_error("element " + std::to_string(i) + " of " + to_string(shape_) +
                               " was not written");
    }
    result.values[i] = decode(type_, bits);
  }
  for (const std::int64_t position : positions_) {
    store(&later[position], type_, load(&bytes_[position], type_));
  }
  if (later != bytes_) {
    throw std::runtime_error("a gap between the elements of " + to_string(shape_) + " was written");
  }
  return result;
}

}  // namespace tilemul::test
