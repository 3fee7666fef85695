// What only the C ABI can express: null pointers, raw fields, and structs from other releases.
#include "harness/call.hpp"

#include <gmock/gmock.h>

#include <cstddef>
#include <thread>
#include <utility>

namespace tilemul::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A valid call, for each test to spoil in one way.
class CAbi : public ::testing::Test {
 protected:
  tilemul_status call() { return tilemul_matmul(context_.handle(), &a_, &b_, &y_, &options_); }

  // Makes the call with `field` set to `value`.
  template <class Field>
  ::testing::AssertionResult refuses(Field& field, std::type_identity_t<Field> value,
                                     std::initializer_list<std::string_view> phrases,
                                     tilemul_status expected = TILEMUL_INVALID_ARGUMENT) {
    const Field saved = std::exchange(field, value);
    const auto refused = is_refused([&] { detail::check(call()); }, phrases, expected);
    field = saved;
    if (refused && result_ != kUnwritten) return ::testing::AssertionFailure() << "y was written";
    return refused;
  }

  static tilemul_view matrix(float* data, const std::int64_t* shape) {
    tilemul_view view{};
    view.data = data;
    view.rank = 2;
    view.shape = shape;
    return view;
  }

  static constexpr std::array<float, 4> kUnwritten = {-1, -1, -1, -1};
  static constexpr std::array<std::int64_t, 2> kShape = {2, 2};

  Context context_;
  std::array<float, 4> values_ = {1, 2, 3, 4};
  std::array<float, 4> result_ = kUnwritten;
  tilemul_view a_ = matrix(values_.data(), kShape.data());
  tilemul_view b_ = a_;
  tilemul_view bias_ = a_;
  tilemul_view y_ = matrix(result_.data(), kShape.data());
  tilemul_matmul_options options_ = TILEMUL_MATMUL_OPTIONS_INIT;
};

TEST_F(CAbi, NullOptionsAreTheDefaults) {
  ASSERT_EQ(tilemul_matmul(context_.handle(), &a_, &b_, &y_, nullptr), TILEMUL_OK);
  EXPECT_THAT(result_, ElementsAre(7, 10, 15, 22));

  tilemul_packed* packed = nullptr;
  ASSERT_EQ(tilemul_pack(context_.handle(), &b_, nullptr, &packed), TILEMUL_OK);
  EXPECT_EQ(tilemul_unpack(context_.handle(), packed, &y_, nullptr), TILEMUL_OK);
  EXPECT_EQ(result_, values_);
  tilemul_packed_destroy(packed);
}

TEST_F(CAbi, AnyNonZeroFlagIsTrue) {
  options_.trans_a = -1;
  options_.trans_b = 2;
  ASSERT_EQ(call(), TILEMUL_OK);
  EXPECT_THAT(result_, ElementsAre(7, 15, 10, 22));
}

TEST_F(CAbi, FieldsBeyondAnOlderStructTakeTheirDefaults) {
  options_.size = offsetof(tilemul_matmul_options, bias);
  options_.alpha = -1;
  options_.activation = TILEMUL_ACTIVATION_RELU;
  const auto older = guarded_host_memory(
      std::as_bytes(std::span(&options_, 1)).first(options_.size), Guard::after, Access::read);
  const auto* options = reinterpret_cast<const tilemul_matmul_options*>(older->data());
  ASSERT_EQ(tilemul_matmul(context_.handle(), &a_, &b_, &y_, options), TILEMUL_OK)
      << tilemul_last_error();
  EXPECT_THAT(result_, ElementsAre(-7, -10, -15, -22));

  tilemul_pack_options pack_options = TILEMUL_PACK_OPTIONS_INIT;
  pack_options.size = offsetof(tilemul_pack_options, trans_batch_b);
  pack_options.trans_batch_b = 1;  // an error at rank 2, if it were read
  std::size_t bytes = 0;
  EXPECT_EQ(tilemul_packed_size(context_.handle(), &b_, &pack_options, &bytes), TILEMUL_OK);
}

// Ignoring an option that is set would compute something other than what was asked.
TEST_F(CAbi, ANewerStructIsAcceptedOnlyIfItsNewFieldsAreZero) {
  struct {
    tilemul_matmul_options known = TILEMUL_MATMUL_OPTIONS_INIT;
    std::int64_t unknown = 1;
  } newer;
  newer.known.size = sizeof newer;
  EXPECT_EQ(tilemul_matmul(context_.handle(), &a_, &b_, &y_, &newer.known),
            TILEMUL_INVALID_ARGUMENT);
  EXPECT_EQ(result_, kUnwritten);
  newer.unknown = 0;
  EXPECT_EQ(tilemul_matmul(context_.handle(), &a_, &b_, &y_, &newer.known), TILEMUL_OK);
  EXPECT_THAT(result_, ElementsAre(7, 10, 15, 22));
}

TEST_F(CAbi, BadOptionsAreRefused) {
  EXPECT_TRUE(refuses(options_.size, 0, {"size", "0"}));
  EXPECT_TRUE(refuses(options_.activation, 77, {"activation", "77"}));
  EXPECT_TRUE(refuses(options_.activation, -1, {"activation", "-1"}));
  const Executor without_a_loop{2, nullptr, nullptr};
  EXPECT_TRUE(refuses(options_.executor, &without_a_loop, {"executor"}));
}

