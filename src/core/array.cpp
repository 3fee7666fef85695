#include "core/array.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/integers.hpp"

namespace tilemul::core {
namespace {

bool is_known(tilemul_dtype dtype) {
  return static_cast<std::size_t>(dtype) < kDTypes.size();
}

[[noreturn, gnu::cold]] void refuse_dtype(const char* name, tilemul_dtype given, Accepts accepts) {
  std::string accepted;
  std::string last;
  for (tilemul_dtype dtype = 0; is_known(dtype); ++dtype) {
    if (!kDTypes[dtype].is_among(accepts)) continue;
    if (!last.empty()) accepted += concat(accepted.empty() ? "" : ", ", last);
    last = concat(kDTypes[dtype].name, " (", dtype, ")");
  }
  fail(TILEMUL_UNSUPPORTED_TYPE, name, " has dtype ",
       is_known(given) ? concat(kDTypes[given].name, " (", given, ")") : concat(given),
       ", but must be ", accepted, accepted.empty() ? "" : " or ", last);
}

List given_shape(const tilemul_view& view) {
  return {view.shape, static_cast<std::size_t>(view.rank)};
}

[[noreturn, gnu::cold]] void refuse_overflow(const Array& array) {
  const tilemul_view& view = *array.source;
  if (view.strides == nullptr) refuse(describe(array), ", whose size overflows");
  refuse(describe(array), " with strides ", List(view.strides, given_shape(view).size()),
         ", whose size overflows");
}

}  // namespace

Array::Array(const tilemul_view* view, const char* argument, Accepts accepts)
    : name(argument), source(view) {
  if (view == nullptr) refuse(name, " is NULL");
  const tilemul_dtype dtype = view->dtype;
  if (!is_known(dtype) || !kDTypes[dtype].is_among(accepts)) refuse_dtype(name, dtype, accepts);
  rank = view->rank;
  if (rank < 0 || rank > TILEMUL_MAX_RANK) {
    refuse(name, " has rank ", rank, ", outside 0 to ", TILEMUL_MAX_RANK);
  }
  if (view->shape == nullptr && rank > 0) {
    refuse(name, " has rank ", rank, ", but its shape is NULL");
  }
  data = static_cast<std::byte*>(view->data);
  type = kDTypes[dtype].type;
  format = kDTypes[dtype].format;
  element_size = kDTypes[dtype].stride_unit;
  if (view->layout != TILEMUL_LAYOUT_STRIDED) read_layout();
  read_shape();
  if (is_quantized()) read_quantized_rows();
  if (empty) {
    std::fill_n(strides.begin(), rank, 0);
    return;
  }
  read_strides();
  if (packed) cover_packed_padding();
}

formats::Layout Array::layout() const {
  const bool is_in_blocks = source->layout == TILEMUL_LAYOUT_STRIDED && is_quantized() &&
                            !format->has_more_layouts && !format->has_side_arrays();
  return is_in_blocks ? formats::Layout::gguf : static_cast<formats::Layout>(source->layout);
}

[[gnu::noinline]] void Array::read_layout() {
  packed = source->layout == TILEMUL_LAYOUT_PACKED;
  if (source->layout < 0 || source->layout >= formats::kLayoutCount) {
    refuse(name, " has the unknown layout ", source->layout);
  }
  const bool has_it = is_quantized() && !format->has_side_arrays() &&
                      (format->has_more_layouts || !has_scales_apart(layout()));
  if (!packed && !has_it) {
    refuse(name, " is ", type_name(*this), ", but has the layout ", name_of(layout()), " (",
           source->layout, "), which is for ",
           has_scales_apart(layout()) ? "MXFP4" : "quantised weights in blocks");
  }
  if (packed && (source->layout_data == nullptr || source->strides == nullptr || rank == 0)) {
    refuse(name, " claims the packed layout, but does not come from packed weights");
  }
}

[[gnu::noinline]] void Array::read_quantized_rows() {
  if (rank == 0) refuse(name, " has rank 0, but needs at least one axis");
  const int axis = packed && rank > 1 ? rank - 2 : rank - 1;
  if (!empty && source->strides != nullptr && source->strides[axis] != 1) {
    refuse(describe(*this), " with strides ", List(source->strides, dims().size()),
           ", but the strides of ", format->name, " count bytes, and that of K must be 1");
  }
  if (shape[axis] > kMaxSpan / 2) refuse_overflow(*this);  // a row may have more bytes than weights
  element_size = shape[axis] / format->block * block_bytes(*format, layout());
  if (packed) element_size += packed_layout_of(*source).grouping.bytes();
  quantized_depth_axis = axis;
}

inline void Array::read_shape() {
  const std::int64_t* given = source->shape;
  bool has_zero = false;
  bool overflow = false;
  std::int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t extent = shape[axis] = given[axis];
    if (extent <= 0) [[unlikely]] {
      if (extent < 0) refuse_array(*this, ", which has a negative extent");
      has_zero = true;
    }
    if (__builtin_mul_overflow(count, extent, &count)) [[unlikely]]
      overflow = true;
  }
  empty = has_zero;
  if ((overflow || count > kMaxSpan) && !has_zero) refuse_overflow(*this);
}

