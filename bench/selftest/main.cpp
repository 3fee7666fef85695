// `tilemul selftest` for a machine that lacks the command's dependencies.
// Usage: tilemul-selftest [DEVICE]
#include <exception>
#include <iostream>

#include "bench/selftest/selftest.hpp"

int main(int argc, char** argv) {
  try {
    return tilemul::bench::selftest(argc > 1 ? argv[1] : "cpu", std::cout) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "tilemul-selftest: " << error.what() << '\n';
    return 2;
  }
}
