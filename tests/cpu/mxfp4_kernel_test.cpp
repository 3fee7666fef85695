// Every MXFP4 kernel of the table, forced, on whole tiles and on each kind of edge.
#include "api/support.hpp"
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <algorithm>
#include <set>

namespace tilemul::test {
namespace {

struct KernelAndMode {
  support::KernelInfo kernel;
  QuantizeA mode;
};

// The integer kernels serve both quantised modes.
std::vector<KernelAndMode> kernels_and_modes() {
  std::vector<KernelAndMode> all;
  for (const support::KernelInfo& kernel : kernels_for({DType::mxfp4})) {
    all.push_back({kernel, kernel.quantize_a});
    if (kernel.quantize_a == QuantizeA::int8) all.push_back({kernel, QuantizeA::mxfp4});
  }
  return all;
}

class Mxfp4Kernel : public ::testing::TestWithParam<KernelAndMode> {
 protected:
  Product product_of(int m, int n, int blocks, Values values = Values::integers) const {
    if (kernel_.in_place_only) blocks += 7;
    return make_mxfp4_product({"tile", 1, m, n, blocks * kBlock}, values, mode_, kernel_.a);
  }

  // In place and packed, with every operand ending at a guard page and then starting at one.
  void expect_correct_between_guards(Product product) {
    if (!cases_.keeps_next()) return;
    const Reference expected = reference(product);
    const auto kinds = kernel_.in_place_only
                           ? std::vector{mxfp4::Layout::standard, mxfp4::Layout::gguf}
                           : layouts_for(product.b_shape());
    for (const Guard guard : {Guard::after, Guard::before}) {
      product.a_layout.guard = product.y_layout.guard = guard;
      product.weights_layout = {kinds[turn_ % kinds.size()], {.guard = guard}, {.guard = guard}};
      for (const bool packed : {false, true}) {
        product.packed = packed;
        ASSERT_TRUE(is_correct(target_, product, expected));
      }
    }
    ++turn_;
  }

