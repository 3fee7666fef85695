#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "bench/operands/fill.hpp"
#include "bench/operands/reference.hpp"

namespace tilemul::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr Arithmetic kBlocked{.blocked_sums = true};

std::vector<float> values_of(Type type, std::span<const std::byte> bytes) {
  std::vector<float> values;
  for (std::size_t at = 0; at < bytes.size(); at += size_of(type)) {
    values.push_back(formats::load(type, &bytes[at]));
  }
  return values;
}

std::vector<float> filled(const Fill& how, std::int64_t count, int threads = 1,
                          Type type = Type::f32) {
  const Input input{{type, {count}}, false, false, how};
  std::vector<std::byte> bytes(input.bytes());
  fill(input, bytes, threads);
  return values_of(type, bytes);
}

double mean_power(const std::vector<float>& values, int power) {
  double sum = 0;
  for (const float value : values) sum += std::pow(value, power);
  return sum / static_cast<double>(values.size());
}

TEST(Fill, FollowsTheFormulas) {
  EXPECT_THAT(filled(Cycle{{1, 2}}, 5, 1, Type::f16), ElementsAre(1, 2, 1, 2, 1));
  EXPECT_THAT(filled(Linspace{-1, 1}, 5, 1, Type::bf16), ElementsAre(-1, -0.5, 0, 0.5, 1));
  EXPECT_THAT(filled(Linspace{3, 9}, 1), ElementsAre(3));
  EXPECT_THAT(
      filled(Waves{0.5, 0.25, 2, 10, 1, 1}, 3),
      ElementsAre(11, testing::IsNan(), testing::FloatEq(10 + std::sin(1.0F) + std::cos(0.5F))));
}

TEST(Fill, RandomDataHasItsMomentsAtAnyThreadCount) {
  const std::vector<float> normal = filled(Normal{7, 2}, 200001);
  EXPECT_NEAR(mean_power(normal, 1), 0, 0.02);
  EXPECT_NEAR(mean_power(normal, 2), 4, 0.05);
  EXPECT_NEAR(mean_power(normal, 4), 48, 1.5);
  EXPECT_EQ(normal, filled(Normal{7, 2}, 200001, 3));
  EXPECT_NE(normal, filled(Normal{8, 2}, 200001));

  const std::vector<float> uniform = filled(Uniform{7}, 200001, 2);
  EXPECT_NEAR(mean_power(uniform, 1), 1.0 / 2, 0.003);
  EXPECT_NEAR(mean_power(uniform, 2), 1.0 / 3, 0.003);
  EXPECT_GE(*std::min_element(uniform.begin(), uniform.end()), 0);
  EXPECT_LT(*std::max_element(uniform.begin(), uniform.end()), 1);
}

std::vector<double> reference_values(Case problem) {
  problem.y.shape = geometry_of(problem).y_shape;
  const Reference reference(problem, Operands(problem, 1));
  std::vector<double> values(problem.y.elements());
  for (const Reference::Element& element : reference.elements()) {
    values.at(element.index) = element.value;
  }
  return values;
}

// Holds 1, 2, 3 and so on.
Input counting(const Shape& shape, bool trans = false, bool trans_batch = false) {
  const Tensor tensor{Type::f32, shape};
  return {tensor, trans, trans_batch, Linspace{1, static_cast<double>(tensor.elements())}};
}

