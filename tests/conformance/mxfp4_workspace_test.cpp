// The scratch memory of products with MXFP4 weights.
#include "harness/call.hpp"
#include "harness/invariance.hpp"
#include "harness/mxfp4_regimes.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Mxfp4Workspace, without_webgpu(mxfp4_target_names()));
TILEMUL_SUITE_ON_GATHER_TARGETS(GatherWorkspace);

constexpr std::int64_t kPerThread = std::int64_t{16} << 20;

View without_data(const Target& target, DType type, const Shape& shape) {
  return {static_cast<void*>(nullptr), type, shape, {}, target.context.device()};
}

View without_data(const Target& target, mxfp4::Layout kind, const Shape& shape) {
  return mxfp4::view<void>(kind, nullptr, nullptr, shape, target.context.device());
}

TEST_P(Mxfp4Workspace, TheStatedSizeIsEnoughAtAnyAlignment) {
  target_.context.set_num_threads(3);
  for_each_mxfp4_route(Values::reals, [&](const Product& product) {
    expect_stated_workspace_is_enough(target_, product);
  });
}

TEST_P(Mxfp4Workspace, OneThatIsTooSmallIsRefused) {
  for (const QuantizeA mode : kQuantizedModes) {
    Call call(target_, make_mxfp4_product({"panels", 1, 150, 131, 288}, Values::reals, mode));
    const std::size_t needed = call.workspace_size();
    ASSERT_GT(needed, 0);
    const auto memory = dirty_memory(target_, needed / 2, Guard::after);
    call.options.workspace = {memory->data(), needed / 2};
    EXPECT_TRUE(is_refused([&] { call.run(); },
                           {"workspace", std::to_string(needed), std::to_string(needed / 2)}));
    EXPECT_TRUE(call.y().untouched());
  }
}

// The allowance is 16 MB a thread, and A and Y once more as f32.
TEST_P(Mxfp4Workspace, NeverHoldsACopyOfTheWeights) {
  constexpr std::array<std::array<std::int64_t, 3>, 6> kSizes = {{{1, 65536, 8192},
                                                                  {1, 4096, 1 << 20},
                                                                  {7, 128256, 4096},
                                                                  {33, 28672, 8192},
                                                                  {64, 1024, 1 << 20},
                                                                  {512, 28672, 8192}}};
  for (const int threads : {1, 2, 64}) {
    target_.context.set_num_threads(threads);
    for (const auto& [m, n, k] : kSizes) {
      const View a = without_data(target_, DType::bf16, {m, k});
      const View y = without_data(target_, DType::bf16, {m, n});
      for (const mxfp4::Layout kind : kMxfp4Layouts) {
        for (const QuantizeA mode : kModes) {
          EXPECT_LE(workspace_size(target_.context, a, without_data(target_, kind, {n, k}), y,
                                   {.trans_b = true, .quantize_a = mode}),
                    threads * kPerThread + 4 * (m * k + m * n))
              << to_string({m, n, k}) << " " << name_of(kind) << ", " << name_of(mode) << ", "
              << threads << " threads";
        }
      }
    }
  }
}

TEST_P(GatherWorkspace, ALongPromptNeedsNoCopyOfA) {
  for (const int threads : {1, 2, 64}) {
    target_.context.set_num_threads(threads);
    for (const std::int64_t k : {4096, 65536}) {
      const View a = without_data(target_, DType::f16, {16384, k});
      const View y = without_data(target_, DType::f16, {16384, 32});
      const auto weights = [&](const Shape& shape) {
        return without_data(target_, mxfp4::Layout::standard, shape);
      };
      for (const QuantizeA mode : kModes) {
        const MatmulOptions options{.trans_b = true, .quantize_a = mode};
        EXPECT_LE(workspace_size(target_.context, a, weights({32, k}), y, options),
                  threads * kPerThread);
        EXPECT_LE(gather_workspace_size(target_.context, a, weights({8, 32, k}),
                                        without_data(target_, DType::i32, {16384}), y, options),
                  threads * kPerThread);
      }
    }
  }
}

// The same allowance, for the experts of a large model.
TEST_P(GatherWorkspace, AGatherNeverHoldsACopyOfItsExperts) {
  constexpr std::int64_t kN = 5760;
  constexpr std::int64_t kK = 2880;
  const Shape experts{128, kN, kK};
  for (const int threads : {1, 64}) {
    target_.context.set_num_threads(threads);
    for (const std::int64_t m : {1, 4, 300, 16384}) {
      const auto size = [&](const View& b, QuantizeA mode) {
        return gather_workspace_size(target_.context, without_data(target_, DType::bf16, {m, kK}),
                                     b, without_data(target_, DType::i32, {m}),
                                     without_data(target_, DType::bf16, {m, kN}),
                                     {.trans_b = true, .quantize_a = mode});
      };
      const std::int64_t allowance = threads * kPerThread + 4 * m * (kK + kN);
      EXPECT_LE(size(without_data(target_, DType::bf16, experts), QuantizeA::none), allowance);
      for (const QuantizeA mode : kModes) {
        EXPECT_LE(size(without_data(target_, mxfp4::Layout::standard, experts), mode), allowance)
            << m << " rows, " << name_of(mode) << ", " << threads << " threads";
      }
    }
  }
}

}  // namespace
}  // namespace tilemul::test
