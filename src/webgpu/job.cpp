#include "webgpu/job.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/failure.hpp"
#include "core/integers.hpp"

namespace tilemul::webgpu {
namespace {

using core::ceil_div;

// Each holds a bind group until it has run, and a driver that runs out of those may crash.
constexpr std::int64_t kMostDispatches = 16384;

bool is_conversion(const Kernel& kernel) {
  return kernel.family == Family::copy || kernel.family == Family::blocks;
}

std::int64_t tile_along(const Job& job, int axis) {
  if (axis == kK) return is_conversion(*job.kernel) ? job.kernel->depth : job.part_depth;
  if (axis == kM) return job.kernel->rows;
  return axis == kN ? job.kernel->columns : 1;
}

bool can_cut(const Job& job, const Box& box, int axis) {
  const bool keeps_tiles = axis == kK && job.kernel->family != Family::copy;
  return box[axis].size() > (keeps_tiles ? tile_along(job, kK) : 1);
}

Range checked_bytes(const Operand& operand, const Box& box) {
  const Range bytes = operand.bytes_in(box);
  const std::int64_t size = operand.place.buffer_bytes;
  if (bytes.begin < 0 || bytes.end > size) {
    core::refuse(operand.name, " reaches byte ", bytes.begin < 0 ? bytes.begin : bytes.end - 1,
                 " of its buffer, which has ", size);
  }
  if (core::round_up(bytes.end, 4) > size) {
    core::refuse(operand.name, " ends in a buffer of ", size,
                 " bytes, but WebGPU binds only multiples of 4");
  }
  return bytes;
}

// A dispatch may not bind one buffer both to read and to write, nor write through ranges that
// overlap. So whatever shares Y's buffer is bound as writable, and ranges there that meet become
// one.
void bind(const Job& job, const Box& box, const Limits& limits, Dispatch& dispatch) {
  auto& accesses = dispatch.shader.operands;
  std::array<Range, kRoles> ranges;
  for (int role = 0; role < kRoles; ++role) {
    const Operand& operand = job.operands[role];
    if (operand.content == Content::absent) continue;
    const Range bytes = checked_bytes(operand, box);
    ranges[role] = {core::round_down(bytes.begin, limits.binding_alignment),
                    core::round_up(bytes.end, 4)};
    accesses[role] = {.content = operand.content,
                      .along = operand.along,
                      .owner = static_cast<Role>(role),
                      .is_writable = operand.place.buffer == job.operands[kY].place.buffer};
  }
  // The later role takes over, so Y always owns its binding. A grown range may meet more.
  const auto owns = [&](int role) {
    return accesses[role].is_writable && accesses[role].owner == role;
  };
  for (int role = 1; role < kRoles; ++role) {
    for (int other = 0; other < role && owns(role); ++other) {
      Range& range = ranges[role];
      if (!owns(other) || ranges[other].begin >= range.end || range.begin >= ranges[other].end)
        continue;
      range = {std::min(range.begin, ranges[other].begin), std::max(range.end, ranges[other].end)};
      for (Access& access : accesses) {
        if (access.is_writable && access.owner == other) access.owner = static_cast<Role>(role);
      }
      other = -1;
    }
  }
  for (int role = 0; role < kRoles; ++role) {
    if (accesses[role].content == Content::absent || accesses[role].owner != role) continue;
    dispatch.bindings[role] = {job.operands[role].place.buffer, ranges[role].begin,
                               ranges[role].size()};
  }
}

// A binding has one type, so its operands move as vectors only if all can, and as the same ones.
void choose_vectors(const Job& job, const Box& box, Shader& shader) {
  if (!job.kernel->is_tiled() && job.kernel->family != Family::reduce) return;
  std::array<bool, kRoles> by_owner{true, true, true, true, true};
  for (int role = 0; role < kRoles; ++role) {
    const Operand& operand = job.operands[role];
    if (operand.content == Content::absent) continue;
    const Role owner = shader.operands[role].owner;
    // A bias of its own is read once, which is not worth another shader.
    by_owner[owner] =
        by_owner[owner] && owner != kBias && operand.has_vectors(box, job.part_depth) &&
        operand.content == job.operands[owner].content && operand.type == job.operands[owner].type;
  }
  for (int role = 0; role < kRoles; ++role) {
    const Operand& operand = job.operands[role];
    Access& access = shader.operands[role];
    if (operand.content == Content::absent || !by_owner[access.owner]) continue;
    access.is_vector = true;
    access.is_ragged = role != kY && !operand.is_mxfp4() && box[operand.along].size() % 4 != 0;
    access.type = static_cast<std::uint8_t>(operand.type);
  }
}

bool is_misaligned(const Job& job) {
  return job.operands[kY].content == Content::codes ||
         std::ranges::any_of(job.operands, [](const Operand& operand) {
           return operand.content == Content::floats &&
                  operand.place.offset % size_of(operand.type) != 0;
         });
}

// Offsets wrap round, as they do in the kernels.
std::uint32_t word(std::int64_t value) {
  return static_cast<std::uint32_t>(value);
}

Parameters::Operand describe(const Operand& operand, const Box& box, const Binding& binding) {
  Parameters::Operand words{};
  std::int64_t offset = operand.place.offset - binding.offset;
  for (int i = 0; i < kBatchAxes; ++i) {
    words.batch[i] = word(operand.strides[kFirstBatchAxis + i]);
    offset += operand.step_to(kFirstBatchAxis + i, box[kFirstBatchAxis + i].begin);
  }
  words.batch[kBatchAxes] = word(offset);
  if (operand.is_mxfp4()) {
    std::ranges::transform(operand.digits.rows, words.strides.begin(), word);
    std::ranges::transform(operand.digits.blocks, words.block_strides.begin(), word);
    words.kind = static_cast<std::uint32_t>(operand.order);
    return words;
  }
  words.strides = {word(operand.strides[kM]), word(operand.strides[kN]), 0, 0};
  words.strides[operand.depth_of_step > 0 ? 3 : kK] = word(operand.strides[kK]);
  words.kind = static_cast<std::uint32_t>(operand.type);
  return words;
}

std::int64_t parts_in(const Job& job, const Box& box) {
  return std::max(ceil_div(box[kK].size(), job.part_depth), std::int64_t{1});
}

void fill_parameters(const Job& job, const Box& box, Dispatch& dispatch) {
  Parameters& words = dispatch.parameters;
  for (int i = 0; i < 3; ++i) {
    words.begin[i] = word(box[i].begin);
    words.end[i] = word(box[i].end);
    words.batch[i] = word(box[kFirstBatchAxis + i].size());
  }
  words.part_depth = word(job.part_depth);
  words.parts = word(parts_in(job, box));
  words.activation = static_cast<std::uint32_t>(job.activation);
  words.alpha_bits = std::bit_cast<std::uint32_t>(job.alpha);
  words.beta_bits = std::bit_cast<std::uint32_t>(job.beta);
  words.rule = static_cast<std::uint32_t>(job.rule);
  words.filler = job.filler;
  for (int role = 0; role < kRoles; ++role) {
    if (job.operands[role].content == Content::absent) continue;
    const Binding& binding = dispatch.bindings[dispatch.shader.operands[role].owner];
    words.operands[role] = describe(job.operands[role], box, binding);
  }
}

// The axis to cut if a binding is too large: that over which its operands spread the most.
std::optional<int> cut_for_bindings(const Job& job, const Box& box, const Limits& limits,
                                    const Dispatch& dispatch) {
  const auto& bindings = dispatch.bindings;
  const auto largest = std::ranges::max_element(bindings, {}, &Binding::bytes) - bindings.begin();
  if (bindings[largest].bytes <= limits.binding_bytes) return {};
  std::optional<int> widest;
  std::int64_t most = 1;
  for (int role = 0; role < kRoles; ++role) {
    const Operand& operand = job.operands[role];
    if (operand.content == Content::absent || dispatch.shader.operands[role].owner != largest)
      continue;
    for (int axis = 0; axis < kAxes; ++axis) {
      if (!can_cut(job, box, axis)) continue;
      const std::int64_t spread = operand.steps_over(axis, box[axis]).size();
      if (spread > most) std::tie(widest, most) = std::pair{axis, spread};
    }
  }
  if (!widest) {
    core::refuse("one step over ", job.operands[largest].name, " spans ", bindings[largest].bytes,
                 " bytes, but this WebGPU device binds at most ", limits.binding_bytes);
  }
  return widest;
}

// Fills in the grid, or gives the axis to cut if it is too large.
std::optional<int> cut_for_grid(const Job& job, const Box& box, const Limits& limits,
                                Dispatch& dispatch) {
  const Kernel& kernel = *job.kernel;
  const bool is_tiled = kernel.is_tiled();
  // The axis of the grid that each axis of the box goes to.
  const int for_batch = is_tiled ? 2 : 0;
  const std::array<int, kAxes> targets{is_tiled ? 1 : 0, 0,         is_conversion(kernel) ? 0 : 2,
                                       for_batch,        for_batch, for_batch};
  std::array<std::int64_t, kAxes> steps{};
  std::array<std::int64_t, 3> grid{1, 1, 1};
  for (int axis = 0; axis < kAxes; ++axis) {
    steps[axis] = std::max(ceil_div(box[axis].size(), tile_along(job, axis)), std::int64_t{1});
    grid[targets[axis]] *= steps[axis];
  }
  if (!is_tiled) grid[0] = ceil_div(grid[0], kernel.threads);
  const auto longest = std::ranges::max_element(grid) - grid.begin();
  if (grid[longest] <= std::min(limits.workgroups_per_axis, std::int64_t{1} << 20)) {
    std::ranges::transform(grid, dispatch.grid.begin(), word);
    return {};
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    if (targets[axis] != longest) steps[axis] = 0;
  }
  return static_cast<int>(std::ranges::max_element(steps) - steps.begin());
}

}  // namespace

std::array<Box, 2> halve(const Box& box, int axis, std::int64_t tile) {
  const std::int64_t size = box[axis].size();
  std::array halves{box, box};
  halves[0][axis].end = halves[1][axis].begin =
      box[axis].begin + (size > tile ? core::round_up(size / 2, tile) : size / 2);
  return halves;
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the box
void add_dispatches(const Job& job, const Box& box, const Limits& limits,
                    std::vector<Dispatch>& dispatches) {
  Dispatch dispatch;
  bind(job, box, limits, dispatch);
  std::optional<int> axis = cut_for_bindings(job, box, limits, dispatch);
  if (!axis) axis = cut_for_grid(job, box, limits, dispatch);
  if (axis) {
    for (const Box& half : halve(box, *axis, tile_along(job, *axis))) {
      add_dispatches(job, half, limits, dispatches);
    }
    return;
  }
  if (std::ssize(dispatches) == kMostDispatches) {
    core::refuse("this call would need more than ", kMostDispatches,
                 " dispatches of WebGPU, so make it in parts");
  }
  dispatch.shader.kernel = static_cast<std::uint8_t>(job.kernel - kKernels.data());
  dispatch.shader.has_activation = job.activation != core::Activation::none;
  dispatch.shader.is_misaligned = is_misaligned(job);
  choose_vectors(job, box, dispatch.shader);
  fill_parameters(job, box, dispatch);
  dispatches.push_back(dispatch);
}

}  // namespace tilemul::webgpu
