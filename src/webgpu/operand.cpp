#include "webgpu/operand.hpp"

#include <algorithm>

#include "core/integers.hpp"

namespace tilemul::webgpu {

namespace mx = formats::mx;

std::int64_t Operand::step_to(int axis, std::int64_t index) const {
  if (is_mxfp4() && axis == kN) return digits.of_row(index);
  if (is_mxfp4() && axis == kK) return digits.of_block(index / mx::kBlock);
  return strides[axis] * (axis == kK && depth_of_step > 0 ? index / depth_of_step : index);
}

Range Operand::steps_over(int axis, Range indices) const {
  // Shuffled scales are out of order within 128 rows and within 8 blocks, so their extremes may lie
  // that far from the ends.
  const bool may_be_shuffled = content == Content::scales && (axis == kN || axis == kK);
  const std::int64_t spacing = may_be_shuffled && axis == kK ? mx::kBlock : 1;
  const std::int64_t period = axis == kN ? 128 : 8 * mx::kBlock;
  const std::int64_t reach = std::min(may_be_shuffled ? period : 1, indices.size());
  Range steps{INT64_MAX, INT64_MIN};
  for (std::int64_t i = 0; i < reach; i += spacing) {
    for (const std::int64_t index : {indices.begin + i, indices.end - 1 - i}) {
      const std::int64_t step = step_to(axis, index);
      steps = {std::min(steps.begin, step), std::max(steps.end, step + 1)};
    }
  }
  return steps;
}

Range Operand::bytes_in(const Box& box) const {
  std::int64_t size = size_of(type);
  if (is_mxfp4()) size = content == Content::codes ? mx::kCodeBytes : 1;
  Range bytes{place.offset, place.offset + size};
  for (int axis = 0; axis < kAxes; ++axis) {
    Range indices = box[axis];
    if (axis == along && ends_in_padding(box) && has_vectors(box, 4)) {
      indices.end = indices.begin + core::round_up(indices.size(), 4);
    }
    const Range steps = steps_over(axis, indices);
    bytes = {bytes.begin + steps.begin, bytes.end + steps.end - 1};
  }
  return bytes;
}

bool Operand::has_vectors(const Box& box, std::int64_t part_depth) const {
  std::int64_t first = place.offset;
  std::int64_t steps = 0;
  for (int axis = 0; axis < kAxes; ++axis) {
    first += step_to(axis, box[axis].begin);
    if (axis != along && box[axis].size() > 1) steps |= strides[axis];
  }
  if (is_mxfp4()) {
    steps |= digits.rows[0] | digits.rows[1];
    return content == Content::codes && order == mx::Order::pairs && (first | steps) % 4 == 0;
  }
  return strides[along] == size_of(type) && (first | steps) % (4 * size_of(type)) == 0 &&
         (box[along].size() % 4 == 0 || ends_in_padding(box)) &&
         (along != kK || part_depth % 4 == 0);
}

Slice::Slice(const core::Batch& batch, const Addresses& addresses)
    : addresses_(addresses), rest_(batch) {
  for (core::BatchAxis& taken : axes_) {
    taken = {1, {}};
    if (rest_.rank() == 0) continue;
    int longest = 0;
    for (int i = 1; i < rest_.rank(); ++i) {
      if (rest_.axis(i).extent >= rest_.axis(longest).extent) longest = i;
    }
    taken = rest_.axis(longest);
    rest_.erase(longest);
  }
}

bool Slice::advance() {
  start_ = rest_.offsets(++index_);
  return index_ < rest_.count();
}

Box Slice::box(std::int64_t m, std::int64_t n, std::int64_t k) const {
  return {
      {{0, m}, {0, n}, {0, k}, {0, axes_[0].extent}, {0, axes_[1].extent}, {0, axes_[2].extent}}};
}

Operand Slice::placed(const char* name, Content content, const std::byte* first,
                      Field field) const {
  Operand operand{name, content, addresses_.locate(first, name)};
  operand.place.offset += start_.*field;
  for (int i = 0; i < kBatchAxes; ++i)
    operand.strides[kFirstBatchAxis + i] = axes_[i].strides.*field;
  return operand;
}

Operand Slice::floats(const char* name, const core::Matrix& matrix, Field field, Axis rows,
                      Axis columns, Axis along) const {
  Operand operand = placed(name, Content::floats, matrix.data, field);
  operand.along = along;
  operand.strides[rows] = matrix.row_stride;
  operand.strides[columns] = matrix.column_stride;
  operand.type = matrix.type;
  return operand;
}

Slice::Mxfp4 Slice::mxfp4(const char* name, const formats::QuantizedMatrix& weights, std::int64_t k,
                          Field of_codes, Field of_scales) const {
  const mx::StridedMatrix matrix = mx::as_strides(weights, k);
  const auto part = [&](Content content, const mx::Strides& digits, Field field) {
    Operand operand = placed(name, content, digits.first, field);
    operand.along = kK;
    operand.digits = digits;
    operand.order = matrix.order;
    return operand;
  };
  return {part(Content::codes, matrix.codes, of_codes),
          part(Content::scales, matrix.scales,
               has_scales_apart(weights.layout) ? of_scales : of_codes)};
}

}  // namespace tilemul::webgpu