  const support::KernelInfo& kernel_ = GetParam().kernel;
  const QuantizeA mode_ = GetParam().mode;
  const int rows_ = kernel_.rows;
  const int columns_ = kernel_.columns;
  const Target target_{kernel_.name, support::context_with_kernel(kernel_)};
  Thinner cases_ = thinner_beside_forms();
  std::size_t turn_ = 0;  // of the layouts
};

INSTANTIATE_TEST_SUITE_P(, Mxfp4Kernel, ::testing::ValuesIn(kernels_and_modes()),
                         [](const auto& instance) {
                           return test_name_of({instance.param.kernel.name + "_quantize_" +
                                                    name_of(instance.param.mode),
                                                0});
                         });

TEST_P(Mxfp4Kernel, IsForcedAndExactInEachForm) {
  for_each_form_of_weights(product_of(rows_, 16 * columns_, 4), [&](const Product& product) {
    const mxfp4::Layout layout = product.weights_layout.kind;
    if (kernel_.in_place_only &&
        (product.packed || layout == mxfp4::Layout::aiter || layout == mxfp4::Layout::nvidia))
      return;
    const std::string plan = Call(target_, product).explain();
    EXPECT_NE(plan.substr(0, plan.find('\n')).find(kernel_.name), std::string::npos) << plan;
    EXPECT_TRUE(is_correct(target_, product));
  });
}

TEST_P(Mxfp4Kernel, IsExactOnEdges) {
  for (int n = 1; n <= 2 * columns_ + 1 && !HasFailure(); ++n) {
    expect_correct_between_guards(product_of(rows_, n, 3));
  }
  for (int m = 1; m <= 2 * rows_ + 1 && !HasFailure(); ++m) {
    expect_correct_between_guards(product_of(m, columns_ + 1, 3));
  }
  for (int blocks = 1; blocks <= 18 && !HasFailure(); ++blocks) {
    expect_correct_between_guards(product_of(rows_, columns_ + blocks % 2, blocks));
  }
  for (const int blocks : {65, 90, 513, 1020}) {
    expect_correct_between_guards(product_of(rows_ + 1, columns_ + 3, blocks));
  }
}

TEST_P(Mxfp4Kernel, TheLargestIntegersDoNotOverflow) {
  const double largest = mode_ == QuantizeA::int8 ? 127 : 6;
  for (const double a : {largest, -largest}) {
    for (const int code : {kCodeOfSix, kCodeOfSix + kSignOfCode}) {
      expect_all_in_each_form(target_,
                              mxfp4_product(filled({rows_, 576}, a, kernel_.a),
                                            filled_weights({columns_, 576}, code), mode_),
                              576 * a * weight_value(code, kScaleOfOne));
    }
  }
}

TEST_P(Mxfp4Kernel, IsAccurateWithEveryEpilogue) {
  Random random(1);
  const int m = 2 * rows_ + 1;
  const int n = 2 * columns_ + 3;
  for (const Activation activation : kActivations) {
    const DType type = random.pick(kTypes);
    Product product = product_of(m, n, 3, Values::reals);
    if (kernel_.a == DType::f32) product.a = converted(product.a, random.pick(kTypes));
    product.alpha = 0.7F;
    product.bias = random.reals(random.one_in(2) ? Shape{n} : Shape{m, n}, type);
    product.activation = activation;
    product.y_type = type;
    product.a_layout = padded(product.a.shape, 3);
    product.y_layout = padded({m, n}, 5);
    expect_correct_between_guards(product);
  }
}

TEST_P(Mxfp4Kernel, KeepsNanAndExtremeScalesInTheirLines) {
  for (const int blocks : {1, 5}) {
    Product product = product_of(rows_ + 1, columns_ + 3, blocks);
    product.a.at(0, blocks * kBlock - 1) = kInf;
    expect_correct_between_guards(product);

    product = product_of(rows_ + 1, columns_ + 3, blocks);
    Mxfp4Array& weights = product.weights.value();
    weights.scales.front() = weights.scales.back() = kScaleOfNan;
    weights.scale(1, 0) = 230;
    for (int block = 0; block < blocks; ++block) weights.scale(2, block) = 0;
    expect_correct_between_guards(product);
  }
}

// Each sum has one term, which f32 holds unless it overflows. So no weight may be flushed or wrap.
// The slow path sums in f64, so a column that took it would have other bits.
TEST_P(Mxfp4Kernel, BlocksOfZerosStayOnTheFastPath) {
  Product product = product_of(rows_, columns_, 9, Values::reals);
  Mxfp4Array& weights = *product.weights;
  const auto result_with = [&](int scale) {
    for (int column = 0; column < columns_; ++column) {
      weights.scale(column, 1) = scale;
      for (int i = 0; i < kBlock; ++i) weights.code(column, kBlock + i) = i % 2 * kSignOfCode;
    }
    return run(target_, product);
  };
  for (const bool packed : {false, true}) {
    product.packed = packed;
    const Array expected = result_with(kScaleOfOne);
    const int largest = mode_ == QuantizeA::none ? 253 : 230;
    for (const int scale : {0, 227, largest}) EXPECT_TRUE(same_bits(result_with(scale), expected));
  }
}

TEST_P(Mxfp4Kernel, IsExactForEveryCodeWithEveryScale) {
  if (mode_ != QuantizeA::none) return;
  Mxfp4Array weights = filled_weights({16 * 256, kBlock}, 0);
  for (int row = 0; row < 16 * 256; ++row) {
    weights.code(row, (5 * row + row / 16) % kBlock) = row % 16;
    weights.scale(row, 0) = row / 16;
  }
  for (const double a : {1.0, 0x1p-21, 0x1p100}) {
    const Product product = mxfp4_product(filled({rows_, kBlock}, a, kernel_.a), weights);
    Reference expected = reference(product);
    std::ranges::fill(expected.slack, 0);
    expect_in_each_form(target_, product, expected);
  }
}

TEST(Mxfp4KernelTable, Bf16ATakesPairsWhereTheSetHasThem) {
  for (const support::KernelInfo& kernel : kernels_for({DType::mxfp4})) {
    if (kernel.a != DType::bf16) continue;
    const Target target{kernel.isa, support::context_with_isa(kernel.isa)};
    for (const DType type : kTypes) {
      const Product product = make_mxfp4_product({"rows", 1, 8 * kernel.rows, 64, 64},
                                                 Values::integers, QuantizeA::none, type);
      const std::string plan = Call(target, product).explain();
      EXPECT_EQ(plan.starts_with(kernel.isa + " bf16-"), type == DType::bf16) << plan;
    }
  }
}

TEST(Mxfp4KernelTable, EachTableHasFloatAndIntegerKernels) {
  std::set<std::string> names;
  for (const support::KernelInfo& kernel : support::kernels()) {
    EXPECT_TRUE(names.insert(kernel.name).second) << kernel.name << " is listed twice";
  }
  std::set<std::pair<std::string, QuantizeA>> kinds;
  for (const support::KernelInfo& kernel : kernels_for({DType::mxfp4})) {
    if (kernel.a == DType::f32) kinds.emplace(kernel.isa, kernel.quantize_a);
  }
  // A table that several sets share is listed once, under the plainest.
  EXPECT_TRUE(kinds.contains({"portable", QuantizeA::none}));
  for (const auto& [isa, mode] : kinds) {
    EXPECT_TRUE(kinds.contains({isa, QuantizeA::int8})) << isa;
  }
}

}  // namespace
}  // namespace tilemul::test
