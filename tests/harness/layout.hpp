// Where the elements of an array lie, and their bytes as they are sent to a device.
#pragma once

#include "harness/array.hpp"
#include "harness/target.hpp"

#include <cstddef>
#include <vector>

namespace tilemul::test {

struct Layout {
  Shape strides = {};  // none means dense and row-major
  int shift = 0;       // bytes between the elements and their guard page, to misalign them
  Guard guard = Guard::after;
};

// Row-major, with `gap` unused elements after each row.
Layout padded(const Shape& shape, std::int64_t gap);

// A host copy of the memory that an array spans. The gaps between its elements hold NaN.
class Image {
 public:
  // Its elements are marked as unwritten, with a NaN that no arithmetic here produces.
  Image(const Shape& shape, DType type, const Layout& layout);

  void write(const Array& array);

  // The elements of a later copy of these bytes. Throws if one is unwritten or a gap has changed.
  Array read(std::vector<std::byte> later) const;

  const std::vector<std::byte>& bytes() const { return bytes_; }
  std::int64_t origin() const { return origin_; }

 private:
  Shape shape_;
  DType type_;
  std::int64_t origin_ = 0;              // of element [0, 0, ...], in bytes
  std::vector<std::int64_t> positions_;  // of every element, in bytes
  std::vector<std::byte> bytes_;
};

}  // namespace tilemul::test
