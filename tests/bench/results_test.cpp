#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "bench/output/results_table.hpp"
#include "bench/output/text.hpp"
#include "bench/race/summary.hpp"

namespace tilemul::bench {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

TEST(Statistics, MedianIntervalIsThatOfTheSignTest) {
  for (const auto& [count, rank] : {std::pair{6, 1}, {8, 1}, {9, 2}, {24, 7}, {100, 40}}) {
    Samples samples(count);
    std::iota(samples.rbegin(), samples.rend(), 1);
    const Estimate estimate = estimate_median(samples);
    EXPECT_EQ(estimate.value, (count + 1) / 2.0);
    EXPECT_EQ(estimate.interval.value().low, rank);
    EXPECT_EQ(estimate.interval.value().high, count + 1 - rank);
  }
  EXPECT_FALSE(estimate_median({1, 2, 3, 4, 5}).interval);
}

TEST(Statistics, GeometricMeanIntervalCoversTheTruthAndExcludesAFifthMore) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> noise(0, 0.1);
  int covered = 0;
  for (int trial = 0; trial < 60; ++trial) {
    std::vector<Samples> groups;
    for (const double truth : {0.5, 1.0, 2.0, 16.0}) {
      for (double& sample : groups.emplace_back(12)) sample = truth * noise(random);
    }
    const Interval interval = estimate_geometric_mean(groups).interval.value();
    covered += interval.low <= 2 && 2 <= interval.high ? 1 : 0;
    EXPECT_LT(interval.high, 2.4);
  }
  EXPECT_GE(covered, 52);
}

Outcome timed(const std::string& name, const Samples& seconds) {
  return {name, Status::ok, "", name + "-kernel", 1e-7, seconds};
}

// 2 GFLOP and 12 MB, under ceilings of 100 GFLOP/s and 10 GB/s.
CaseResult result_with(const std::vector<Outcome>& outcomes) {
  return {gemm_case("cube", Type::f32, {1000, 1000, 1000}, false, false), outcomes, 100e9, 10e9,
          5'000'000};
}

TEST(Summary, ComparesWithinRoundsAndTakesTheBestPeerOfEachCase) {
  const Outcome slow{"b", Status::too_slow, "", "", 0, {}};
  const std::vector results{
      result_with({timed("own", {1, 10, 3}), timed("a", {2, 20, 1}), timed("b", {8, 80, 24})}),
      result_with({timed("own", {1, 1, 1}), timed("a", {8, 8, 8}), timed("b", {.5, .5, .5})}),
      result_with({timed("own", {1, 1, 1}), slow})};
  const std::vector<Standing> table = standings(results);
  ASSERT_EQ(table.size(), 3);
  EXPECT_DOUBLE_EQ(table[0].speedup.value, 4);
  EXPECT_DOUBLE_EQ(table[1].speedup.value, 2);
  EXPECT_EQ(table[2].opponent, kBestPeer);
  EXPECT_DOUBLE_EQ(table[2].speedup.value, 1);
  EXPECT_EQ(table[2].cases, 2);
  EXPECT_EQ(table[2].wins, 1);
  EXPECT_THAT(summary_lines({"suite", {}, {}}, results),
              HasSubstr("against b: faster in 1 of 2 cases, 1 too slow"));
}

TEST(Summary, RooflineIsTheCeilingThatBinds) {
  CaseResult result = result_with({});
  EXPECT_EQ(roofline_of(result).unit, Metric::Unit::flops);
  EXPECT_DOUBLE_EQ(roofline_of(result).seconds, 0.02);
  result.peak_bandwidth = 0.1e9;
  EXPECT_EQ(roofline_of(result).unit, Metric::Unit::bytes);
  EXPECT_DOUBLE_EQ(roofline_of(result).seconds, 0.12);
}

TEST(Summary, LeavesUnscoredCasesOutOfTheMeans) {
  std::vector results{result_with({timed("own", {0.0024}), timed("a", {0.0048})}),
                      result_with({timed("own", {1}), timed("a", {100})})};
  results[0].problem.cold = results[1].problem.cold = true;
  results[0].problem.metric = {Metric::Unit::bytes, 1};
  results[1].problem.scored = false;
  EXPECT_THAT(summary_lines({"suite", {}, {}}, results),
              testing::AllOf(HasSubstr("2 of 2 cases correct; the means leave out 1"),
                             ContainsRegex("2.000 +against a: faster in 1 of 1 case\n"),
                             ContainsRegex("read bandwidth:\n +0.500 +in 1 case\n")));
}

TEST(Summary, GivesEachFormatItsMeansAndCountsBandwidthOnlyForFewRows) {
  std::vector<CaseResult> results;
  for (const auto& [type, rows, peer] :
       {std::tuple{"q4_k", 1, 2.0}, {"q4_k", 64, 8.0}, {"q8_0", 64, 3.0}}) {
    results.push_back(result_with({timed("own", {1}), timed("a", {peer})}));
    results.back().problem = layer_case("", type, {rows, 1024, 1024});
    make_cold(results.back().problem);
  }
  EXPECT_THAT(
      summary_lines({"suite", {}, {}}, results),
      testing::AllOf(ContainsRegex("q4_k +4.000 +over a in 2 cases\n"),
                     ContainsRegex("q4_k +[0-9.]+ +of the read bandwidth in 1 case\n"),
                     testing::EndsWith("q8_0   3.000                  over a in 1 case\n")));
}

TEST(Output, AnIntegerCeilingIsNotAppliedToAContenderThatUsesFloats) {
  CaseResult result = result_with({timed("own", {0.04}), timed("floats", {0.08})});
  result.problem = layer_case("cube", "q8_0", {1000, 625, 1600});
  result.problem.quantize_a = result.outcomes[0].quantize_a = Quantization::int8;
  const std::string rows = ResultsTable({"suite", {result.problem}, {}}, true).rows(result);
  EXPECT_THAT(rows, ContainsRegex("50.0 GOP/s +50% +50% +100 GOP/s"));
  EXPECT_THAT(rows, ContainsRegex("25.0 GOP/s +1.0e-07"));
}

TEST(Output, TableShowsEachFigure) {
  const CaseResult result = result_with({timed("own", {0.04, 0.025, 0.04, 0.04, 0.04, 0.04}),
                                         timed("peer", {0.08, 0.075, 0.08, 0.08, 0.08, 0.06}),
                                         {"other", Status::crashed, "signal 11", "", 0, {}}});
  const std::string rows = ResultsTable({"suite", {result.problem}, {}}, true).rows(result);
  EXPECT_THAT(rows,
              ContainsRegex(
                  "cube +f32-1000x1000x1000 +40.0 ms +50.0 GFLOP/s +50% +80% +100 GFLOP/s +1.0e-07 "
                  "+5.00 MB +own-kernel\n"));
  EXPECT_THAT(rows, ContainsRegex("peer +80.0 ms .* 2.00 .1.50, 3.00. +peer-kernel\n"));
  EXPECT_THAT(rows, ContainsRegex("other +crashed: signal 11\n"));
}

TEST(Output, NamesStayText) {
  EXPECT_EQ(printable("a\x1b[2J\n\xC2\x9B\xC2\xB5"), "a\\x1b[2J\\x0a\\x9b\xC2\xB5");
  EXPECT_EQ(csv_field("plain-name"), "plain-name");
  EXPECT_EQ(csv_field("a,\"b\""), "\"a,\"\"b\"\"\"");
  EXPECT_EQ(csv_field("=SUM(A1)"), "'=SUM(A1)");
}

}  // namespace
}  // namespace tilemul::bench
