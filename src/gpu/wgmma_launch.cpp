#include "gpu/wgmma_launch.hpp"

#include <algorithm>

#include "core/integers.hpp"
#include "gpu/kernels/list.hpp"

namespace tilemul::gpu {
namespace {

// What the driver takes of an SM's shared memory for each block.
constexpr int kReservedBytes = 1024;

// The copy engine takes 32-bit coordinates, and strides that are positive multiples of 16 bytes.
bool can_map(const Operand& operand, std::int64_t rows, std::int64_t k) {
  constexpr std::int64_t kLongest = std::int64_t{1} << 30;
  constexpr std::int64_t kWidestStride = std::int64_t{1} << 40;
  if (operand.alignment < 16 || rows > kLongest || k > kLongest) return false;
  const std::int64_t lines = operand.lines_are_rows ? rows : k;
  const std::int64_t length = operand.lines_are_rows ? k : rows;
  const std::int64_t stride = operand.lines_are_rows ? operand.row_stride : operand.column_stride;
  if (lines > 1 && (stride < 2 * length || stride >= kWidestStride)) return false;
  return std::ranges::all_of(operand.batch_strides,
                             [](std::int64_t step) { return step >= 0 && step < kWidestStride; });
}

Tensor describe_tensor(const Operand& operand, std::int64_t rows, std::int64_t k,
                       const BatchExtents& batch, int box_lines) {
  Tensor tensor{operand.data, {}, {}, static_cast<std::uint32_t>(box_lines)};
  const auto set_axis = [&](int axis, std::int64_t extent, std::int64_t stride) {
    // A broadcast axis has one entry, and the kernel asks for no other.
    const bool single = extent == 1 || stride == 0;
    tensor.extents[axis] = single ? 1 : extent;
    tensor.strides[axis - 1] = single ? 16 : stride;
  };
  tensor.extents[0] = operand.lines_are_rows ? k : rows;
  if (operand.lines_are_rows) {
    set_axis(1, rows, operand.row_stride);
  } else {
    set_axis(1, k, operand.column_stride);
  }
  for (int i = 0; i < kBatchAxes; ++i) set_axis(2 + i, batch[i], operand.batch_strides[i]);
  return tensor;
}

}  // namespace

void launch_wgmma(Driver& driver, const Kernel& kernel, const Arguments& common,
                  const BatchExtents& batch, void* stream) {
  const Device& device = driver.device();
  const Grid& grid = common.grid;
  const bool split = grid.cluster.value > 1;
  WgmmaArguments args{};
  args.common = common;
  args.a_is_mapped = can_map(common.a, common.m, common.k);
  args.b_is_mapped = can_map(common.b, common.n, common.k);

  // With few rows, wgmma reads on past them into B. That feeds only sums that are never stored, and
  // leaves room for more stages of the weights.
  const bool few_rows = kernel.rows == 64 && common.m < 64 && common.a.lines_are_rows;
  const int a_rows = few_rows ? static_cast<int>(core::round_up(common.m, 8)) : kernel.rows;
  args.a_bytes = a_rows * kLineBytes;
  if (args.a_is_mapped) {
    const int lines = common.a.lines_are_rows ? a_rows : kernel.depth;
    args.a_map = driver.map(describe_tensor(common.a, common.m, common.k, batch, lines));
  }
  if (args.b_is_mapped) {
    const int lines = common.b.lines_are_rows ? kernel.columns : kernel.depth;
    args.b_map = driver.map(describe_tensor(common.b, common.n, common.k, batch, lines));
  }

  const int stage_bytes =
      args.a_bytes + static_cast<int>(core::round_up(kernel.columns, 64)) * kLineBytes;
  const int room = device.shared_bytes_per_sm / kernel.blocks_per_sm - kReservedBytes;
  args.stages = std::min(kWgmmaMaxStages, (room - kernel.shared_bytes) / stage_bytes);

  const int resident = device.sms * kernel.blocks_per_sm;
  const std::uint32_t blocks =
      split ? grid.work : std::min(grid.work, static_cast<std::uint32_t>(resident));
  driver.launch({&kernel, blocks, static_cast<int>(grid.cluster.value),
                 kernel.shared_bytes + args.stages * stage_bytes, &args, stream});
}

}  // namespace tilemul::gpu
