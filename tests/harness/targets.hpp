// Fixtures whose tests run once on each target.
#pragma once

#include "api/support.hpp"
#include "harness/target.hpp"

#include <gtest/gtest.h>

#include <string>

namespace tilemul::test {

// Each test gets a context of its own.
class TargetTest : public ::testing::TestWithParam<std::string> {
 protected:
  TargetTest();

  Target target_;
};

// GoogleTest allows no hyphen or space in a name.
std::string test_name_of(const ::testing::TestParamInfo<std::string>& target);

std::vector<support::KernelInfo> kernels_for(const std::vector<DType>& weights);

std::vector<std::string> cpu_target_names();
std::vector<std::string> all_target_names();

// The targets that have each feature. A backend that gains one joins its tests here.
std::vector<std::string> cpu_quantized_target_names();
std::vector<std::string> mxfp4_target_names();
std::vector<std::string> gather_target_names();

// For what docs/contract.md says that WebGPU cannot promise, or does not have.
std::vector<std::string> without_webgpu(std::vector<std::string> names);

}  // namespace tilemul::test

#define TILEMUL_TARGET_SUITE(Suite, names)                                            \
  using Suite = ::tilemul::test::TargetTest; /* NOLINT(bugprone-macro-parentheses) */ \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(names), ::tilemul::test::test_name_of)

// Declares a suite for TEST_P that runs on every backend, or on each instruction set of the CPU.
#define TILEMUL_SUITE_ON_ALL_TARGETS(Suite) TILEMUL_TARGET_SUITE(Suite, all_target_names())
#define TILEMUL_SUITE_ON_CPU_TARGETS(Suite) TILEMUL_TARGET_SUITE(Suite, cpu_target_names())

// The same for the targets that have MXFP4, and for those that have gather_matmul.
#define TILEMUL_SUITE_ON_MXFP4_TARGETS(Suite) TILEMUL_TARGET_SUITE(Suite, mxfp4_target_names())
#define TILEMUL_SUITE_ON_GATHER_TARGETS(Suite) TILEMUL_TARGET_SUITE(Suite, gather_target_names())
