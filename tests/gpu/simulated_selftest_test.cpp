// The self-test on each simulated chip, with a test for each of its lines.
#include "bench/selftest/selftest.hpp"
#include "gpu/kernel.hpp"
#include "harness/simulated_target.hpp"
#include "harness/thinning.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace tilemul::test {
namespace {

struct Line {
  std::string target;
  std::string name;
};

std::vector<Line> all_lines() {
  std::vector<Line> lines;
  for (const std::string& target : gpu_target_names()) {
    std::ostringstream log;
    bench::selftest(gpu_target(target).context, log, [&](const std::string& name) {
      lines.push_back({target, name});
      return false;
    });
  }
  return lines;
}

std::string name_of_line(const ::testing::TestParamInfo<Line>& line) {
  std::string name = line.param.name + "_on_" + line.param.target;
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name;
}

using Selftest = ::testing::TestWithParam<Line>;
INSTANTIATE_TEST_SUITE_P(, Selftest, ::testing::ValuesIn(all_lines()), name_of_line);

TEST_P(Selftest, Passes) {
  const Line& line = GetParam();
  sim::Chip chip = chip_of(line.target);
  // Each kernel is given more tiles than run at once, which costs less on a smaller chip.
  const bool is_kernel = std::ranges::any_of(
      gpu::all_kernels(), [&](const gpu::Kernel& kernel) { return kernel.name == line.name; });
  if (is_kernel && is_thinned()) chip.device.sms = 8;
  std::ostringstream log;
  bench::selftest(simulated_target(chip).context, log,
                  [&](const std::string& name) { return name == line.name; });
  EXPECT_EQ(log.str(), line.name + ": ok\n1 of 1 passed\n");
}

}  // namespace
}  // namespace tilemul::test
