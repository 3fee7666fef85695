#include "bench/selftest/selftest.hpp"

#include <iostream>

#include "bench/commands/commands.hpp"

namespace tilemul::bench {

int run_selftest(const std::string& device) {
  return selftest(device, std::cout) ? 0 : kExitFailed;
}

}  // namespace tilemul::bench
