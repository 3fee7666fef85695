#include "gpu/execute.hpp"

#include "core/integers.hpp"
#include "gpu/kernels/list.hpp"
#include "gpu/mx_operand.hpp"
#include "gpu/operands.hpp"
#include "gpu/slices.hpp"
#include "gpu/wgmma_launch.hpp"

namespace tilemul::gpu {
namespace {

using core::ceil_div;

// On Hopper, the second kernel of a call gets ready while the first runs.
void launch(Driver& driver, const core::Problem& problem, const Kernel& kernel, Arguments args,
            const Slice& slice, void* stream, bool is_second = false) {
  args.is_only_scaled = args.bias.data == nullptr && args.activation == Activation::none &&
                        args.y.lines_are_dense && args.y.alignment >= formats::size_of(args.y.type);
  args.grid.chiplets = make_divisor(driver.device().chiplets);
  Launch launch{
      &kernel, args.grid.work, static_cast<int>(args.grid.cluster.value), kernel.shared_bytes,
      &args,   stream};
  launch.starts_early = is_second && driver.device().has_wgmma;
  if (kernel.family == Family::wgmma) {
    launch_wgmma(driver, launch, args, slice.extents);
  } else if (kernel.takes_mxfp4()) {
    const MxOperand weights = describe_mx(*problem.quantized, problem.k, slice, &core::Offsets::b,
                                          &core::Offsets::scales);
    const bool can_read_ahead = problem.k > 0 && weights.is_wide && args.a.type == Type::bf16 &&
                                args.a.lines_are_dense && args.a.alignment == 16;
    const MxArguments with_weights{args, weights, problem.quantize_a, can_read_ahead};
    launch.arguments = &with_weights;
    driver.launch(launch);
  } else {
    driver.launch(launch);
  }
}

Arguments make_arguments(const core::Problem& problem, const Plan& plan, const Slice& slice) {
  Arguments args;
  args.grid = make_grid(plan, slice);
  const std::int64_t m = args.m = problem.m;
  const std::int64_t n = args.n = problem.n;
  const std::int64_t k = args.k = problem.k;
  args.a = placed(describe_a(problem), m, k, slice, &core::Offsets::a);
  if (!problem.quantized) args.b = placed(describe_b(problem), n, k, slice, &core::Offsets::b);
  args.y = placed(describe_rows(problem.y), m, n, slice, &core::Offsets::y);
  if (problem.has_bias) {
    args.bias = placed(describe_rows(problem.bias), m, n, slice, &core::Offsets::bias);
  }
  args.alpha = problem.alpha;
  args.beta = problem.beta;
  args.activation = problem.activation;
  args.block_steps = block_steps(problem, *plan.kernel);
  return args;
}

// Describes the copy of an operand to `to`, and points the operand at it.
LineCopy redirect(Operand& operand, std::int64_t rows, std::int64_t k, const Slice& slice,
                  std::byte* to) {
  const auto [lines, line_bytes] = lines_of(operand, rows, k);
  const std::int64_t pitch = copied_pitch(line_bytes);
  LineCopy copy{operand, to, line_bytes, {make_divisor(pitch / 16), make_divisor(lines)}};
  operand.data = to;
  operand.alignment = 16;
  (operand.lines_are_rows ? operand.row_stride : operand.column_stride) = pitch;
  std::int64_t bytes = lines * pitch;
  for (int i = 0; i < kBatchAxes; ++i) {
    if (operand.batch_strides[i] == 0) continue;
    operand.batch_strides[i] = bytes;
    bytes *= slice.extents[i];
    if (i + 1 < kBatchAxes) copy.axes[2 + i] = make_divisor(slice.extents[i]);
  }
  copy.chunks = static_cast<std::uint32_t>(bytes / 16);
  return copy;
}

void launch_copies(Driver& driver, const Plan& plan, Arguments& args, const Slice& slice,
                   std::byte* scratch, void* stream) {
  AlignArguments copies;
  if (plan.a_copy_bytes > 0) copies.a = redirect(args.a, args.m, args.k, slice, scratch);
  if (plan.b_copy_bytes > 0)
    copies.b = redirect(args.b, args.n, args.k, slice, scratch + plan.a_copy_bytes);
  const auto blocks =
      static_cast<std::uint32_t>(ceil_div(copies.a.chunks + copies.b.chunks, kAlignThreads));
  driver.launch({&align_kernel(), blocks, 1, 0, &copies, stream});
}

// The product writes bare sums to scratch memory, and a second kernel applies the epilogue.
void launch_in_parts(Driver& driver, const core::Problem& problem, const Plan& plan,
                     const Slice& slice, std::byte* scratch, void* stream) {
  Operand sums = describe_rows({scratch, Type::f32, scratch_row_bytes(problem), 4});
  sums.alignment = 16;
  std::int64_t stride = problem.m * sums.row_stride;
  for (int i = 0; i < kBatchAxes; ++i) {
    sums.batch_strides[i] = stride;
    stride *= slice.extents[i];
  }

  Arguments combine = make_arguments(problem, plan, slice);
  Arguments product = combine;
  product.y = sums;
  product.part_stride = stride;
  product.bias = {};
  product.alpha = 1;
  product.activation = Activation::none;
  launch(driver, problem, *plan.kernel, product, slice, stream);

  combine.grid = make_grid(tiling(combine_kernel(), problem.m, problem.n), slice);
  combine.a = sums;
  combine.k = plan.parts;
  combine.part_stride = stride;
  launch(driver, problem, combine_kernel(), combine, slice, stream, /*is_second=*/true);
}

}  // namespace

void execute(Driver& driver, const core::Problem& problem, const Plan& plan, std::byte* scratch,
             void* stream) {
  for_each_slice(problem.batch, plan, driver.device(), [&](const Slice& slice) {
    if (plan.parts > 1) {
      launch_in_parts(driver, problem, plan, slice, scratch, stream);
    } else {
      Arguments args = make_arguments(problem, plan, slice);
      const bool copies = plan.copy_bytes() > 0;
      if (copies) launch_copies(driver, plan, args, slice, scratch, stream);
      launch(driver, problem, *plan.kernel, args, slice, stream, /*is_second=*/copies);
    }
  });
}

}  // namespace tilemul::gpu
