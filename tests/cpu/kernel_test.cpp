// Every kernel of the table, forced, on whole tiles and on each kind of edge.
#include "api/support.hpp"
#include "harness/call.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>
#include <set>

namespace tilemul::test {
namespace {

class Kernel : public ::testing::TestWithParam<support::KernelInfo> {
 protected:
  static Product product_of(Random& random, int m, int n, int k) {
    const support::KernelInfo& kernel = GetParam();
    return {.a = random.integers({m, k}, kernel.a),
            .b = random.integers(kernel.trans_b ? Shape{n, k} : Shape{k, n}, kernel.weights),
            .trans_b = kernel.trans_b,
            .packed = kernel.packed_only};
  }

  // Once with every operand ending at a guard page, and once starting at one.
  void expect_correct_between_guards(Product product) {
    if (!cases_.keeps_next()) return;
    const Reference expected = reference(product);
    ASSERT_TRUE(is_correct(target_, product, expected));
    product.a_layout.guard = product.b_layout.guard = product.y_layout.guard = Guard::before;
    ASSERT_TRUE(is_correct(target_, product, expected));
  }

  const int rows_ = GetParam().rows;
  const int columns_ = GetParam().columns;
  const Target target_{GetParam().name, support::context_with_kernel(GetParam())};
  Thinner cases_ = thinner_beside_forms();
};

INSTANTIATE_TEST_SUITE_P(, Kernel,
                         ::testing::ValuesIn(kernels_for({DType::f32, DType::f16, DType::bf16})),
                         [](const auto& instance) {
                           return test_name_of({instance.param.name, 0});
                         });

TEST_P(Kernel, IsForcedAndExactOnTilesAndEdges) {
  Random random(1);
  const std::string plan = Call(target_, product_of(random, rows_, 2 * columns_, 64)).explain();
  ASSERT_NE(plan.substr(0, plan.find('\n')).find(GetParam().name), std::string::npos) << plan;

  for (int n = 1; n <= 2 * columns_ + 1 && !HasFailure(); ++n) {
    expect_correct_between_guards(product_of(random, rows_, n, 19));
  }
  for (int m = 1; m <= 2 * rows_ + 1 && !HasFailure(); ++m) {
    expect_correct_between_guards(product_of(random, m, columns_ + 1, 19));
  }
  for (int k = 1; k <= 67 && !HasFailure(); ++k) {
    expect_correct_between_guards(product_of(random, rows_, k % 2 + columns_, k));
    expect_correct_between_guards(product_of(random, rows_, (k + 1) % 2 + columns_, k));
  }
  for (const int k : {256, 513, 2050, 16385}) {
    expect_correct_between_guards(product_of(random, rows_ + 1, columns_ + 3, k));
  }
}

// A ragged panel of dense weights may be read on into the next row or matrix, but never past the
// last, and what it finds there must stay out of the result.
TEST_P(Kernel, IgnoresWhatFollowsARaggedRow) {
  Random random(1);
  for (const int n : {1, 3, 15, 17, 31}) {
    for (const int k : {1, 2, 5, 16, 300}) {
      Product product = product_of(random, rows_, n, k);
      product.a = random.integers({3, rows_, k}, product.a.type);
      product.b = random.integers({3, product.b.shape[0], product.b.shape[1]}, product.b.type);
      product.b.values[product.b.values.size() / 3] = kNan;
      expect_correct_between_guards(product);
    }
  }
}

TEST_P(Kernel, IsAccurateWithEveryEpilogue) {
  Random random(1);
  const int m = 2 * rows_ + 1;
  const int n = 2 * columns_ + 3;
  for (const Activation activation : kActivations) {
    for (const DType type : kTypes) {
      Product product = product_of(random, m, n, 75);
      product.a = random.reals(product.a.shape,
                               GetParam().a == DType::f32 ? random.pick(kTypes) : GetParam().a);
      product.b = random.reals(product.b.shape, product.b.type);
      product.alpha = 0.7F;
      product.bias = random.reals(random.one_in(2) ? Shape{n} : Shape{m, n}, type);
      product.activation = activation;
      product.y_type = type;
      product.a_layout = padded(product.a.shape, 3);
      product.y_layout = padded({m, n}, 5);
      expect_correct_between_guards(product);
    }
  }
}

// Outer kernels add a row of bias themselves, and leave a whole matrix of it to the epilogue.
TEST_P(Kernel, AddsARowOfBiasToTheBitAsItAddsAMatrix) {
  Random random(1);
  const int m = 2 * rows_ + 1;
  for (const int n : {3, columns_, 2 * columns_ + 3}) {
    for (const DType type : kTypes) {
      Product product = product_of(random, m, n, 19);
      product.alpha = 0.7F;
      product.beta = -0.3F;
      product.y_type = DType::f32;
      const Array row = random.reals({n}, type);
      product.bias = row;
      expect_correct_between_guards(product);
      const Array by_row = run(target_, product);
      Array matrix = filled({m, n}, 0, type);
      for (int i = 0; i < m * n; ++i) matrix.values[i] = row.values[i % n];
      product.bias = matrix;
      EXPECT_TRUE(same_bits(run(target_, product), by_row));
    }
  }
}

TEST_P(Kernel, KeepsNanAndInfinityInTheirLines) {
  Random random(1);
  for (const int k : {5, 37}) {
    Product product = product_of(random, rows_ + 1, columns_ + 3, k);
    product.a.at(0, k - 1) = kInf;
    expect_correct_between_guards(product);
    product.a.at(0, k - 1) = 1;
    product.b.values.front() = kNan;
    product.b.values.back() = -kInf;
    expect_correct_between_guards(product);
  }
}

TEST(KernelTable, EachInstructionSetReadsEachTypeInBothLayouts) {
  std::set<std::string> names;
  std::set<std::string> sets;
  std::set<std::tuple<std::string, DType, bool>> kinds;
  for (const support::KernelInfo& kernel : kernels_for({DType::f32, DType::f16, DType::bf16})) {
    EXPECT_TRUE(names.insert(kernel.name).second) << kernel.name << " is listed twice";
    if (kernel.a != DType::f32) continue;
    sets.insert(kernel.isa);
    kinds.emplace(kernel.isa, kernel.weights, kernel.trans_b);
  }
  EXPECT_EQ(kinds.size(), sets.size() * kTypes.size() * 2);
}

}  // namespace
}  // namespace tilemul::test
