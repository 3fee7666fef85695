#pragma once

#include "harness/byte_operand.hpp"
#include "harness/mxfp4_layout.hpp"

#include <gtest/gtest.h>

namespace tilemul::test {

// MXFP4 weights in a target's memory. The data and the scales each have guard pages of their own.
class Mxfp4Operand {
 public:
  Mxfp4Operand(const Target& target, const Mxfp4Array& weights, const Mxfp4Layout& layout = {})
      : Mxfp4Operand(target, weights.shape, encode(weights, layout), layout, Access::read) {}

  // An output, which is to receive `weights` and the padding that its layout prescribes.
  static Mxfp4Operand awaiting(const Target& target, const Mxfp4Array& weights,
                               Mxfp4Layout layout = {});

  const View& view() const { return view_; }

  // Every byte of an output is the awaited one, and nothing else was written.
  ::testing::AssertionResult is_as_awaited() const;

  bool untouched() const { return data_.untouched() && scales_.untouched(); }

 private:
  Mxfp4Operand(const Target& target, const Shape& shape, const Mxfp4Bytes& bytes,
               const Mxfp4Layout& layout, Access access);

  std::string description_;
  ByteOperand data_;
  ByteOperand scales_;
  View view_;
};

}  // namespace tilemul::test
