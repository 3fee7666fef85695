// The sweep on times that the tests make up.
#include <gmock/gmock.h>

#include <set>

#include "bench/charts/sweep_plot.hpp"
#include "bench/sweep/packing.hpp"

namespace tilemul::bench {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

using Pairs = std::vector<std::pair<std::size_t, std::size_t>>;

// `slowdown(point, turn)` multiplies each timing, with turns counted over the whole survey.
Pairs cliffs_in(const std::vector<double>& seconds,
                const std::function<double(std::size_t, int)>& slowdown = nullptr) {
  int turn = 0;
  const auto time = [&](std::size_t point) {
    return seconds.at(point) * (slowdown ? slowdown(point, turn++) : 1);
  };
  Pairs pairs;
  for (const Cliff& cliff : survey(seconds.size(), time).cliffs) {
    pairs.emplace_back(cliff.smaller, cliff.larger);
  }
  return pairs;
}

TEST(Cliffs, ArePointsOverTenPercentSlowerThanAnyLaterOne) {
  EXPECT_THAT(cliffs_in({}), IsEmpty());
  EXPECT_THAT(cliffs_in({1, 1, 2, 9}), IsEmpty());
  EXPECT_THAT(cliffs_in({1.09, 1}), IsEmpty());
  EXPECT_THAT(cliffs_in({1.11, 1}), ElementsAre(Pair(0, 1)));
  EXPECT_THAT(cliffs_in({1.12, 1.06, 1}), ElementsAre(Pair(0, 2)));
  EXPECT_THAT(cliffs_in({1, 3, 4, 2, 6, 5}), ElementsAre(Pair(1, 3), Pair(2, 3), Pair(4, 5)));
}

TEST(Cliffs, CarryTheTimesAndRatioOfThePair) {
  const Survey result = survey(2, [](std::size_t point) { return point == 0 ? 3.0 : 2.0; });
  EXPECT_THAT(result.seconds, ElementsAre(3, 2));
  ASSERT_EQ(result.cliffs.size(), 1);
  EXPECT_EQ(result.cliffs[0].smaller_seconds, 3);
  EXPECT_EQ(result.cliffs[0].larger_seconds, 2);
  EXPECT_EQ(result.cliffs[0].ratio.value, 1.5);
}

TEST(Cliffs, MustShowAgainWhenThePairIsTimed) {
  const auto slow_at_first = [](std::size_t point, int turn) {
    return point == 0 && turn < 16 ? 2.0 : 1.0;
  };
  EXPECT_THAT(cliffs_in({1, 1}, slow_at_first), IsEmpty());
}

TEST(Cliffs, AreNeitherMadeNorHiddenByAMachineThatHalvesItsSpeed) {
  for (int period = 7; period < 60; ++period) {
    const auto swing = [&](std::size_t /*point*/, int turn) { return 1.0 + turn / period % 2; };
    EXPECT_THAT(cliffs_in({1, 1, 1, 1, 1}, swing), IsEmpty()) << period;
    EXPECT_THAT(cliffs_in({1, 1, 5, 2, 9}, swing), ElementsAre(Pair(2, 3))) << period;
  }
}

TEST(Series, CoverEveryTypeLayoutAndAxis) {
  std::set<std::string> names;
  for (const Series& series : sweep_series({})) {
    names.insert(series.name());
    EXPECT_TRUE(std::is_sorted(series.sizes.begin(), series.sizes.end()));
    if (series.axis == SweptAxis::m) {
      EXPECT_EQ(series.sizes.size(), 80);
      EXPECT_THAT(series.at(79), testing::FieldsAre(80, 1024, 1024));
    } else {
      EXPECT_THAT(series.sizes, testing::IsSupersetOf({1, 2, 3, 769, 4095, 4096, 4097}));
    }
  }
  EXPECT_EQ(names.size(), 3 * 4 * 7);
}

TEST(Series, AreNarrowedByName) {
  std::vector<std::string> names;
  for (const Series& series : sweep_series({{"BF16"}, {"trans_a", "trans-a"}, {"k"}})) {
    names.push_back(series.name());
  }
  EXPECT_THAT(names, ElementsAre("bf16 trans-a 1x1024xK", "bf16 trans-a 8x1024xK",
                                 "bf16 trans-a 64x1024xK"));
}

TEST(Packing, CoversEveryTypeAtDepthsThatCollideAndOneThatDoesNot) {
  std::set<std::string> names;
  for (const Case& layer : packing_layers({})) names.insert(layer.name);
  EXPECT_EQ(names.size(),
            (3 + std::ranges::count(all_formats(), 0, &Format::has_scaling)) * 2 * 4 * 5);
  EXPECT_THAT(names, testing::IsSupersetOf({"f32 nk 512x4096x4096", "f32 nk 512x4096x4608",
                                            "f32 kn 4x4096x8192", "mxfp4 int8 1x4096x2048",
                                            "q6_k none 64x4096x4608"}));
  EXPECT_EQ(packing_layers({{"MXFP4"}, {}, {"packing"}}).size(), 2 * 4 * 5);
  EXPECT_THAT(packing_layers({{}, {}, {"K"}}), IsEmpty());
  EXPECT_THAT(packing_layers({{}, {"nk"}, {}}), IsEmpty());
}

TEST(Packing, ALossIsToldFromNoiseWhileTheMachineSwings) {
  for (int period = 7; period < 30; ++period) {
    const auto gain = [&](double packed_seconds) {
      int turn = 0;
      return compare_packing([&](std::size_t point) {
        return (point == 0 ? packed_seconds : 1) * (1 + turn++ / period % 2);
      });
    };
    EXPECT_TRUE(gain(1.25).is_loss) << period;
    EXPECT_DOUBLE_EQ(gain(1.25).speed.value, 0.8) << period;
    EXPECT_FALSE(gain(1.02).is_loss) << period;
    EXPECT_FALSE(gain(0.5).is_loss) << period;
  }
}

// How often each element occurs. Fails the test unless all are closed, in order.
std::multiset<std::string> elements_of(const std::string& xml) {
  std::multiset<std::string> elements;
  std::vector<std::string> open;
  for (std::size_t at = xml.find('<'); at != std::string::npos; at = xml.find('<', at + 1)) {
    const std::string tag = xml.substr(at + 1, xml.find('>', at) - at - 1);
    EXPECT_EQ(std::count(tag.begin(), tag.end(), '\'') % 2, 0) << tag;
    if (tag.starts_with('/')) {
      EXPECT_EQ(tag.substr(1), open.empty() ? "" : open.back());
      if (!open.empty()) open.pop_back();
      continue;
    }
    const std::string name = *elements.insert(tag.substr(0, tag.find(' ')));
    if (!tag.ends_with('/')) open.push_back(name);
  }
  EXPECT_THAT(open, IsEmpty());
  return elements;
}

TEST(SweepPlot, IsWellFormedWithALineForEachSeriesAndARingForEachCliff) {
  std::vector<SweptSeries> results;
  for (const Series& series : sweep_series({})) {
    const auto time = [](std::size_t point) { return point == 4 ? 2e-3 : 1e-3; };
    results.push_back({series, survey(series.sizes.size(), time)});
  }
  const std::string svg = sweep_plot(results, "<CPU> & co");
  const std::multiset<std::string> elements = elements_of(svg);
  EXPECT_EQ(elements.count("svg"), 1);
  EXPECT_EQ(elements.count("g"), 3 * 7);
  EXPECT_EQ(elements.count("polyline"), results.size());
  EXPECT_EQ(elements.count("circle"), results.size() + 1);  // one is the legend's
  EXPECT_THAT(svg, AllOf(HasSubstr("&lt;CPU&gt; &amp; co"),
                         HasSubstr("f16 nk Mx1024x1024: 5 takes 2.00 times as long as 6"),
                         Not(HasSubstr("nan")), Not(HasSubstr("inf")), Not(HasSubstr("href"))));
}

}  // namespace
}  // namespace tilemul::bench
