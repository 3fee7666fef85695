// The canonical form of a call. Results are tested elsewhere: these check that the form is the
// one on which kernels run fastest.
#include "core/call.hpp"

#include <gtest/gtest.h>
#include <tilemul/tilemul.hpp>

#include <tuple>

namespace tilemul::test {
namespace {

View view(const Dims& shape, const Dims& strides = {}) {
  return {static_cast<float*>(nullptr), shape, strides};
}

core::Problem reduce(const View& a, const View& b, const View& y, const View* bias = nullptr) {
  const tilemul_view c_a = a.c_view();
  const tilemul_view c_b = b.c_view();
  const tilemul_view c_y = y.c_view();
  const tilemul_view c_bias = bias != nullptr ? bias->c_view() : tilemul_view{};
  tilemul_matmul_options options = TILEMUL_MATMUL_OPTIONS_INIT;
  if (bias != nullptr) options.bias = &c_bias;
  return core::make_problem({}, &c_a, &c_b, &c_y, options, core::Addresses::ignored);
}

// Batch count, M, N and K.
std::tuple<int, int, int, int> sizes(const core::Problem& problem) {
  return {problem.batch.count(), problem.m, problem.n, problem.k};
}

TEST(Problem, BatchesThatShareWeightsBecomeRows) {
  EXPECT_EQ(sizes(reduce(view({2, 8, 5, 7}), view({7, 3}), view({2, 8, 5, 3}))),
            std::tuple(1, 80, 3, 7));
  // Groups of four heads share a cache.
  EXPECT_EQ(sizes(reduce(view({8, 4, 1, 64}), view({8, 1, 64, 99}), view({8, 4, 1, 99}))),
            std::tuple(8, 4, 99, 64));
  // Rows outside the batch, in both A and Y.
  EXPECT_EQ(sizes(reduce(view({4, 5, 7}, {7, 28, 1}), view({7, 3}), view({4, 5, 3}, {3, 12, 1}))),
            std::tuple(1, 20, 3, 7));
}

TEST(Problem, BatchesStayWhereAnyOperandHasNoCommonStride) {
  EXPECT_EQ(sizes(reduce(view({4, 5, 7}, {40, 7, 1}), view({7, 3}), view({4, 5, 3}))),
            std::tuple(4, 5, 3, 7));
  const View per_matrix_bias = view({4, 1, 3});
  EXPECT_EQ(sizes(reduce(view({4, 5, 7}), view({7, 3}), view({4, 5, 3}), &per_matrix_bias)),
            std::tuple(4, 5, 3, 7));
}

TEST(Problem, DenseBatchAxesMergeAndUnitAxesVanish) {
  const core::Problem problem =
      reduce(view({2, 1, 3, 5, 7}), view({2, 1, 3, 7, 4}), view({2, 1, 3, 5, 4}));
  EXPECT_EQ(problem.batch.rank(), 1);
  EXPECT_EQ(sizes(problem), std::tuple(6, 5, 4, 7));
}

TEST(Problem, OneColumnBecomesOneRow) {
  const core::Problem problem = reduce(view({6, 5, 7}), view({7}), view({6, 5}));
  EXPECT_EQ(sizes(problem), std::tuple(1, 1, 30, 7));
  EXPECT_TRUE(problem.b.columns_are_contiguous());
  EXPECT_TRUE(problem.y.rows_are_contiguous());
  // Vectors that share a matrix are rows that share weights.
  EXPECT_EQ(sizes(reduce(view({5, 7}), view({6, 7, 1}), view({6, 5, 1}))), std::tuple(1, 6, 5, 7));
}

}  // namespace
}  // namespace tilemul::test
