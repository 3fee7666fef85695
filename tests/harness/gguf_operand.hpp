#pragma once

#include "harness/byte_operand.hpp"
#include "harness/gguf.hpp"

namespace tilemul::test {

// GGUF's blocks in a target's memory, between guard pages. The layout's strides count bytes.
class GgufOperand {
 public:
  // An output awaits `weights`.
  GgufOperand(const Target& target, const GgufArray& weights, const Layout& layout = {},
              Access access = Access::read)
      : bytes_(target, weights.byte_shape(), weights.bytes, layout, access),
        view_(bytes_.data(), weights.type, weights.shape, layout.strides, target.context.device()) {
  }

  const View& view() const { return view_; }
  const ByteOperand& bytes() const { return bytes_; }

 private:
  ByteOperand bytes_;
  View view_;
};

}  // namespace tilemul::test
