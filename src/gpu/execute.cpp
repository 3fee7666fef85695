#include "gpu/execute.hpp"

#include <algorithm>
#include <array>

#include "core/integers.hpp"
#include "gpu/kernels/list.hpp"
#include "gpu/operands.hpp"
#include "gpu/wgmma_launch.hpp"

namespace tilemul::gpu {
namespace {

using core::ceil_div;

// The matrices that one launch covers: the inner batch axes, at one position of the outer ones.
struct Slice {
  BatchExtents extents{1, 1, 1};
  std::array<core::Offsets, kBatchAxes> strides{};
  core::Offsets start{};
  std::int64_t count = 1;
};

// Nearly always there is one slice. There are more if the batch has too many axes for a kernel, or
// too many blocks for a grid.
template <class Visit>
void for_each_slice(const core::Batch& batch, std::int64_t blocks_per_matrix, Visit visit) {
  const std::int64_t most = ((std::int64_t{1} << 31) - 1) / blocks_per_matrix;
  for (std::int64_t done = 0; done < batch.count();) {
    Slice slice;
    slice.start = batch.offsets(done);
    for (int i = 0; i < std::min(kBatchAxes, batch.rank()); ++i) {
      const core::BatchAxis& axis = batch.axis(batch.rank() - 1 - i);
      const std::int64_t position = done / slice.count % axis.extent;
      slice.extents[i] = std::min(axis.extent - position, most / slice.count);
      slice.strides[i] = axis.strides;
      slice.count *= slice.extents[i];
      if (slice.extents[i] < axis.extent) break;
    }
    visit(slice);
    done += slice.count;
  }
}

Operand placed(Operand operand, std::int64_t rows, std::int64_t columns, const Slice& slice,
               std::int64_t core::Offsets::*which) {
  operand.data += slice.start.*which;
  for (int i = 0; i < kBatchAxes; ++i) operand.batch_strides[i] = slice.strides[i].*which;
  operand.alignment = alignment_of(operand, rows, columns, operand.data);
  return operand;
}

// Bands must divide the rows of tiles.
std::int64_t band_rows(std::int64_t row_tiles) {
  std::int64_t band = std::min<std::int64_t>(row_tiles, 16);
  while (row_tiles % band != 0) --band;
  return band;
}

Grid make_grid(const Plan& plan, const Slice& slice) {
  const std::int64_t band = band_rows(plan.row_tiles);
  Grid grid;
  grid.cluster = make_divisor(plan.cluster);
  grid.band = make_divisor(band);
  grid.columns = make_divisor(plan.column_tiles);
  grid.bands = make_divisor(plan.row_tiles / band);
  grid.parts = make_divisor(plan.parts);
  for (int i = 0; i + 1 < kBatchAxes; ++i) grid.batch[i] = make_divisor(slice.extents[i]);
  grid.work =
      static_cast<std::uint32_t>(plan.row_tiles * plan.column_tiles * plan.splits() * slice.count);
  grid.longer_splits = static_cast<std::uint32_t>(plan.steps % plan.splits());
  grid.split_steps = plan.steps / plan.splits();
  return grid;
}

Plan tiling(const Kernel& kernel, std::int64_t m, std::int64_t n) {
  return {&kernel, ceil_div(m, kernel.rows), ceil_div(n, kernel.columns)};
}

// On Hopper, the second kernel of a call gets ready while the first runs.
void launch(Driver& driver, const Kernel& kernel, Arguments args, const Slice& slice, void* stream,
            bool is_second = false) {
  args.is_only_scaled = args.bias.data == nullptr && args.activation == Activation::none &&
                        args.y.lines_are_dense && args.y.alignment >= formats::size_of(args.y.type);
  Launch launch{
      &kernel, args.grid.work, static_cast<int>(args.grid.cluster.value), kernel.shared_bytes,
      &args,   stream};
  launch.starts_early = is_second && driver.device().has_wgmma;
  if (kernel.family == Family::wgmma) {
    launch_wgmma(driver, launch, args, slice.extents);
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
  args.a = placed(describe_lines(problem.a, m, k), m, k, slice, &core::Offsets::a);
  args.b = placed(describe_lines(problem.b.transposed(), n, k), n, k, slice, &core::Offsets::b);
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
  launch(driver, *plan.kernel, product, slice, stream);

  combine.grid = make_grid(tiling(combine_kernel(), problem.m, problem.n), slice);
  combine.a = sums;
  combine.k = plan.parts;
  combine.part_stride = stride;
  launch(driver, combine_kernel(), combine, slice, stream, /*is_second=*/true);
}

}  // namespace

void execute(Driver& driver, const core::Problem& problem, const Plan& plan, std::byte* scratch,
             void* stream) {
  const std::int64_t blocks = plan.row_tiles * plan.column_tiles * plan.splits();
  for_each_slice(problem.batch, blocks, [&](const Slice& slice) {
    if (plan.parts > 1) {
      launch_in_parts(driver, problem, plan, slice, scratch, stream);
    } else {
      Arguments args = make_arguments(problem, plan, slice);
      const bool copies = plan.copy_bytes() > 0;
      if (copies) launch_copies(driver, plan, args, slice, scratch, stream);
      launch(driver, *plan.kernel, args, slice, stream, /*is_second=*/copies);
    }
  });
}

void repack(Driver& driver, const core::Repacking& job, Direction direction, void* stream) {
  const Plan plan = tiling(copy_kernel(), job.k, job.n);
  const core::Matrix packed = packed_matrix(job.packed, job.strided.type, job.k);
  for_each_slice(job.batch, plan.row_tiles * plan.column_tiles, [&](const Slice& slice) {
    Arguments args;
    args.grid = make_grid(plan, slice);
    const std::int64_t k = args.m = job.k;
    const std::int64_t n = args.n = job.n;
    args.a = placed(describe_lines(job.strided, k, n), k, n, slice, &core::Offsets::b);
    args.y = placed(describe_lines(packed, k, n), k, n, slice, &core::Offsets::y);
    if (direction == Direction::unpack) std::swap(args.a, args.y);
    launch(driver, copy_kernel(), args, slice, stream);
  });
}

}  // namespace tilemul::gpu
