// The indexes of gather_matmul.
#pragma once

#include "harness/byte_operand.hpp"

namespace tilemul::test {

struct Index {
  std::vector<std::int64_t> entries = {};  // one for each row
  DType type = DType::i32;
  std::int64_t stride = 1;  // if 0, all the rows have one entry
  int shift = 0;            // as in a Layout
  Guard guard = Guard::after;
};

// Expert e gets sizes[e] rows, scattered among the others'.
Index shuffled_groups(Random& random, const std::vector<std::int64_t>& sizes);

// An index in a target's memory. Its gaps hold -1.
class IndexOperand {
 public:
  IndexOperand(const Target& target, const Index& index);

  const View& view() const { return view_; }

 private:
  ByteOperand bytes_;
  View view_;
};

}  // namespace tilemul::test
