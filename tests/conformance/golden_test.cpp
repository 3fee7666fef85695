// FusedMatMul's flags, ranks and errors, against recorded cases that are kept beside the checkout.
#include "harness/call.hpp"
#include "harness/targets.hpp"

#include <nlohmann/json.hpp>

#include <fstream>

namespace tilemul::test {
namespace {

TILEMUL_SUITE_ON_ALL_TARGETS(Golden);

Array read_array(const nlohmann::json& tensor, DType type) {
  return converted({tensor.at("shape"), tensor.at("data").at("values")}, type);
}

Product read_product(const nlohmann::json& golden, DType type) {
  const nlohmann::json& attributes = golden.at("attrs");
  return {.a = read_array(golden.at("inputs").at("A"), type),
          .b = read_array(golden.at("inputs").at("B"), type),
          .alpha = attributes.at("alpha"),
          .trans_a = attributes.at("transA") != 0,
          .trans_b = attributes.at("transB") != 0,
          .trans_batch_a = attributes.at("transBatchA") != 0,
          .trans_batch_b = attributes.at("transBatchB") != 0};
}

void expect_refused(const Target& target, const Product& product) {
  const Operand a(target, product.a);
  const Operand b(target, product.b);
  const Operand y(target, {3, 5}, product.a.type);
  const MatmulOptions options{.trans_a = product.trans_a,
                              .trans_b = product.trans_b,
                              .trans_batch_a = product.trans_batch_a,
                              .trans_batch_b = product.trans_batch_b};
  EXPECT_TRUE(is_refused([&] { result_shape(a.view(), b.view(), options); }, {}));
  EXPECT_TRUE(
      is_refused([&] { matmul(target.context, a.view(), b.view(), y.view(), options); }, {}));
  EXPECT_TRUE(y.untouched());
}

TEST_P(Golden, EveryCaseInEveryType) {
  std::ifstream file(TILEMUL_GOLDEN_FILE);
  if (!file) GTEST_SKIP() << TILEMUL_GOLDEN_FILE << " is absent";
  const nlohmann::json cases = nlohmann::json::parse(file).at("cases");
  ASSERT_FALSE(cases.empty());
  for (const nlohmann::json& golden : cases) {
    SCOPED_TRACE(golden.at("name").get<std::string>());
    for (const DType type : kTypes) {
      const Product product = read_product(golden, type);
      if (golden.contains("expectError")) {
        expect_refused(target_, product);
        continue;
      }
      const Array expected = read_array(golden.at("outputs").at("Y"), type);
      ASSERT_EQ(mismatches(expected, reference(product)), "") << "the tests' reference is wrong";
      EXPECT_TRUE(gives(target_, product, expected));
    }
  }
}

}  // namespace
}  // namespace tilemul::test
