// Bad input to gather_matmul gets an error that names the argument and the values.
#include "harness/call.hpp"
#include "harness/gather_regimes.hpp"

#include <gmock/gmock.h>

#include <utility>

namespace tilemul::test {
namespace {

using Phrases = std::initializer_list<std::string_view>;

// A valid call with 6 rows and 3 experts, for each test to spoil in one way.
class GatherErrors : public ::testing::Test {
 protected:
  // Zeros are valid as floats and as indexes.
  View array(const Shape& shape, DType type = DType::f32) {
    return {buffers_.emplace_back(1 << 16).data(), type, shape};
  }

  void call() const { gather_matmul(context_, a_, b_, index_, y_, options_); }

  // Makes the call with `field` set to `value`.
  template <class Field>
  ::testing::AssertionResult refuses(Field& field, const std::type_identity_t<Field>& value,
                                     Phrases phrases) {
    const Field saved = std::exchange(field, value);
    const auto refused = is_refused([&] { call(); }, phrases);
    field = saved;
    if (refused && !result_.untouched()) return ::testing::AssertionFailure() << "y was written";
    return refused;
  }

  Context context_;
  std::vector<std::vector<std::byte>> buffers_;
  Operand result_{Target(), {6, 5}, DType::f32};
  View a_ = array({6, 4});
  View b_ = array({3, 4, 5});
  View index_ = array({6}, DType::i32);
  View y_ = result_.view();
  MatmulOptions options_;
};

TEST_F(GatherErrors, TheUnspoiledCallIsAccepted) {
  call();
  EXPECT_TRUE(same_bits(result_.fetch(), filled({6, 5}, 0)));
}

TEST_F(GatherErrors, Shapes) {
  for (const Shape& shape : {Shape{4}, Shape{1, 6, 4}, Shape{6, 7}}) {
    EXPECT_TRUE(refuses(a_, array(shape), {"a", to_string(shape)}));
  }
  for (const Shape& shape : {Shape{4, 5}, Shape{1, 3, 4, 5}, Shape{3, 5, 4}}) {
    EXPECT_TRUE(refuses(b_, array(shape), {"b", to_string(shape)}));
  }
  for (const Shape& shape : {Shape{}, Shape{1}, Shape{7}, Shape{6, 1}}) {
    EXPECT_TRUE(refuses(index_, array(shape, DType::i64), {"index", to_string(shape)}));
  }
  for (const Shape& shape : {Shape{5, 6}, Shape{3, 6, 5}, Shape{30}}) {
    EXPECT_TRUE(refuses(y_, array(shape), {"y", to_string(shape), "[6, 5]"}));
  }
}

TEST_F(GatherErrors, TheBiasHasARowForEachExpertAndNotForEachRowOfA) {
  for (const Shape& shape : {Shape{6, 5}, Shape{3}, Shape{3, 1, 5}}) {
    EXPECT_TRUE(refuses(options_.bias, array(shape), {"bias", to_string(shape), "[3, 5]"}));
  }
}

TEST_F(GatherErrors, TheIndexIsAnArrayOfIntegersOnTheDevice) {
  index_ = array({6});
  EXPECT_THAT([&] { call(); },
              ::testing::ThrowsMessage<Error>(::testing::ContainsRegex("index.*f32")));
  EXPECT_TRUE(refuses(index_, {static_cast<void*>(nullptr), DType::i32, {6}}, {"index"}));
  EXPECT_TRUE(refuses(index_, {buffers_[0].data(), DType::i32, {6}, {}, {TILEMUL_DEVICE_CUDA, 0}},
                      {"index", "cuda:0"}));
}

TEST_F(GatherErrors, TheRowsOfAAreAVectorLikeTheIndex) {
  for (const Shape& shape : {Shape{}, Shape{7}, Shape{6, 1}}) {
    EXPECT_TRUE(refuses(options_.a_rows, array(shape, DType::i32), {"a_rows", to_string(shape)}));
  }
  EXPECT_TRUE(refuses(options_.a_rows, View(y_.c_view().data, DType::i32, {6}),
                      {"y", "overlap", "a_rows"}));
  for (const std::int64_t last : {-1, 6}) {
    const std::array<std::int64_t, 6> rows{0, 1, 2, 3, 5, last};
    EXPECT_TRUE(refuses(options_.a_rows, View(rows.data(), DType::i64, {6}),
                        {"a_rows", "5", std::to_string(last), "6 rows"}));
  }
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(context_, a_, array({4, 5}), y_, {.a_rows = index_});
      },
      {"a_rows", "gather_matmul"}));
}

