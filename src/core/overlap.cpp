#include "core/overlap.hpp"

#include <cstdlib>
#include <numeric>

namespace tilemul::core {
namespace {

std::int64_t first_byte(const Array& array) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(array.data) + array.lowest);
}

// An array seen as runs of at most `width` bytes that start at multiples of `period`.
struct Runs {
  std::int64_t width;
  std::int64_t period;  // 0 for a single run
};

// Axes with a stride below `threshold` count as inside a run.
Runs runs_of(const Array& array, std::int64_t threshold) {
  if (array.packed) return {array.span, 0};
  Runs runs{array.element_size, 0};
  for (int axis = 0; axis < array.rank; ++axis) {
    const std::int64_t stride = std::abs(array.strides[axis]);
    if (stride < threshold) {
      runs.width += stride * (array.shape[axis] - 1);
    } else {
      runs.period = std::gcd(runs.period, stride);
    }
  }
  return runs;
}

// Column slices of one buffer interleave, but modulo the row length each keeps to its own bytes.
bool interleave(const Array& x, const Array& y, std::int64_t distance) {
  for (const Array* array : {&x, &y}) {
    for (int axis = 0; axis < array->rank; ++axis) {
      const std::int64_t threshold = std::abs(array->strides[axis]);
      const Runs x_runs = runs_of(x, threshold);
      const Runs y_runs = runs_of(y, threshold);
      const std::int64_t period = std::gcd(x_runs.period, y_runs.period);
      if (period == 0) continue;
      const std::int64_t offset = (distance % period + period) % period;
      if (offset >= x_runs.width && offset + y_runs.width <= period) return true;
    }
  }
  return false;
}

std::string describe_strides(const Array& array) {
  if (array.source->strides == nullptr || array.packed) return describe(array);
  return concat(describe(array), " with strides ",
                List(array.source->strides, array.dims().size()));
}

// Apart from its caller, whose usual answer needs no registers saved.
[[gnu::noinline]] void require_interleaved(const Array& output, const Array& input,
                                           std::int64_t distance) {
  if (interleave(output, input, distance)) return;
  refuse(output.name, " may overlap ", input.name, ": ", describe_strides(output), ", ",
         describe_strides(input), ", and they start ", std::abs(distance), " bytes apart");
}

// Whether each axis steps over all that the later ones cover, as in any slice of a dense array.
bool is_row_major(const Array& array) {
  std::int64_t covered = array.element_size;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    if (array.shape[axis] == 1) continue;
    if (array.strides[axis] < covered) return false;
    covered += array.strides[axis] * (array.shape[axis] - 1);
  }
  return true;
}

}  // namespace

void require_no_self_overlap(const Array& output) {
  if (output.empty || output.source->strides == nullptr || is_row_major(output)) return;
  // Each axis must step over all that the axes with smaller strides cover.
  for (int axis = 0; axis < output.rank; ++axis) {
    if (output.shape[axis] == 1 || axis == output.quantized_depth_axis) continue;
    const std::int64_t stride = std::abs(output.strides[axis]);
    std::int64_t covered = output.element_size;
    for (int other = 0; other < output.rank; ++other) {
      const std::int64_t other_stride = std::abs(output.strides[other]);
      if (other != axis && other_stride <= stride) {
        covered += other_stride * (output.shape[other] - 1);
      }
    }
    if (stride < covered) refuse(describe_strides(output), ", so it may overlap itself");
  }
}

void require_disjoint(const Array& output, const Array& input) {
  if (output.empty || input.empty) return;
  const auto distance = static_cast<std::int64_t>(static_cast<std::uint64_t>(first_byte(input)) -
                                                  static_cast<std::uint64_t>(first_byte(output)));
  if (distance >= output.span || distance <= -input.span) return;
  require_interleaved(output, input, distance);
}

void require_outside_workspace(const Array& operand, const void* workspace, std::size_t bytes) {
  if (workspace == nullptr || bytes == 0 || operand.empty) return;
  const auto first = static_cast<std::uintptr_t>(first_byte(operand));
  const auto start = reinterpret_cast<std::uintptr_t>(workspace);
  const std::uintptr_t distance = first >= start ? first - start : start - first;
  if (distance >= (first >= start ? bytes : static_cast<std::size_t>(operand.span))) return;
  refuse("workspace may overlap ", operand.name, ": it has ", static_cast<std::int64_t>(bytes),
         " bytes, ", describe_strides(operand), ", and they start ",
         static_cast<std::int64_t>(distance), " bytes apart");
}

}  // namespace tilemul::core
