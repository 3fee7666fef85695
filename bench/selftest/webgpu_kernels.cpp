#include "bench/selftest/webgpu_kernels.hpp"

#include "bench/selftest/trial.hpp"

namespace tilemul::bench {
namespace {

using webgpu::Family;

constexpr std::array kTypes{Type::f32, Type::f16, Type::bf16};
constexpr std::array kLayouts{mxfp4::Layout::standard, mxfp4::Layout::gguf, mxfp4::Layout::aiter,
                              mxfp4::Layout::nvidia};

// A driver compiles a shader for each way in and out, which takes far longer than the trial. So the
// types and the orders take turns.
void test_product(const Context& context, const webgpu::Kernel& kernel) {
  const webgpu::Limits& limits = support::webgpu_limits(context);
  const Context whole = support::webgpu_context(context, limits, &kernel, 1);
  const Context split = support::webgpu_context(context, limits, &kernel, 3);
  const bool is_tile = kernel.family == Family::tile;
  const std::int64_t depth = std::max(kernel.depth, 32);
  for (int turn = 0; turn < std::ssize(kTypes); ++turn) {
    // Whole vectors, in whole tiles and a part of one.
    Trial trial{2 * kernel.rows + 4, 2 * kernel.columns + 4, 3 * depth + 4,
                kTypes[turn],        kTypes[turn],           is_tile ? turn > 0 : kernel.b_along_k};
    trial.kernel = kernel.name;
    trial.trans_a = is_tile && turn == 2;
    trial.padding = 4;
    run(whole, trial);
    // Ragged on every side, with elements that straddle words.
    trial.m = kernel.rows + 3;
    trial.n = kernel.columns + 11;
    trial.k = 5 * depth + 3;
    trial.trans_a = is_tile;
    trial.trans_b = kernel.b_along_k;
    trial.scale_and_bias = true;
    trial.shift = turn;
    run(whole, trial);
    run(split, trial);
  }
  if (!is_tile && !kernel.b_along_k) return;
  Trial trial{kernel.rows + 3, kernel.columns + 16, 2 * depth + 64, Type::bf16, Type::f32, true};
  trial.kernel = kernel.name;
  for (const mxfp4::Layout layout : kLayouts) {
    trial.mxfp4_layout = layout;
    run(whole, trial);
  }
}

// More parts than it adds in one run, and then none.
void test_reduce(const Context& context) {
  const Context split = support::webgpu_context(context, support::webgpu_limits(context),
                                                &kernel_of(Family::general), 70);
  run(split, {.m = 5, .n = 13, .k = 70 * 32, .scale_and_bias = true});
  run(context, {.m = 5, .n = 13, .k = 0, .scale_and_bias = true, .kernel = "reduce"});
}

void test_copy(const Context& context) {
  for (const Type type : kTypes) {
    run(context, {.m = 3, .n = 37, .k = 43, .input_type = type, .packed = true, .shift = 1});
  }
}

// Floats to each layout, and from there to the packed one and to floats again.
void test_blocks(const Context& context) {
  for (const mxfp4::Layout layout : kLayouts) {
    Trial trial{.m = 3, .n = 48, .k = 192, .trans_b = true, .packed = true, .mxfp4_layout = layout};
    run(context, trial);
    trial.dequantized = true;
    run(context, trial);
  }
}

}  // namespace

void test_webgpu_kernel(const Context& context, const webgpu::Kernel& kernel) {
  if (kernel.multiplies()) return test_product(context, kernel);
  if (kernel.family == Family::reduce) return test_reduce(context);
  kernel.family == Family::copy ? test_copy(context) : test_blocks(context);
}

}  // namespace tilemul::bench