TEST_F(GatherErrors, OptionsThatDoNotApply) {
  EXPECT_TRUE(refuses(options_.quantize_a, QuantizeA::int8, {"quantize_a"}));
  EXPECT_TRUE(refuses(options_.trans_batch_a, true, {"trans_batch_a"}));
}

TEST_F(GatherErrors, YOverlapsNothing) {
  void* const y = y_.c_view().data;
  EXPECT_TRUE(refuses(a_, {y, DType::f32, {6, 4}}, {"y", "overlap", "a"}));
  EXPECT_TRUE(refuses(b_, {y, DType::f32, {3, 4, 5}, {0, 5, 1}}, {"y", "overlap", "b"}));
  EXPECT_TRUE(refuses(y_, {index_.c_view().data, DType::f32, {6, 5}}, {"y", "overlap", "index"}));
  EXPECT_TRUE(refuses(y_, {y, DType::f32, {6, 5}, {0, 1}}, {"y", "[0, 1]"}));
  // With as many experts as rows, the bias could be exactly Y, which matmul would accept.
  b_ = array({6, 4, 5});
  EXPECT_TRUE(refuses(options_.bias, y_, {"y", "bias"}));
}

TEST_F(GatherErrors, TheWorkspaceIsLargeEnoughAndOverlapsNothing) {
  const std::size_t needed = gather_workspace_size(context_, a_, b_, index_, y_);
  ASSERT_GT(needed, 1);
  std::vector<std::byte> memory(needed + 6 * sizeof(std::int32_t));
  EXPECT_TRUE(refuses(options_.workspace, std::span(memory).first(needed / 2),
                      {"workspace", std::to_string(needed), std::to_string(needed / 2)}));
  options_.workspace = memory;
  EXPECT_TRUE(refuses(index_, {memory.data(), DType::i32, {6}}, {"workspace", "overlap", "index"}));
}

TEST_F(GatherErrors, NullArguments) {
  const tilemul_view a = a_.c_view();
  const tilemul_view b = b_.c_view();
  const tilemul_view index = index_.c_view();
  const tilemul_view y = y_.c_view();
  tilemul_context* context = context_.handle();
  const std::array statuses = {
      tilemul_gather_matmul(nullptr, &a, &b, &index, &y, nullptr),
      tilemul_gather_matmul(context, nullptr, &b, &index, &y, nullptr),
      tilemul_gather_matmul(context, &a, nullptr, &index, &y, nullptr),
      tilemul_gather_matmul(context, &a, &b, nullptr, &y, nullptr),
      tilemul_gather_matmul(context, &a, &b, &index, nullptr, nullptr),
      tilemul_gather_workspace_size(context, &a, &b, &index, &y, nullptr, nullptr)};
  EXPECT_THAT(statuses, ::testing::Each(TILEMUL_INVALID_ARGUMENT));
  EXPECT_TRUE(result_.untouched());
}

// The bad entry is the last, so a check made along the way would come too late.
TEST(GatherIndex, OutOfRangeIsRefusedBeforeAnythingIsWritten) {
  constexpr std::int64_t kZeroInItsLowHalf = std::int64_t{1} << 32;
  for (const WeightKind& kind : kWeightKinds) {
    for (const std::int64_t n : {19, 0}) {
      Product product = make_gather({"range", {40, 0, 38}, n, 64}, Values::integers, kind);
      for (const auto& [type, expert] : {std::pair<DType, std::int64_t>{DType::i32, 3},
                                         {DType::i32, -1},
                                         {DType::i32, std::numeric_limits<std::int32_t>::min()},
                                         {DType::i64, 9},
                                         {DType::i64, kZeroInItsLowHalf},
                                         {DType::i64, std::numeric_limits<std::int64_t>::min()}}) {
        product.index.value().type = type;
        product.index.value().entries[77] = expert;
        const Call call(Target(), product);
        EXPECT_TRUE(is_refused([&] { call.run(); }, {"index", "77", std::to_string(expert), "3"}))
            << describe(product);
        EXPECT_TRUE(call.y().untouched());
      }
    }
  }
}

TEST(GatherIndex, WithoutExpertsEveryIndexIsOutOfRange) {
  const Call call(Target(),
                  {.a = filled({1, 4}, 1), .b = filled({0, 4, 5}, 1), .index = Index{{0}}});
  EXPECT_TRUE(is_refused([&] { call.run(); }, {"index", "0"}));
  EXPECT_TRUE(call.y().untouched());
}

}  // namespace
}  // namespace tilemul::test
