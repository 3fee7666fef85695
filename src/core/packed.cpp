#include "core/packed.hpp"

#include <utility>

#include "core/integers.hpp"

namespace tilemul::core {
namespace {

// What the strides count, in bytes.
std::int64_t unit_of(const tilemul_view& view) {
  return kDTypes[view.dtype].stride_unit;
}

std::int64_t column_units(const tilemul_view& view, std::int64_t depth, PackedLayout layout) {
  const formats::Descriptor* format = kDTypes[view.dtype].format;
  return format != nullptr ? format->bytes_of(depth) + layout.grouping.bytes() : layout.depth;
}

// Bytes, padding included, or -1 if they overflow.
std::int64_t padded_size(const tilemul_view& view, List shape, PackedLayout layout) {
  for (const std::int64_t extent : shape) {
    if (extent == 0) return 0;
  }
  std::int64_t count = column_units(view, depth_of(shape), layout);
  bool overflow =
      __builtin_mul_overflow(count, round_up(columns_of(shape), layout.column_multiple), &count);
  for (std::size_t axis = 0; axis + 2 < shape.size(); ++axis) {
    overflow |= __builtin_mul_overflow(count, shape[axis], &count);
  }
  return overflow || count > (std::int64_t{1} << 58) ? -1 : count * unit_of(view);
}

}  // namespace

std::int64_t Packed::size_of(const Array& weights, PackedLayout layout) {
  const std::int64_t bytes = padded_size(*weights.source, weights.dims(), layout);
  if (bytes < 0) refuse(describe(weights), ", whose packed size overflows");
  return bytes;
}

Packed::Packed(const Array& weights, PackedLayout layout, std::byte* memory,
               std::shared_ptr<void> owner)
    : layout_(layout),
      owner_(std::move(owner)),
      shape_(weights.dims().begin(), weights.dims().end()),
      strides_(shape_.size(), weights.empty ? 0 : 1) {
  if (weights.rank > 1 && !weights.empty) {
    strides_.back() = column_units(*weights.source, depth_of(shape_), layout);
    std::int64_t stride = strides_.back() * round_up(shape_.back(), layout.column_multiple);
    for (int axis = weights.rank - 3; axis >= 0; --axis) {
      strides_[axis] = stride;
      stride *= shape_[axis];
    }
  }
  view_.data = memory;
  view_.dtype = weights.source->dtype;
  view_.device = weights.source->device;
  view_.flags = TILEMUL_VIEW_READ_ONLY;
  view_.layout = TILEMUL_LAYOUT_PACKED;
  point_view_at_self();
}

Packed::Packed(const Packed& other)
    : layout_(other.layout_),
      owner_(other.owner_),
      shape_(other.shape_),
      strides_(other.strides_),
      view_(other.view_) {
  point_view_at_self();
}

void Packed::point_view_at_self() {
  view_.rank = static_cast<std::int32_t>(shape_.size());
  view_.shape = shape_.data();
  view_.strides = strides_.data();
  view_.layout_data = &layout_;
}

Packed Packed::select(std::int64_t index) const {
  if (shape_.size() < 3) refuse("the packed weights are ", List(shape_), ", with no batch axis");
  if (index < 0 || index >= shape_[0]) {
    refuse("index ", index, " is out of range: the packed weights are ", List(shape_));
  }
  Packed part(*this);
  part.view_.data = static_cast<std::byte*>(view_.data) + index * strides_[0] * unit_of(view_);
  part.shape_.erase(part.shape_.begin());
  part.strides_.erase(part.strides_.begin());
  part.point_view_at_self();
  return part;
}

Packed Packed::columns(std::int64_t begin, std::int64_t end) const {
  if (shape_.size() < 2) refuse("the packed weights are ", List(shape_), ", with no column axis");
  if (begin < 0 || begin > end || end > shape_.back()) {
    refuse("columns ", begin, " to ", end, " are out of range: the packed weights are ",
           List(shape_));
  }
  if (begin % column_alignment() != 0) {
    refuse("begin is ", begin, ", which is no multiple of the column alignment, ",
           column_alignment());
  }
  Packed part(*this);
  part.view_.data = static_cast<std::byte*>(view_.data) + begin * strides_.back() * unit_of(view_);
  part.shape_.back() = end - begin;
  return part;
}

std::int64_t Packed::nbytes() const {
  return padded_size(view_, shape_, layout_);
}

}  // namespace tilemul::core
