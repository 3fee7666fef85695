#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <set>

#include "bench/workloads/workload.hpp"

namespace tilemul::bench {
namespace {

std::string outline_of(const Input& input) {
  return fmt::format("{} {} {} {}", name_of(input.type), to_string(input.shape), input.trans,
                     input.trans_batch);
}

// All that decides the work and its rate, and nothing of names or data.
std::vector<std::string> work_of(const std::string& source) {
  const Workload workload = load_workload(source);
  EXPECT_TRUE(workload.skipped.empty());
  std::vector<std::string> problems;
  problems.reserve(workload.cases.size());
  for (const Case& problem : workload.cases) {
    problems.push_back(fmt::format("{} * {} @ {} -> {}, {} FLOPs", problem.alpha,
                                   outline_of(problem.a), outline_of(problem.b),
                                   name_of(problem.y.type), flops_of(problem)));
  }
  return problems;
}

TEST(Suites, HaveTheirCasesUnderDistinctNames) {
  EXPECT_THAT(suite_names(), testing::UnorderedElementsAre("fused", "models", "matvec", "mxfp4",
                                                           "decode", "gguf", "attention"));
  for (const auto& [suite, count] : {std::pair{"fused", 37},
                                     {"models", 12},
                                     {"matvec", 1},
                                     {"mxfp4", 10},
                                     {"decode", 64},
                                     {"gguf", 80},
                                     {"attention", 24}}) {
    std::set<std::string> names;
    for (const Case& problem : load_workload(suite).cases) names.insert(problem.name);
    EXPECT_EQ(names.size(), count) << suite;
  }
}

std::string size_of_product(const Case& problem) {
  const Geometry shape = geometry_of(problem);
  return fmt::format("{}x{}x{}", shape.m, shape.n, shape.k);
}

TEST(Suites, Mxfp4ScoresSixShapesUnderTheProblemsOwnTerms) {
  std::vector<std::string> scored;
  for (const Case& problem : load_workload("mxfp4").cases) {
    EXPECT_THAT(problem.name, testing::EndsWith("-" + size_of_product(problem)));
    EXPECT_TRUE(problem.a.type == Type::bf16 && problem.y.type == Type::bf16);
    EXPECT_EQ(problem.b.layout, Layout::aiter);
    EXPECT_EQ(problem.quantize_a, Quantization::mxfp4);
    EXPECT_THAT(problem.tolerance, testing::Optional(testing::FieldsAre(0.01, 0.01)));
    if (problem.scored) scored.push_back(size_of_product(problem));
  }
  EXPECT_THAT(scored, testing::ElementsAre("4x2880x512", "16x2112x7168", "32x4096x512",
                                           "32x2880x512", "64x7168x2048", "256x3072x1536"));
}

TEST(Suites, DecodeIsColdAndQuantisesOnlyForMxfp4) {
  for (const Case& problem : load_workload("decode").cases) {
    EXPECT_THAT(problem.name, testing::EndsWith(fmt::format("-{}-{}", problem.b.type_name(),
                                                            size_of_product(problem))));
    EXPECT_TRUE(problem.cold);
    EXPECT_EQ(problem.quantize_a,
              problem.b.is_quantized() ? Quantization::int8 : Quantization::none);
  }
}

TEST(Suites, GgufIsColdAndRatesAllButAFewRowsInOperations) {
  std::set<std::string> types;
  for (const Case& problem : load_workload("gguf").cases) {
    types.insert(problem.b.type_name());
    EXPECT_THAT(problem.name, testing::EndsWith(fmt::format("-{}-{}", problem.b.type_name(),
                                                            size_of_product(problem))));
    EXPECT_TRUE(problem.cold && problem.a.type == Type::f32 && problem.y.type == Type::f32);
    EXPECT_EQ(problem.quantize_a, Quantization::int8);
    const std::int64_t rows = geometry_of(problem).m;
    EXPECT_EQ(problem.tag, rows == 1 ? "one-row" : "several-rows");
    EXPECT_EQ(metric_of(problem).unit, rows == 1 ? Metric::Unit::bytes : Metric::Unit::integer_ops);
  }
  EXPECT_THAT(types, testing::ElementsAre("q4_0", "q4_k", "q5_k", "q6_k", "q8_0"));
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
  EXPECT_EQ(work_of("fused"), work_of(path("fusedmatmul-bench.txt")));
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
  const std::vector<std::string> listed = work_of(path("model-gemms.txt"));
  EXPECT_EQ(listed.size(), 15);
  EXPECT_THAT(work_of("models"),
              testing::UnorderedElementsAreArray(std::set(listed.begin(), listed.end())));
}

TEST_F(SharedWorkloads, PublicListsAreReadInFull) {
  const std::vector<std::tuple<std::string, std::size_t, std::size_t>> lists{
      {"aiter/a4w4_blockscale_untuned_gemm.csv", 194, 0},
      {"aiter/a8w8_untuned_gemm.csv", 0, 66},
      {"aiter/bf16_untuned_batched_gemm.csv", 26, 0},
      {"aiter/bf16_untuned_gemm.csv", 442, 0},
      {"aiter/gptoss_bf16_untuned_gemm.csv", 89, 0},
      {"iree/b200_gemms.csv", 1288, 16},
      {"iree/configs.json", 300, 577},
      {"iree/iree_gemm.csv", 563, 0},
      {"kernelbench/baseline_time_torch.json", 13, 237},
      {"kernelbench/baseline_time_torch_compile_inductor_default.json", 13, 237},
      {"kernelindex/example-benchmark-run.yaml", 0, 1},
      {"kernelindex/example-workload-case.yaml", 0, 1},
      {"onednn/harness_matmul_gpt-j_32-32_inf_sb_bfloat16", 72, 0},
      {"onednn/shapes_2d", 10, 0},
      {"onednn/shapes_4d", 15, 0},
      {"onednn/shapes_bert", 4, 0},
      {"onednn/shapes_llama3_8b", 7, 0}};
  for (const auto& [file, entries, skipped] : lists) {
    const Workload workload = load_workload(path("../public/" + file));
    std::size_t calls = 0;
    for (const Case& problem : workload.cases) calls += problem.calls;
    EXPECT_EQ(calls, entries) << file;
    EXPECT_EQ(workload.skipped.size(), skipped) << file;
  }
}

TEST_F(SharedWorkloads, MatvecIsTheProblemOfTheRecord) {
  EXPECT_EQ(work_of("matvec"), work_of(path("matvec-record.txt")));
}

}  // namespace
}  // namespace tilemul::bench
