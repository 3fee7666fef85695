#include "bench/operands/operands.hpp"

#include <cstring>

#include "bench/operands/fill.hpp"

namespace tilemul::bench {

Operands::Operands(const Case& problem, int threads)
    : a(problem.a.bytes()), b(problem.b.bytes()), y(problem.y.bytes()) {
  fill(problem.a, a.bytes(), threads);
  fill(problem.b, b.bytes(), threads);
  a.seal();
  b.seal();
  erase_output();
}

void Operands::erase_output() const {
  std::memset(y.bytes().data(), 0xFF, y.bytes().size());
}

}  // namespace tilemul::bench
