// The ten shapes of the `mxfp4` suite: bf16 A from a normal distribution, quantised inside the
// call, and weights in AITER's layout.
#include "api/gpu_support.hpp"
#include "gpu/recording_driver.hpp"
#include "harness/call.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/simulated_target.hpp"
#include "harness/targets.hpp"
#include "harness/thinning.hpp"

#include <nlohmann/json.hpp>

#include <fstream>
#include <random>

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Mxfp4Suite, gpu_target_names());

constexpr mxfp4::Layout kAiter = mxfp4::Layout::aiter;

void for_each_shape(const std::function<void(std::int64_t, std::int64_t, std::int64_t)>& visit) {
  const auto suite = nlohmann::json::parse(std::ifstream(TILEMUL_SUITES_DIR "/mxfp4.json"));
  ASSERT_EQ(suite.at("layers").size(), 10);
  for (const nlohmann::json& layer : suite.at("layers")) {
    SCOPED_TRACE(layer.at("name").get<std::string>());
    visit(layer.at("M"), layer.at("N"), layer.at("K"));
  }
}

Array normal(const Shape& shape, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> distribution;
  Array array = filled(shape, 0, DType::bf16);
  for (double& value : array.values) value = round_to(DType::bf16, distribution(generator));
  return array;
}

Product product_of(Array a, Mxfp4Array weights) {
  Product product = mxfp4_product(std::move(a), std::move(weights), QuantizeA::mxfp4);
  product.y_type = DType::bf16;
  product.weights_layout.kind = kAiter;
  return product;
}

// Two tiles each way and a few steps, with the kernel and the split that the full size is given.
TEST_P(Mxfp4Suite, Reduced) {
  for_each_shape([&](std::int64_t m, std::int64_t n, std::int64_t k) {
    DescribedGpu gpu(chip_of(target_.name).device);
    matmul(gpu.context, gpu.view(DType::bf16, {m, k}), gpu.weights(kAiter, {n, k}),
           gpu.view(DType::bf16, {m, n}), {.trans_b = true, .quantize_a = QuantizeA::mxfp4});
    const auto& [launch, args] = gpu.driver->records.at(0);
    const gpu::Kernel& kernel = *launch.kernel;
    const int parts = static_cast<int>(args.grid.parts.value);
    Target forced = target_;
    forced.context =
        support::context_with_gpu_kernel(target_.context, kernel.name, launch.cluster, parts);
    k = std::min<std::int64_t>(k, 3 * launch.cluster * parts * kernel.depth);
    const Product product = product_of(normal({std::min<std::int64_t>(m, 2 * kernel.rows), k}, 1),
                                       quantized(normal({2 * kernel.columns, k}, 2)));
    EXPECT_TRUE(Call(forced, product).explain().starts_with(std::string(kernel.name) + "\n"));
    EXPECT_TRUE(is_correct(forced, product));
  });
}

// By our own bound, and by the one that the problem was set with. Thinned, the chips that it was
// not set for take only the small shapes.
TEST_P(Mxfp4Suite, FullSize) {
  for_each_shape([&](std::int64_t m, std::int64_t n, std::int64_t k) {
    if (is_thinned() && !chip_of(target_.name).device.has_fp4 && m * n * k > 1 << 26) return;
    const Product product = product_of(normal({m, k}, 1), quantized(normal({n, k}, 2)));
    const Reference expected = reference(product);
    const Array result = run(target_, product);
    EXPECT_EQ(mismatches(result, expected), "");
    for (std::size_t i = 0; i < result.values.size(); ++i) {
      const double rounded = round_to(DType::bf16, expected.values[i]);
      ASSERT_NEAR(result.values[i], rounded, 0.01 + 0.01 * std::abs(rounded)) << i;
    }
  });
}

}  // namespace
}  // namespace tilemul::test
