#include "harness/targets.hpp"

#include "api/support.hpp"

namespace tilemul::test {

TargetTest::TargetTest() : target_{GetParam(), support::context_with_isa(GetParam())} {}

std::vector<std::string> cpu_target_names() {
  return support::cpu_info().isas;
}

std::vector<std::string> all_target_names() {
  return cpu_target_names();
}

}  // namespace tilemul::test
