// Y may not overlap an input or itself, but views that interleave in one buffer work.
#include "harness/call.hpp"

#include <set>

namespace tilemul::test {
namespace {

// Views of one buffer of small integers.
class Overlap : public ::testing::Test {
 protected:
  Overlap() {
    const Array values = Random(1).integers({3 * 300 * 300});
    buffer_.assign(values.values.begin(), values.values.end());
  }

  View at(std::int64_t offset, const Shape& shape, const Shape& strides = {}) {
    return {&buffer_[offset], shape, strides};
  }

  Array values_at(std::int64_t offset, const Shape& shape, const Shape& strides) const {
    Array result{shape};
    for (const std::int64_t i : offsets(shape, strides))
      result.values.push_back(buffer_[offset + i]);
    return result;
  }

  ::testing::AssertionResult refuses(const View& a, const View& b, const View& y,
                                     const MatmulOptions& options,
                                     std::initializer_list<std::string_view> phrases) {
    const std::vector<float> before = buffer_;
    const auto refused = is_refused([&] { matmul(context_, a, b, y, options); }, phrases);
    if (refused && buffer_ != before) return ::testing::AssertionFailure() << "y was written";
    return refused;
  }

  Context context_;
  std::vector<float> buffer_;
};

TEST_F(Overlap, YOnAnInputIsRefused) {
  for (const std::int64_t n : {2, 300}) {
    const Operand other(Target(), identity(n));
    const View x = at(0, {n, n});
    EXPECT_TRUE(refuses(x, x, x, {}, {"y", "overlap"}));
    for (const std::int64_t shift : {std::int64_t{0}, n, n * n - 1}) {
      const View y = at(shift, {n, n});
      EXPECT_TRUE(refuses(x, other.view(), y, {}, {"y", "overlap", "a"}));
      EXPECT_TRUE(refuses(other.view(), x, y, {}, {"y", "overlap", "b"}));
    }
    const View reversed = at(2 * n * n - 2, {n, n}, {-n, -1});
    EXPECT_TRUE(refuses(x, other.view(), reversed, {}, {"y", "overlap", "a"}));
  }
}

TEST_F(Overlap, OneSharedByteIsEnough) {
  const View y(reinterpret_cast<std::byte*>(&buffer_[4]) - 1, DType::f32, {2, 2});
  EXPECT_TRUE(refuses(at(0, {2, 2}), at(100, {2, 2}), y, {}, {"y", "overlap", "a"}));
}

TEST_F(Overlap, YOnItselfIsRefused) {
  for (const Shape& strides : {Shape{0, 1}, Shape{3, 0}, Shape{1, 1}, Shape{2, 1}, Shape{-2, 1}}) {
    EXPECT_TRUE(refuses(at(0, {3, 3}), at(0, {3, 3}), at(100, {3, 3}, strides), {},
                        {"y", to_string(strides)}));
  }
}

TEST_F(Overlap, TheBiasIsDisjointFromYOrExactlyY) {
  const View x = at(0, {4, 4});
  const View y = at(100, {4, 4});
  for (const View& bias : {at(101, {4, 4}), at(100, {4}), at(100, {}), at(100, {4, 4}, {1, 4}),
                           View(&buffer_[100], DType::f16, {4, 4})}) {
    EXPECT_TRUE(refuses(x, x, y, {.bias = bias}, {"y", "bias"}));
  }
  // The same elements, described in another way.
  const Reference expected = reference({.a = values_at(0, {1, 4}, {4, 1}),
                                        .b = values_at(0, {4, 4}, {4, 1}),
                                        .bias = values_at(100, {4}, {1})});
  matmul(context_, at(0, {1, 4}), x, at(100, {1, 4}, {77, 1}), {.bias = at(100, {4})});
  EXPECT_EQ(mismatches(values_at(100, {1, 4}, {4, 1}), expected), "");
}

TEST_F(Overlap, YOnPackedWeightsIsRefused) {
  const Operand b(Target(), identity(32));
  const Packed packed = pack_into(context_, b.view(), std::as_writable_bytes(std::span(buffer_)));
  EXPECT_TRUE(refuses(b.view(), packed, at(512, {32, 32}), {}, {"y", "overlap", "b"}));
}

TEST_F(Overlap, PackingOntoTheSourceIsRefused) {
  const std::vector<float> before = buffer_;
  const auto memory = std::as_writable_bytes(std::span(buffer_));
  EXPECT_TRUE(is_refused([&] { pack_into(context_, at(0, {32, 32}), memory); }, {"b", "overlap"}));
  EXPECT_TRUE(buffer_ == before);
}

TEST_F(Overlap, AWorkspaceOnAnOperandIsRefused) {
  const std::vector<float> elsewhere(100 * 100, 1);
  const View x(elsewhere.data(), {100, 100});
  const View y = at(0, {100, 100});
  const auto workspace = std::as_writable_bytes(std::span(buffer_));
  ASSERT_LE(workspace_size(context_, x, x, y), workspace.size());
  EXPECT_TRUE(refuses(x, x, y, {.workspace = workspace}, {"workspace", "overlap", "y"}));

  const View input = at(200'000, {100, 100});
  const auto after_y = workspace.subspan(sizeof(float) * 100 * 100);
  EXPECT_TRUE(refuses(input, x, y, {.workspace = after_y}, {"workspace", "overlap", "a"}));
  EXPECT_TRUE(refuses(x, x, y, {.bias = input, .workspace = after_y}, {"workspace", "bias"}));
  matmul(context_, x, x, y, {.workspace = after_y});
  EXPECT_EQ(values_at(0, {100 * 100}, {1}).values, std::vector(100 * 100, 100.0));
}

TEST_F(Overlap, NeighboursAndColumnSlicesWork) {
  for (const Shape& shape : {Shape{40, 40}, Shape{3, 40, 40}}) {
    Shape wide = shape;
    wide.back() *= 4;
    for (const auto& [strides, step] : {std::pair{dense_strides(shape), element_count(shape)},
                                        {dense_strides(wide), shape.back()}}) {
      const Reference expected = reference({.a = values_at(0, shape, strides),
                                            .b = values_at(2 * step, shape, strides),
                                            .bias = values_at(3 * step, shape, strides)});
      matmul(context_, at(0, shape, strides), at(2 * step, shape, strides),
             at(step, shape, strides), {.bias = at(3 * step, shape, strides)});
      EXPECT_EQ(mismatches(values_at(step, shape, strides), expected), "");
    }
  }
}

// The library may refuse what it cannot prove disjoint, but may never accept a shared element.
TEST_F(Overlap, NoRealOverlapIsAccepted) {
  Random random(1);
  int accepted = 0;
  for (int attempt = 0; attempt < 20000; ++attempt) {
    const Shape shape{random.between(1, 2), random.between(1, 3), random.between(1, 3)};
    const auto strides = [&] {
      return Shape{random.between(-30, 30), random.between(-12, 12), random.between(-3, 3)};
    };
    const Shape a_strides = strides();
    const Shape y_strides = random.one_in(2) ? a_strides : strides();
    const std::int64_t y_offset = 200 + random.between(-20, 20);
    try {
      matmul(context_, at(200, shape, a_strides), at(1000, {shape[2], shape[2]}),
             at(y_offset, shape, y_strides));
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    std::set<std::int64_t> used;
    for (const std::int64_t i : offsets(shape, a_strides)) used.insert(200 + i);
    for (const std::int64_t i : offsets(shape, y_strides)) {
      ASSERT_TRUE(used.insert(y_offset + i).second)
          << to_string(shape) << ": a has strides " << to_string(a_strides) << " and y "
          << to_string(y_strides) << ", " << y_offset - 200 << " elements on";
    }
  }
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace tilemul::test
