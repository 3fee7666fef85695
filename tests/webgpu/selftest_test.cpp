// The self-test, with a test for each kernel of the table.
#include "bench/selftest/selftest.hpp"

#include "harness/thinning.hpp"
#include "webgpu/kernel.hpp"

#include <gtest/gtest.h>

#include <sstream>

namespace tilemul::test {
namespace {

void expect_passes(const std::string& line) {
  std::ostringstream log;
  bench::selftest(Context("webgpu"), log, [&](const std::string& name) { return name == line; });
  EXPECT_EQ(log.str(), line + ": ok\n1 of 1 passed\n");
}

using WebGpuSelftest = ::testing::TestWithParam<std::size_t>;
INSTANTIATE_TEST_SUITE_P(, WebGpuSelftest, ::testing::Range(std::size_t{0}, webgpu::kKernels.size()));

TEST_P(WebGpuSelftest, HasEachKernel) {
  expect_passes(webgpu::kKernels[GetParam()].name);
}

TEST(WebGpuSelftestOfRoutes, Passes) {
  Thinner thinner(is_thinned() ? 3 : 1);
  for (const char* line : {"epilogues", "routes", "odd sizes"}) {
    if (thinner.keeps_next()) expect_passes(line);
  }
}

}  // namespace
}  // namespace tilemul::test
