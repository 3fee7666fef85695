#pragma once

#include "harness/layout.hpp"

namespace tilemul::test {

// An array in a target's memory, between guard pages. One without elements has a null pointer.
class Operand {
 public:
  Operand(const Target& target, const Array& array, const Layout& layout = {},
          Access access = Access::read);

  // An output, prefilled with NaN.
  Operand(const Target& target, const Shape& shape, DType type, const Layout& layout = {});

  const View& view() const { return view_; }

  // Throws if an element was never written, or if anything else was.
  Array fetch() const { return image_.read(memory_->fetch()); }

  bool untouched() const { return memory_->fetch() == image_.bytes(); }

 private:
  Operand(const Target& target, Image image, const Shape& shape, DType type, const Layout& layout,
          Access access);

  Image image_;
  std::unique_ptr<DeviceMemory> memory_;
  View view_;
};

}  // namespace tilemul::test
