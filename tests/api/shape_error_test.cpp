// Shapes that do not fit get an error that names the argument and the values.
#include "harness/call.hpp"

namespace tilemul::test {
namespace {

::testing::AssertionResult refuses(const Shape& a, const Shape& b, const Shape& y,
                                   const MatmulOptions& options,
                                   std::initializer_list<std::string_view> phrases) {
  const Target target;
  const Operand a_operand(target, filled(a, 1));
  const Operand b_operand(target, filled(b, 1));
  const Operand y_operand(target, y, DType::f32);
  const auto refused_by = [&](auto function) {
    return is_refused(
        [&] {
          function(target.context, a_operand.view(), b_operand.view(), y_operand.view(), options);
        },
        phrases);
  };
  for (const auto& result : {refused_by(matmul), refused_by(explain), refused_by(workspace_size)}) {
    if (!result) return result;
  }
  if (!y_operand.untouched()) return ::testing::AssertionFailure() << "y was written";
  return ::testing::AssertionSuccess();
}

TEST(ShapeErrors, InnerSizes) {
  EXPECT_TRUE(
      refuses({8, 12, 6}, {8, 12, 6}, {8, 12, 12}, {}, {"a", "b", "[8, 12, 6]", "trans_b"}));
  EXPECT_TRUE(refuses({2, 3}, {4, 5}, {2, 5}, {}, {"[2, 3]", "[4, 5]"}));
  EXPECT_TRUE(refuses({4}, {5}, {}, {}, {"[4]", "[5]"}));
  EXPECT_TRUE(refuses({2, 1}, {4, 5}, {2, 5}, {}, {"[2, 1]", "[4, 5]"}));
  EXPECT_TRUE(refuses({0, 3}, {4, 5}, {0, 5}, {}, {"[0, 3]", "[4, 5]"}));
}

TEST(ShapeErrors, Ranks) {
  EXPECT_TRUE(refuses({}, {4}, {}, {}, {"a"}));
  EXPECT_TRUE(refuses({4}, {}, {}, {}, {"b"}));
  EXPECT_TRUE(
      refuses({3, 3}, {3, 3}, {3, 3}, {.trans_batch_a = true}, {"trans_batch_a", "[3, 3]"}));
  EXPECT_TRUE(refuses({3, 3}, {3, 3, 3}, {3, 3, 3}, {.trans_batch_b = true},
                      {"trans_batch_b", "[3, 3]", "[3, 3, 3]"}));
}

TEST(ShapeErrors, Batches) {
  EXPECT_TRUE(refuses({2, 3, 4}, {7, 4, 5}, {7, 3, 5}, {}, {"[2, 3, 4]", "[7, 4, 5]"}));
}

TEST(ShapeErrors, TheResultIsNeverBroadcastOrReshaped) {
  for (const Shape& y : {Shape{5, 3}, Shape{15}, Shape{1, 3, 5}, Shape{2, 3, 5}, Shape{3, 1}}) {
    EXPECT_TRUE(refuses({3, 4}, {4, 5}, y, {}, {"y", to_string(y), "[3, 5]"}));
  }
  EXPECT_TRUE(refuses({4}, {4, 5}, {1, 5}, {}, {"y", "[1, 5]", "[5]"}));
}

TEST(ShapeErrors, TheBiasMustBroadcastToTheResult) {
  for (const Shape& shape : {Shape{3}, Shape{2, 5}, Shape{2, 3, 5}, Shape{0}}) {
    const Operand bias(Target(), filled(shape, 1));
    EXPECT_TRUE(refuses({3, 4}, {4, 5}, {3, 5}, {.bias = bias.view()},
                        {"bias", to_string(shape), "[3, 5]"}));
  }
}

// Zero strides let operands of a few bytes describe a result that no address space holds.
TEST(ShapeErrors, SizesThatOverflow) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  const Context context;
  const float one = 1;
  float result = -1;
  const View a(&one, {kHuge, 1}, {0, 0});
  const View b(&one, {1, kHuge}, {0, 0});
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(context, a, b, {&result, {kHuge, kHuge}});
      },
      {std::to_string(kHuge)}));
  EXPECT_EQ(result, -1);
  EXPECT_THROW(packed_size(context, {&one, {kHuge << 21, 1}, {0, 0}}), Error);
}

TEST(ShapeErrors, WeightsTooLargeForMemory) {
  const float one = 1;
  const View b(&one, {1 << 28, 1 << 28}, {0, 0});
  EXPECT_TRUE(is_refused([&] { pack(Context(), b); }, {}, TILEMUL_OUT_OF_MEMORY));
}

TEST(ShapeErrors, TheWrapperChecksItsViews) {
  const float one = 1;
  EXPECT_TRUE(is_refused([&] { return View(&one, {1, 1}, {1}); }, {"2", "1"}));
  EXPECT_TRUE(is_refused([&] { return View(&one, Shape(65, 1)); }, {"65", "64"}));
  const float constant = 0;
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(Context(), {&one, {1}}, {&one, {1}}, {&constant, {}});
      },
      {"y", "read-only"}));
}

}  // namespace
}  // namespace tilemul::test