TEST_F(CAbi, BadViewsAreRefusedByName) {
  options_.bias = &bias_;
  constexpr std::int64_t kHuge = std::int64_t{1} << 62;
  const std::array<std::int64_t, 2> negative = {2, -2};
  const std::array<std::int64_t, 2> huge = {kHuge, kHuge};
  for (const auto& [view, name] : {std::pair{&a_, "a"}, {&b_, "b"}, {&y_, "y"}, {&bias_, "bias"}}) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(refuses(view->dtype, 77, {name, "77"}, TILEMUL_UNSUPPORTED_TYPE));
    EXPECT_TRUE(refuses(view->rank, 65, {name, "65"}));
    EXPECT_TRUE(refuses(view->rank, -1, {name, "-1"}));
    EXPECT_TRUE(refuses(view->data, nullptr, {name}));
    EXPECT_TRUE(refuses(view->shape, nullptr, {name}));
    EXPECT_TRUE(refuses(view->shape, negative.data(), {name, "-2"}));
    EXPECT_TRUE(refuses(view->shape, huge.data(), {name, std::to_string(kHuge)}));
    EXPECT_TRUE(refuses(view->strides, huge.data(), {name, std::to_string(kHuge)}));
    EXPECT_TRUE(refuses(view->device.type, TILEMUL_DEVICE_CUDA, {name, "cuda:0", "cpu"}));
    EXPECT_TRUE(refuses(view->layout, 77, {name, "77"}));
    EXPECT_TRUE(refuses(view->layout, TILEMUL_LAYOUT_PACKED, {name}));
  }
}

TEST_F(CAbi, ReadOnlyViewsServeAsInputsAlone) {
  EXPECT_TRUE(refuses(y_.flags, TILEMUL_VIEW_READ_ONLY, {"y", "read-only"}));
  a_.flags = b_.flags = bias_.flags = TILEMUL_VIEW_READ_ONLY;
  options_.bias = &bias_;
  ASSERT_EQ(call(), TILEMUL_OK);
  EXPECT_THAT(result_, ElementsAre(8, 12, 18, 26));
}

TEST_F(CAbi, NullArgumentsAreRefused) {
  tilemul_context* context = context_.handle();
  const Packed weights = pack(context_, View(b_));
  tilemul_packed* packed = nullptr;
  std::array<std::int64_t, 2> shape{};
  std::int32_t rank = 0;
  const std::array statuses = {tilemul_context_create("cpu", nullptr),
                               tilemul_set_num_threads(nullptr, 1),
                               tilemul_matmul(nullptr, &a_, &b_, &y_, nullptr),
                               tilemul_matmul(context, nullptr, &b_, &y_, nullptr),
                               tilemul_matmul(context, &a_, nullptr, &y_, nullptr),
                               tilemul_matmul(context, &a_, &b_, nullptr, nullptr),
                               tilemul_result_shape(&a_, &b_, nullptr, nullptr, shape.data()),
                               tilemul_result_shape(&a_, &b_, nullptr, &rank, nullptr),
                               tilemul_workspace_size(context, &a_, &b_, &y_, nullptr, nullptr),
                               tilemul_explain(context, &a_, &b_, &y_, nullptr, nullptr),
                               tilemul_pack(nullptr, &b_, nullptr, &packed),
                               tilemul_pack(context, nullptr, nullptr, &packed),
                               tilemul_pack(context, &b_, nullptr, nullptr),
                               tilemul_packed_size(context, &b_, nullptr, nullptr),
                               tilemul_pack_into(context, &b_, nullptr, nullptr, 1 << 20, &packed),
                               tilemul_unpack(context, nullptr, &y_, nullptr),
                               tilemul_unpack(context, weights.handle(), nullptr, nullptr),
                               tilemul_packed_select(nullptr, 0, &packed),
                               tilemul_packed_columns(nullptr, 0, 1, &packed),
                               tilemul_packed_columns(weights.handle(), 0, 1, nullptr)};
  EXPECT_THAT(statuses, ::testing::Each(TILEMUL_INVALID_ARGUMENT));
  EXPECT_EQ(packed, nullptr);
  EXPECT_EQ(result_, kUnwritten);
  tilemul_context_destroy(nullptr);
  tilemul_packed_destroy(nullptr);
}

TEST_F(CAbi, QueriesNeedNoData) {
  const char* text = nullptr;
  ASSERT_EQ(tilemul_explain(context_.handle(), &a_, &b_, &y_, nullptr, &text), TILEMUL_OK);
  const std::string with_data = text;
  EXPECT_EQ(result_, kUnwritten);
  a_.data = b_.data = y_.data = nullptr;
  ASSERT_EQ(tilemul_explain(context_.handle(), &a_, &b_, &y_, nullptr, &text), TILEMUL_OK);
  EXPECT_EQ(text, with_data);
  EXPECT_EQ(result_shape(View(a_), View(b_)), Dims({2, 2}));
}

TEST_F(CAbi, EachThreadKeepsItsLastError) {
  ASSERT_TRUE(refuses(options_.activation, 77, {"77"}));
  const char* message = tilemul_last_error();
  std::thread([&] {
    EXPECT_STREQ(tilemul_last_error(), "");
    EXPECT_TRUE(refuses(options_.activation, 88, {"88"}));
  }).join();
  ASSERT_EQ(call(), TILEMUL_OK);
  EXPECT_THAT(message, HasSubstr("77"));
  EXPECT_THAT(tilemul_last_error(), HasSubstr("77"));
}

TEST_F(CAbi, TheVersionHasThreeNumbers) {
  EXPECT_THAT(tilemul_version(), ::testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
}

}  // namespace
}  // namespace tilemul::test
