// The self-test, which has a line for each kernel of the table.
#include "bench/selftest/selftest.hpp"

#include "harness/thinning.hpp"
#include "webgpu/kernel.hpp"

#include <gmock/gmock.h>

#include <sstream>

namespace tilemul::test {
namespace {

TEST(WebGpuSelftest, HasEachKernelAndPasses) {
  Thinner thinner(is_thinned() ? 4 : 1);
  std::vector<std::string> lines;
  std::ostringstream log;
  const auto is_wanted = [&](const std::string& line) {
    lines.push_back(line);
    return thinner.keeps_next();
  };
  EXPECT_TRUE(bench::selftest(Context("webgpu"), log, is_wanted)) << log.str();
  EXPECT_THAT(log.str(), ::testing::HasSubstr(": ok"));
  for (const webgpu::Kernel& kernel : webgpu::kKernels)
    EXPECT_THAT(lines, ::testing::Contains(kernel.name));
}

}  // namespace
}  // namespace tilemul::test
