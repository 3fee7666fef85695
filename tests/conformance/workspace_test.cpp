// Scratch memory that the caller owns.
#include "harness/call.hpp"
#include "harness/invariance.hpp"
#include "harness/regimes.hpp"
#include "harness/targets.hpp"

namespace tilemul::test {
namespace {

TILEMUL_TARGET_SUITE(Workspace, without_webgpu(all_target_names()));

TEST_P(Workspace, TheStatedSizeIsEnoughAtAnyAlignment) {
  target_.context.set_num_threads(3);
  for_each_route(Values::reals, DType::f16, [&](const Product& product) {
    expect_stated_workspace_is_enough(target_, product);
  });
}

TEST_P(Workspace, OneThatIsTooSmallIsRefused) {
  Call call(target_, make_product({"panels", 1, 150, 131, 270}, Values::reals, DType::f16));
  const std::size_t needed = call.workspace_size();
  ASSERT_GT(needed, 0);
  const auto memory = dirty_memory(target_, needed / 2, Guard::after);
  call.options.workspace = {memory->data(), needed / 2};
  EXPECT_TRUE(is_refused([&] { call.run(); },
                         {"workspace", std::to_string(needed), std::to_string(needed / 2)}));
  EXPECT_TRUE(call.y().untouched());
}

// The allowance is 16 MB a thread, and A and Y once more as f32. In each case but the last, a
// widened copy of B would be far beyond it.
TEST_P(Workspace, NeverHoldsACopyOfTheWeights) {
  constexpr std::array<std::array<std::int64_t, 3>, 8> kSizes = {{{1, 65536, 8192},
                                                                  {1, 4096, 1 << 20},
                                                                  {7, 128256, 4096},
                                                                  {32, 16384, 65536},
                                                                  {33, 28672, 8192},
                                                                  {64, 512, 1 << 20},
                                                                  {512, 28672, 8192},
                                                                  {8192, 8192, 8192}}};
  const auto view = [&](DType type, const Shape& shape) {
    return View(static_cast<void*>(nullptr), type, shape, {}, target_.context.device());
  };
  for (const int threads : {1, 2, 64}) {
    target_.context.set_num_threads(threads);
    for (const auto& [m, n, k] : kSizes) {
      for (const DType type : kTypes) {
        for (const bool trans_b : {false, true}) {
          const View b = view(type, trans_b ? Shape{n, k} : Shape{k, n});
          EXPECT_LE(workspace_size(target_.context, view(type, {m, k}), b, view(type, {m, n}),
                                   {.trans_b = trans_b}),
                    threads * (std::int64_t{16} << 20) + 4 * (m * k + m * n))
              << to_string({m, n, k}) << " " << name_of(type) << ", trans_b " << trans_b << ", "
              << threads << " threads";
        }
      }
    }
  }
}

TEST_P(Workspace, AnEightGibibyteMatvecNeedsUnder100Megabytes) {
  const auto view = [&](const Shape& shape) {
    return View(static_cast<float*>(nullptr), shape, {}, target_.context.device());
  };
  target_.context.set_num_threads(16);
  EXPECT_LT(
      workspace_size(target_.context, view({2048, 1 << 20}), view({1 << 20, 1}), view({2048, 1})),
      100'000'000);
}

}  // namespace
}  // namespace tilemul::test
