#include "bench/selftest/selftest.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <ostream>

#include "api/gpu_support.hpp"
#include "api/support.hpp"
#include "bench/selftest/trial.hpp"
#include "bench/selftest/webgpu_kernels.hpp"
#include "formats/list.hpp"

namespace tilemul::bench {
namespace {

constexpr std::array kTypes{Type::f32, Type::f16, Type::bf16};
constexpr std::array kActivations{Activation::none, Activation::relu,    Activation::gelu,
                                  Activation::silu, Activation::sigmoid, Activation::gelu_tanh,
                                  Activation::tanh};

// Whole tiles, ragged edges on every side, and a K that is cut into chunks.
void test_kernel(const support::KernelInfo& kernel) {
  const Context context = support::context_with_kernel(kernel);
  const std::int64_t rows = kernel.rows;
  const std::int64_t columns = kernel.columns;
  const auto type = static_cast<Type>(kernel.weights);
  const auto attempt = [&](std::int64_t m, std::int64_t n, std::int64_t k, Type output) {
    Trial trial{m, n, k, type, output, kernel.trans_b, kernel.packed_only};
    if (m == rows && k == 64) trial.kernel = kernel.name;
    run(context, trial);
  };
  attempt(rows, 2 * columns, 64, Type::f32);
  for (const std::int64_t depth : {1, 7, 67, 1031}) {
    attempt(rows, columns + 1, depth, type);
    attempt(2 * rows + 1, 3 * columns - 1, depth, Type::f32);
  }
}

// The same in each layout and mode that reaches the kernel, with a K that has two segments.
void test_mxfp4_kernel(const support::KernelInfo& kernel) {
  using enum mxfp4::Layout;
  const Context context = support::context_with_kernel(kernel);
  Trial trial{.input_type = Type::bf16, .trans_b = true};
  const auto attempt = [&](std::int64_t m, std::int64_t n, std::int64_t k) {
    trial.m = m;
    trial.n = n;
    trial.k = k;
    const bool reached =
        !kernel.in_place_only || trial.mxfp4_layout == standard || trial.mxfp4_layout == gguf;
    trial.kernel = reached && m == kernel.rows ? kernel.name : "";
    run(context, trial);
  };
  for (const QuantizeA mode : {QuantizeA::none, QuantizeA::int8, QuantizeA::mxfp4}) {
    if ((mode == QuantizeA::none) != (kernel.quantize_a == QuantizeA::none)) continue;
    trial.quantize_a = mode;
    for (const mxfp4::Layout layout : {standard, aiter, gguf, nvidia}) {
      trial.mxfp4_layout = layout;
      trial.packed = layout == nvidia;
      attempt(kernel.rows, 4 * kernel.columns, 320);
      if (layout != aiter)
        attempt(2 * kernel.rows + 1, kernel.columns + 3, trial.packed ? 8288 : 288);
    }
  }
}

// There are hundreds of these, so each gets only one tile in place, and then a few packed, with a
// ragged edge.
void test_block_kernel(const support::KernelInfo& kernel) {
  const formats::Descriptor& format = formats::kFormats[kernel.format_index];
  const Context context = support::context_with_kernel(kernel);
  Trial trial{.m = kernel.rows,
              .n = kernel.columns,
              .k = 256 + format.block,
              .trans_b = true,
              .kernel = kernel.name,
              .quantize_a = kernel.quantize_a,
              .format = &format};
  run(context, trial);
  trial.m *= 2;
  trial.n += 3;
  trial.packed = !kernel.in_place_only;
  run(context, trial);
}

// Every way into and out of the kernel, for one type and layout.
void test_gpu_variant(const Context& gpu, const support::GpuKernelInfo& kernel,
                      const Trial& variant) {
  const auto attempt = [&](const Context& context, std::int64_t m, std::int64_t n, std::int64_t k,
                           int padding, int shift, bool fused) {
    Trial trial = variant;
    trial.m = m;
    trial.n = n;
    trial.k = k;
    trial.padding = padding;
    trial.shift = shift;
    if (fused) {
      trial.output_type = Type::f32;
      trial.scale_and_bias = true;
      trial.activation = Activation::relu;
    }
    run(context, trial);
  };
  const std::int64_t rows = kernel.rows;
  const std::int64_t columns = kernel.columns;
  const std::int64_t depth = kernel.depth;
  const Context whole = support::context_with_gpu_kernel(gpu, kernel.name, 1);
  attempt(whole, 2 * rows, 2 * columns, 7 * depth, 0, 0, false);
  // Ragged on every side, with rows that start on 16 bytes and then on ever fewer.
  for (const int shift : {0, 8, 4, 2, 1}) {
    attempt(whole, rows + 3, columns + 11, 2 * depth + 3, 5, shift, shift % 4 == 0);
  }
  attempt(whole, 3, 7, 5, 0, 0, false);
  const int largest = support::gpu_info(gpu).largest_cluster;
  for (const auto& [cluster, parts] : {std::array{largest, 1}, {std::min(3, largest), 2}}) {
    const Context split = support::context_with_gpu_kernel(gpu, kernel.name, cluster, parts);
    attempt(split, rows + 3, columns + 11, 8 * depth - 5, 5, 0, true);
    attempt(split, 3, columns + 8, 8 * depth, 0, 0, false);
  }
}

// Each mode, in layouts that take turns. K ends inside a run of four blocks.
void test_gpu_mxfp4_kernel(const Context& gpu, const support::GpuKernelInfo& kernel) {
  using enum mxfp4::Layout;
  const Context whole = support::context_with_gpu_kernel(gpu, kernel.name, 1);
  const Context split = support::context_with_gpu_kernel(
      gpu, kernel.name, std::min(3, support::gpu_info(gpu).largest_cluster), 2);
  for (const auto& [mode, type] : kernel.mxfp4_inputs) {
    Trial trial{2 * kernel.rows,         2 * kernel.columns, 3 * kernel.depth + 64,
                static_cast<Type>(type), Type::bf16,         true};
    trial.kernel = kernel.name;
    trial.quantize_a = mode;
    trial.mxfp4_layout = aiter;
    run(whole, trial);
    trial.m = kernel.rows + 3;
    trial.n = kernel.columns + 11;
    trial.k = kernel.depth + 160;
    trial.output_type = Type::f32;
    trial.scale_and_bias = true;
    for (const mxfp4::Layout layout : {standard, gguf, nvidia}) {
      trial.mxfp4_layout = layout;
      trial.shift = layout == gguf ? 1 : 0;
      trial.trans_a = layout == nvidia;
      run(whole, trial);
    }
    trial.m = 3;
    trial.k = 7 * kernel.depth - 32;
    trial.packed = true;
    trial.trans_a = false;
    run(split, trial);
  }
}

void test_gpu_kernel(const Context& gpu, const support::GpuKernelInfo& kernel) {
  if (!kernel.mxfp4_inputs.empty()) return test_gpu_mxfp4_kernel(gpu, kernel);
  Trial variant;
  variant.kernel = kernel.name;
  for (const DType type : kernel.types) {
    variant.input_type = variant.output_type = static_cast<Type>(type);
    for (const bool trans_b : kernel.trans_b) {
      variant.trans_b = trans_b;
      for (const bool trans_a : {false, true}) {
        variant.trans_a = trans_a;
        test_gpu_variant(gpu, kernel, variant);
      }
    }
  }
  // More tiles than run at once, in even and odd rows of them, and sums of several blocks.
  const Context whole = support::context_with_gpu_kernel(gpu, kernel.name, 1);
  const std::int64_t across = support::gpu_info(gpu).sms / 2 + 1;
  const auto type = static_cast<Type>(kernel.types[0]);
  const bool trans_b = kernel.trans_b[0];
  for (const int down : {5, 6}) {
    run(whole, {down * kernel.rows - 1, across * kernel.columns - 8, 72, type, type, trans_b});
  }
  run(whole, {kernel.rows + 8, kernel.columns + 8, 2600, type, Type::f32, trans_b});
}

// Large enough that the planner copies the operands to aligned memory first.
void test_odd_sizes(const Context& context) {
  for (const bool trans_a : {false, true}) {
    for (const bool trans_b : {false, true}) {
      Trial trial{259, 515, 1031, Type::f16, Type::f32, trans_b};
      trial.trans_a = trans_a;
      trial.shift = trans_a == trans_b ? 0 : 1;
      run(context, trial);
    }
  }
}

void test_epilogues(const Context& context) {
  for (const Type type : kTypes) {
    for (const Activation activation : kActivations) {
      for (const std::int64_t rows : {1, 13}) {
        run(context, {rows, 37, 19, Type::f32, type, false, false, true, activation});
      }
    }
  }
}

// The planner's own choices, at sizes that take each of its routes and more than one thread.
void test_routes(const Context& context) {
  constexpr std::array<std::array<std::int64_t, 3>, 6> kSizes{
      {{1, 700, 520}, {9, 300, 520}, {70, 90, 300}, {700, 1, 520}, {3, 5, 40000}, {130, 260, 8}}};
  for (const Type type : kTypes) {
    for (const auto& [m, n, k] : kSizes) {
      run(context, {m, n, k, type, Type::f32, false});
      run(context, {m, n, k, type, Type::f32, true});
      run(context, {m, n, k, type, Type::f32, true, true});
    }
  }
}

}  // namespace

bool selftest(const std::string& device, std::ostream& log) {
  return selftest(Context(device), log, [](const std::string&) { return true; });
}

bool selftest(const Context& context, std::ostream& log,
              const std::function<bool(const std::string&)>& is_wanted) {
  int total = 0;
  int passed = 0;
  const auto attempt = [&](const std::string& name, const std::function<void()>& test) {
    if (!is_wanted(name)) return;
    log << name << ": " << std::flush;  // so that a crash leaves the name
    ++total;
    try {
      test();
      ++passed;
      log << "ok\n";
    } catch (const std::exception& error) {
      log << "FAILED: " << error.what() << '\n';
    }
  };
  if (context.device().type == TILEMUL_DEVICE_CPU) {
    for (const support::KernelInfo& kernel : support::kernels()) {
      attempt(kernel.name, [&] {
        if (!kernel.is_quantized()) return test_kernel(kernel);
        kernel.weights == DType::mxfp4 ? test_mxfp4_kernel(kernel) : test_block_kernel(kernel);
      });
    }
    for (const std::string& isa : support::cpu_info().isas) {
      attempt(isa + " epilogues", [&] { test_epilogues(support::context_with_isa(isa)); });
      attempt(isa + " routes", [&] { test_routes(support::context_with_isa(isa)); });
    }
  } else {
    if (support::is_on_webgpu(context)) {
      for (const webgpu::Kernel& kernel : webgpu::kKernels) {
        if (kernel.threads > support::webgpu_limits(context).threads) continue;
        attempt(kernel.name, [&] { test_webgpu_kernel(context, kernel); });
      }
    } else {
      for (const support::GpuKernelInfo& kernel : support::gpu_info(context).kernels) {
        attempt(kernel.name, [&] { test_gpu_kernel(context, kernel); });
      }
    }
    attempt("epilogues", [&] { test_epilogues(context); });
    attempt("routes", [&] { test_routes(context); });
    attempt("odd sizes", [&] { test_odd_sizes(context); });
    if (context.device().type == TILEMUL_DEVICE_CUDA) {
      attempt("routes for sm_80", [&] { test_routes(support::baseline_gpu_context(context)); });
    }
  }
  log << passed << " of " << total << " passed\n";
  return passed == total;
}

}  // namespace tilemul::bench