// Sums are kept in locals, since a member would be reloaded after each store of a stride.
inline void Array::read_strides() {
  const std::int64_t* given = source->strides;
  const std::int64_t unit = kDTypes[source->dtype].stride_unit;
  std::int64_t dense = is_quantized() ? element_size : 1;
  std::int64_t below = 0;
  std::int64_t bytes = element_size;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const std::int64_t extent = shape[axis];
    std::int64_t stride = 0;
    if (extent != 1 && axis != quantized_depth_axis) {
      std::int64_t reach = 0;
      if (__builtin_mul_overflow(given != nullptr ? given[axis] : dense, unit, &stride) ||
          __builtin_mul_overflow(stride, extent - 1, &reach)) {
        refuse_overflow(*this);
      }
      if (reach < 0) [[unlikely]] {
        if (reach < -kMaxSpan) refuse_overflow(*this);
        below += reach;
        reach = -reach;
      }
      if (reach > kMaxSpan - bytes) refuse_overflow(*this);
      bytes += reach;
      dense *= extent;
    }
    strides[axis] = stride;
  }
  lowest = below;
  span = bytes;
}

// The last columns lie among those that pad them.
void Array::cover_packed_padding() {
  const PackedLayout& padding = packed_layout_of(*source);
  const std::int64_t columns = columns_of(dims());
  const std::int64_t column_bytes = is_quantized() ? element_size : depth_of(dims()) * element_size;
  span += (round_up(columns, padding.column_multiple) - columns) * column_bytes;
}

void Array::permute(bool trans, bool trans_batch) {
  if (rank < 2) return;
  if (trans && is_quantized()) quantized_depth_axis = rank - 2;
  for (auto* list : {shape.data(), strides.data()}) {
    if (trans_batch) std::rotate(list, list + 1, list + rank - 1);
    if (trans) std::swap(list[rank - 2], list[rank - 1]);
  }
}

void Array::refuse_device(tilemul_device expected) const {
  refuse(name, " is on device ", name_of(source->device), ", but the context is on ",
         name_of(expected));
}

void refuse_array(const Array& array, const char* cause) {
  refuse(describe(array), cause);
}

const char* type_name(const Array& array) {
  return kDTypes[array.source->dtype].name;
}

std::string describe(const Array& array) {
  return concat(array.name, " is ", given_shape(*array.source));
}

std::string name_of(tilemul_device device) {
  switch (device.type) {
    case TILEMUL_DEVICE_CPU: return device.index == 0 ? "cpu" : concat("cpu:", device.index);
    case TILEMUL_DEVICE_CUDA: return concat("cuda:", device.index);
    case TILEMUL_DEVICE_HIP: return concat("hip:", device.index);
    case TILEMUL_DEVICE_WEBGPU: return concat("webgpu:", device.index);
    default: return concat("type ", device.type);
  }
}

}  // namespace tilemul::core
