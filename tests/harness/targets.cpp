#include "harness/targets.hpp"

#include "api/support.hpp"
#include "harness/gpu_target.hpp"

#include <algorithm>
#include <iterator>

namespace tilemul::test {
namespace {

// A set that only borrows these kernels from a plainer one would repeat its tests.
std::vector<std::string> sets_that_list(bool quantized) {
  std::vector<std::string> names;
  for (const support::KernelInfo& kernel : support::kernels()) {
    if (kernel.is_quantized() != quantized) continue;
    if (names.empty() || names.back() != kernel.isa) names.push_back(kernel.isa);
  }
  return names;
}

}  // namespace

TargetTest::TargetTest()
    : target_(GetParam().starts_with("cuda") || GetParam() == "hip" || GetParam() == "webgpu" ||
                      GetParam().starts_with("simulated")
                  ? gpu_target(GetParam())
                  : Target{GetParam(), support::context_with_isa(GetParam())}) {}

std::string test_name_of(const ::testing::TestParamInfo<std::string>& target) {
  std::string name = target.param;
  std::ranges::replace_if(
      name, [](char c) { return c == '-' || c == ' '; }, '_');
  return name;
}

std::vector<support::KernelInfo> kernels_for(const std::vector<DType>& weights) {
  std::vector<support::KernelInfo> kernels = support::kernels();
  std::erase_if(kernels, [&](const support::KernelInfo& kernel) {
    return std::ranges::count(weights, kernel.weights) == 0;
  });
  return kernels;
}

std::vector<std::string> cpu_target_names() {
  return sets_that_list(false);
}

std::vector<std::string> cpu_quantized_target_names() {
  return sets_that_list(true);
}

std::vector<std::string> mxfp4_target_names() {
  std::vector<std::string> names = cpu_quantized_target_names();
  std::ranges::copy(gpu_target_names(), std::back_inserter(names));
  return names;
}

std::vector<std::string> without_webgpu(std::vector<std::string> names) {
  std::erase(names, "webgpu");
  return names;
}

std::vector<std::string> gather_target_names() {
  return support::cpu_info().isas;
}

std::vector<std::string> all_target_names() {
  std::vector<std::string> names = cpu_target_names();
  std::ranges::copy(gpu_target_names(), std::back_inserter(names));
  return names;
}

}  // namespace tilemul::test
