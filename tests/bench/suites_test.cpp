#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <set>

#include "bench/workloads/workload.hpp"

namespace tilemul::bench {
namespace {

std::string describe(const Input& input) {
  return fmt::format("{} {} {} {}", name_of(input.type), to_string(input.shape), input.trans,
                     input.trans_batch);
}

// All that decides the work and its rate, and nothing of names or data.
std::vector<std::string> problems_of(const std::string& source) {
  const Workload workload = load_workload(source);
  EXPECT_TRUE(workload.skipped.empty());
  std::vector<std::string> problems;
  problems.reserve(workload.cases.size());
  for (const Case& problem : workload.cases) {
    problems.push_back(fmt::format("{} * {} @ {} -> {}, {} FLOPs", problem.alpha,
                                   describe(problem.a), describe(problem.b),
                                   name_of(problem.y.type), flops_of(problem)));
  }
  return problems;
}

TEST(Suites, HaveTheirCasesUnderDistinctNames) {
  EXPECT_THAT(suite_names(), testing::UnorderedElementsAre("fused", "models", "matvec"));
  for (const auto& [suite, count] : {std::pair{"fused", 37}, {"models", 12}, {"matvec", 1}}) {
    std::set<std::string> names;
    for (const Case& problem : load_workload(suite).cases) names.insert(problem.name);
    EXPECT_EQ(names.size(), count) << suite;
  }
}

class SharedWorkloads : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(path(""))) GTEST_SKIP() << path("") << " is absent";
  }
  static std::string path(const std::string& name) {
    return TILEMUL_SHARED_FOLDER "/workloads/" + name;
  }
};

TEST_F(SharedWorkloads, FusedHasTheSameProblems) {
  EXPECT_EQ(problems_of("fused"), problems_of(path("fusedmatmul-bench.txt")));
}

TEST_F(SharedWorkloads, MetricExpressionsGiveTheWorkOfTheShapes) {
  for (const Case& problem : load_workload(path("fusedmatmul-bench.txt")).cases) {
    ASSERT_TRUE(problem.metric) << problem.name;
    const bool flops = problem.metric->unit == Metric::Unit::flops;
    EXPECT_EQ(problem.metric->per_call, flops ? flops_of(problem) : operand_bytes(problem))
        << problem.name;
  }
}

TEST_F(SharedWorkloads, ModelsHasTheDistinctProblems) {
  const std::vector<std::string> listed = problems_of(path("model-gemms.txt"));
  EXPECT_EQ(listed.size(), 15);
  EXPECT_THAT(problems_of("models"),
              testing::UnorderedElementsAreArray(std::set(listed.begin(), listed.end())));
}

TEST_F(SharedWorkloads, MatvecIsTheProblemOfTheRecord) {
  EXPECT_EQ(problems_of("matvec"), problems_of(path("matvec-record.txt")));
}

}  // namespace
}  // namespace tilemul::bench
