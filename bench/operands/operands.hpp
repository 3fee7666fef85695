// The memory of one case. All contenders read the same A and B and, in turn, write the same Y, so
// none is favoured by where its pages happen to lie.
#pragma once

#include "bench/system/shared_buffer.hpp"
#include "bench/workloads/case.hpp"

namespace tilemul::bench {

struct Operands {
  // Fills A and B.
  Operands(const Case& problem, int threads);

  // Sets every bit of Y. That is a NaN in each type, and not one that arithmetic makes.
  void erase_output() const;

  SharedBuffer a;
  SharedBuffer b;
  SharedBuffer y;
};

}  // namespace tilemul::bench
