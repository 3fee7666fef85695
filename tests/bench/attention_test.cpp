// Attention lists, and the strided operands that they bring.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "bench/errors.hpp"
#include "bench/operands/reference.hpp"
#include "bench/workloads/workload.hpp"

namespace tilemul::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Case small_attention(const std::string& settings) {
  constexpr const char* kDefaults =
      R"("product": "values", "order": "heads_first", "dtype": "f16", "kv_heads": 2, "group": 3,
         "head_size": 4, "length": 5, "capacity": 7)";
  const std::string text =
      fmt::format(R"({{"defaults": {{{}}}, "attention": [{{{}}}]}})", kDefaults, settings);
  return parse_workload("list", text).cases.at(0);
}

TEST(Attention, SuiteHasBothProductsInBothOrdersOnPartOfAnF16Cache) {
  std::set<std::int64_t> lengths;
  std::set<std::string> kinds;
  for (const Case& problem : load_workload("attention").cases) {
    const Geometry shape = geometry_of(problem);
    const bool scores = problem.b.trans;
    const bool heads_first = problem.b.strides.at(0) > problem.b.strides.at(2);
    const std::string kind =
        fmt::format("{}-{}-first-{}x{}", scores ? "scores" : "values",
                    heads_first ? "heads" : "positions", problem.a.shape[0], problem.a.shape[1]);
    EXPECT_EQ(problem.name, fmt::format("{}x1x{}x{}", kind, shape.n, shape.k));
    EXPECT_TRUE(problem.a.type == Type::f32 && problem.y.type == Type::f32);
    EXPECT_EQ(problem.b.type, Type::f16);
    EXPECT_FLOAT_EQ(problem.alpha, scores ? 1 / std::sqrt(static_cast<float>(shape.k)) : 1);
    EXPECT_EQ(problem.b.bytes() > problem.b.bytes_without_gaps(), heads_first);
    lengths.insert(scores ? shape.n : shape.k);
    kinds.insert(kind);
  }
  EXPECT_EQ(kinds.size(), 8);
  EXPECT_THAT(lengths, testing::IsSupersetOf({1, 33, 4095, 8192}));
}

TEST(Attention, CacheIsAViewWhoseGapsAreNotCountedAsWork) {
  const Case problem = small_attention("");
  EXPECT_THAT(problem.b.shape, ElementsAre(2, 1, 5, 4));
  EXPECT_THAT(problem.b.strides, ElementsAre(28, 0, 4, 1));
  EXPECT_THAT(problem.y.shape, ElementsAre(2, 3, 1, 4));
  EXPECT_EQ(problem.b.bytes(), (28 + 20) * 2);
  EXPECT_EQ(operand_bytes(problem), 30 * 4 + 40 * 2 + 24 * 4);
  EXPECT_THAT(small_attention(R"("order": "Positions-First")").b.strides, ElementsAre(4, 0, 8, 1));
}

TEST(Attention, MistakesAreNamed) {
  for (const auto& mistake : std::vector<std::pair<std::string, std::string>>{
           {R"("length": 8)", "capacity is 7, but should be at least the length, 8"},
           {R"("group": 0)", "group is 0, but should be at least 1"},
           {R"("order": "rows")", "should be heads_first or positions_first"},
           {R"("product": "keys")", "should be scores or values"},
           {R"("capacity": 4000000000000000000)", "overflows"},
           {R"("heads": 4)", "no setting \"heads\""}}) {
    EXPECT_THAT([&] { small_attention(mistake.first); },
                testing::ThrowsMessage<InputError>(HasSubstr(mistake.second)));
  }
}

// The fault in the values product of small_case(), if the cache is read with these strides.
std::string fault_with(const Case& problem, std::int64_t head_stride,
                       std::int64_t position_stride) {
  const Operands operands(problem, 1);
  for (std::int64_t row = 0; row < 6; ++row) {
    for (std::int64_t column = 0; column < 4; ++column) {
      float sum = 0;
      for (std::int64_t position = 0; position < 5; ++position) {
        const std::int64_t cached = row / 3 * head_stride + position * position_stride + column;
        sum += formats::load(Type::f32, &operands.a.bytes()[(row * 5 + position) * 4]) *
               formats::load(Type::f16, &operands.b.bytes()[cached * 2]);
      }
      formats::store(Type::f32, &operands.y.bytes()[(row * 4 + column) * 4], sum);
    }
  }
  return Reference(problem, operands).check(operands.y.bytes(), {}).fault;
}

TEST(Attention, ReadingTheCacheAsDenseFailsTheCheck) {
  const Case heads_first = small_attention("");
  EXPECT_EQ(fault_with(heads_first, 28, 4), "");
  EXPECT_THAT(fault_with(heads_first, 20, 4), HasSubstr("Y[1, 0, 0, 0] is "));
  const Case positions_first = small_attention(R"("order": "positions_first")");
  EXPECT_EQ(fault_with(positions_first, 4, 8), "");
  EXPECT_THAT(fault_with(positions_first, 20, 4), HasSubstr("Y[0, 0, 0, 0] is "));
}

}  // namespace
}  // namespace tilemul::bench
