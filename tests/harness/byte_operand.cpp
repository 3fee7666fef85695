#include "harness/byte_operand.hpp"

#include <algorithm>
#include <sstream>

namespace tilemul::test {

ByteOperand::ByteOperand(const Target& target, const Shape& shape,
                         std::span<const std::uint8_t> bytes, const Layout& layout, Access access)
    : shape_(shape),
      offsets_(offsets(shape, layout.strides.empty() ? dense_strides(shape) : layout.strides)) {
  if (!offsets_.empty()) {
    const auto [lowest, highest] = std::ranges::minmax(offsets_);
    origin_ = (layout.guard == Guard::before ? layout.shift : 0) - lowest;
    initial_.assign(highest - lowest + 1 + layout.shift, std::byte{0xFF});
  }
  const std::byte flipped{static_cast<std::uint8_t>(access == Access::write ? 0xFF : 0)};
  for (std::size_t i = 0; i < offsets_.size(); ++i) {
    initial_[origin_ + offsets_[i]] = std::byte{bytes[i]} ^ flipped;
  }
  memory_ = target.place(initial_, layout.guard, access);
}

std::string ByteOperand::mismatches() const {
  std::vector<std::byte> later = memory_->fetch();
  std::int64_t wrong = 0;
  std::ostringstream text;
  for (std::int64_t i = 0; i < std::ssize(offsets_); ++i) {
    const std::int64_t position = origin_ + offsets_[i];
    if (later[position] != ~initial_[position] && ++wrong <= 5) {
      text << "\n  byte " << i % shape_.back() << " of row " << i / shape_.back() << " is 0x"
           << std::hex << static_cast<int>(later[position]) << " and not 0x"
           << static_cast<int>(~initial_[position]) << std::dec;
    }
    later[position] = initial_[position];
  }
  if (wrong > 0) {
    return std::to_string(wrong) + " bytes of " + to_string(shape_) + " are wrong:" + text.str();
  }
  return later == initial_ ? ""
                           : "a gap between the bytes of " + to_string(shape_) + " was written";
}

}  // namespace tilemul::test
