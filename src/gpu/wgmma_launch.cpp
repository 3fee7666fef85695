#include "gpu/wgmma_launch.hpp"

#include <algorithm>
#include <utility>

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

void launch_wgmma(Driver& driver, Launch launch, const Arguments& common,
                  const BatchExtents& batch) {
  const Kernel& kernel = *launch.kernel;
  const Device& device = driver.device();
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

  // Where lines run along N, B comes in whole slabs.
  const std::int64_t b_lines = core::round_up(kernel.columns, common.b.lines_are_rows ? 8 : 64);
  args.b_bytes = static_cast<int>(b_lines) * kLineBytes;
  const int stage_bytes = args.a_bytes + args.b_bytes;
  const int fixed_bytes = kernel.shared_bytes + std::max(0, kernel.rows * kLineBytes - stage_bytes);

  // A block that has its SM to itself takes all of the shared memory.
  const int alone =
      launch.cluster > 1 ? device.clusters[launch.cluster] * launch.cluster : device.sms;
  const int sharers = std::cmp_less_equal(launch.blocks, alone) ? 1 : kernel.blocks_per_sm;
  const int room = device.shared_bytes_per_sm / sharers - kReservedBytes;
  args.stages = std::min(kWgmmaMaxStages, (room - fixed_bytes) / stage_bytes);

  const auto resident = static_cast<std::uint32_t>(device.sms * kernel.blocks_per_sm);
  if (launch.cluster == 1) launch.blocks = std::min(launch.blocks, resident);
  launch.shared_bytes = fixed_bytes + args.stages * stage_bytes;
  launch.arguments = &args;
  launch.is_plain = args.a_is_mapped && args.b_is_mapped && common.is_only_scaled &&
                    (launch.cluster > 1 || common.y.type != Type::f32);
  driver.launch(launch);
}

}  // namespace tilemul::gpu