TEST(Reference, AgreesWithProductsWorkedByHand) {
  const auto product = [](const Input& a, const Input& b, float alpha = 1) {
    Case problem;
    problem.a = a;
    problem.b = b;
    problem.alpha = alpha;
    return reference_values(problem);
  };
  EXPECT_THAT(product(counting({2, 3}), counting({3, 2}), -2), ElementsAre(-44, -56, -98, -128));
  EXPECT_THAT(product(counting({3}, true), counting({2, 3}, true)), ElementsAre(14, 32));
  EXPECT_THAT(product(counting({2, 3}, true), counting({2})), ElementsAre(9, 12, 15));
  EXPECT_THAT(product(counting({2, 1, 1, 1}), counting({3, 1, 1})), ElementsAre(1, 2, 3, 2, 4, 6));
  EXPECT_THAT(product(counting({2, 3, 1}, false, true), counting({1, 1, 1})),
              ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(product(counting({2, 0}), counting({0, 1})), ElementsAre(0, 0));
}

// A plain f32 product with B stored [N, K], whose terms can be tampered with.
class Trial {
 public:
  using Term = std::function<float(const float* row, const float* column, std::int64_t k)>;

  explicit Trial(const Case& problem)
      : problem_(problem), size_(geometry_of(problem)), operands_(problem, 1) {}

  std::string fault_with(const Term& term, const Arithmetic& arithmetic = kBlocked) const {
    const std::vector<float> a = values_of(problem_.a.type, operands_.a.bytes());
    const std::vector<float> b = values_of(problem_.b.type, operands_.b.bytes());
    for (std::int64_t index = 0; index < size_.m * size_.n; ++index) {
      float sum = 0;
      for (std::int64_t k = 0; k < size_.k; ++k) {
        sum += term(&a[index / size_.n * size_.k], &b[index % size_.n * size_.k], k);
      }
      formats::store(problem_.y.type, &operands_.y.bytes()[index * size_of(problem_.y.type)], sum);
    }
    return Reference(problem_, operands_).check(operands_.y.bytes(), arithmetic).fault;
  }

 private:
  Case problem_;
  Geometry size_;
  Operands operands_;
};

float honest_result(const float* row, const float* column, std::int64_t k) {
  return row[k] * column[k];
}

TEST(Reference, CatchesOneTermThatIsMissingRepeatedOrMisplaced) {
  for (const Type type : {Type::f32, Type::f16, Type::bf16}) {
    SCOPED_TRACE(name_of(type));
    constexpr std::int64_t kLast = 18943;
    const Trial trial(gemm_case("", type, {5, 7, kLast + 1}, false, true));
    EXPECT_EQ(trial.fault_with(honest_result), "");
    for (const float weight : {0.0F, 2.0F}) {
      EXPECT_THAT(trial.fault_with([&](auto* row, auto* column, std::int64_t k) {
        return honest_result(row, column, k) * (k == kLast ? weight : 1);
      }),
                  HasSubstr("but should be"));
    }
    EXPECT_THAT(trial.fault_with([](auto* row, auto* column, std::int64_t k) {
      return row[k] * column[k == kLast ? 0 : k];
    }),
                HasSubstr("but should be"));
  }
}

TEST(Reference, HoldsAContenderToTheArithmeticThatItDeclares) {
  const Trial trial(gemm_case("", Type::f32, {5, 7, 512}, false, true));
  const auto rounded = [](const float* row, const float* column, std::int64_t k) {
    return formats::f16_to_float(formats::float_to_f16(row[k])) * column[k];
  };
  EXPECT_NE(trial.fault_with(rounded, {}), "");
  EXPECT_EQ(trial.fault_with(rounded, {.input_bits = 11}), "");

  Case deep = gemm_case("", Type::f32, {1, 1, 1 << 20}, false, true);
  deep.a.fill = Uniform{1};
  deep.b.fill = Uniform{2};
  EXPECT_EQ(Trial(deep).fault_with(honest_result, {}), "");
  EXPECT_NE(Trial(deep).fault_with(honest_result, kBlocked), "");
}

TEST(Reference, AllowsForMatrixCoresAndStillCatchesAMissingTerm) {
  constexpr std::int64_t kDepth = 8192;
  constexpr Arithmetic kOnAGpu{.blocked_sums = true, .matrix_cores = true};
  const auto truncated = [](const float* row, const float* column, std::int64_t k) {
    return honest_result(row, column, k) * (1 - kDepth * 1e-8F);
  };
  for (const Type type : {Type::f16, Type::f32}) {
    Case problem = gemm_case("", type, {9, 16, kDepth}, false, true);
    EXPECT_NE(Trial(problem).fault_with(
                  [](auto* row, auto* column, std::int64_t k) {
                    return k == 0 ? 0 : honest_result(row, column, k);
                  },
                  kOnAGpu),
              "");
    problem.a.fill = Uniform{.seed = 1};
    problem.b.fill = Uniform{.seed = 2};
    EXPECT_NE(Trial(problem).fault_with(truncated), "");
    // For an f32 Y, tilemul promises more.
    EXPECT_EQ(Trial(problem).fault_with(truncated, kOnAGpu).empty(), type == Type::f16);
  }
}

TEST(Reference, AllowsForRepeatedTermsOverflowAndNaN) {
  Case problem = gemm_case("", Type::f32, {2, 2, 8192}, false, true);
  problem.a.fill = problem.b.fill = Cycle{{0.1F}};
  EXPECT_EQ(Trial(problem).fault_with(honest_result), "");

  problem = gemm_case("", Type::f16, {2, 2, 2}, false, true);
  problem.a.fill = Cycle{{300, 300, NAN, 1}};
  problem.b.fill = Cycle{{300}};
  EXPECT_EQ(Trial(problem).fault_with(honest_result), "");
  EXPECT_THAT(Trial(problem).fault_with([](auto*, auto*, std::int64_t) { return 1e9F; }),
              HasSubstr("Y[1, 0] is inf, but should be nan"));
}

TEST(Reference, SamplesTheCornersOfALargeResultAndFindsAnyUnwrittenElement) {
  Case problem = gemm_case("", Type::f16, {700, 900, 0}, false, false);
  problem.a.shape = {3, 700, 0};
  problem.y.shape = {3, 700, 900};
  const Operands operands(problem, 1);
  const Reference reference(problem, operands);
  std::vector<bool> sampled(problem.y.elements());
  for (const Reference::Element& element : reference.elements()) sampled.at(element.index) = true;
  for (const std::int64_t matrix : {0, 2 * 700 * 900}) {
    for (const std::int64_t corner : {0, 899, 699 * 900, 700 * 900 - 1}) {
      EXPECT_TRUE(sampled[matrix + corner]);
    }
  }

  const auto unsampled = std::find(sampled.begin(), sampled.end(), false) - sampled.begin();
  const std::span<std::byte> y = operands.y.bytes();
  std::fill(y.begin(), y.end(), std::byte{0});
  EXPECT_EQ(reference.check(y, kBlocked).fault, "");
  std::fill_n(&y[2 * unsampled], 2, std::byte{0xFF});
  EXPECT_EQ(reference.check(y, kBlocked).fault,
            "Y[0, 0, " + std::to_string(unsampled) + "] was not written");
}

TEST(Operands, PeersCanWriteYButNotTheInputs) {
  const Operands operands(gemm_case("", Type::f32, {1, 1, 1}, false, false), 1);
  EXPECT_THROW(SharedBuffer(operands.a.path(), 4, true), std::system_error);
  EXPECT_EQ(values_of(Type::f32, SharedBuffer(operands.b.path(), 4, false).bytes()),
            values_of(Type::f32, operands.b.bytes()));
  formats::store(Type::f32, SharedBuffer(operands.y.path(), 4, true).bytes().data(), 5);
  EXPECT_THAT(values_of(Type::f32, operands.y.bytes()), ElementsAre(5));
}

}  // namespace
}  // namespace tilemul::bench
