#include "core/array.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/integers.hpp"

namespace tilemul::core {
namespace {

struct DType {
  const char* name;
  std::int64_t stride_unit;  // in bytes
};
constexpr std::array<DType, 7> kDTypes = {
    {{"f32", 4}, {"f16", 2}, {"bf16", 2}, {"mxfp4", 1}, {"e8m0", 1}, {"i32", 4}, {"i64", 8}}};

bool is_accepted(tilemul_dtype dtype, Accepts accepts) {
  switch (accepts) {
    case Accepts::floats: return dtype >= TILEMUL_F32 && dtype <= TILEMUL_BF16;
    case Accepts::weights: return dtype >= TILEMUL_F32 && dtype <= TILEMUL_MXFP4;
    case Accepts::mxfp4: return dtype == TILEMUL_MXFP4;
    case Accepts::scales: return dtype == TILEMUL_E8M0;
    case Accepts::index: return dtype == TILEMUL_I32 || dtype == TILEMUL_I64;
  }
  return false;
}

[[noreturn]] void refuse_dtype(const char* name, tilemul_dtype given, Accepts accepts) {
  std::string accepted;
  for (tilemul_dtype dtype = 0; dtype < std::ssize(kDTypes); ++dtype) {
    if (!is_accepted(dtype, accepts)) continue;
    const char* joint = is_accepted(dtype + 1, accepts) ? ", " : " or ";
    accepted += concat(accepted.empty() ? "" : joint, kDTypes[dtype].name, " (", dtype, ")");
  }
  const bool known = given >= 0 && given < std::ssize(kDTypes);
  fail(TILEMUL_UNSUPPORTED_TYPE, name, " has dtype ",
       known ? concat(kDTypes[given].name, " (", given, ")") : concat(given), ", but must be ",
       accepted);
}

List given_shape(const tilemul_view& view) {
  return {view.shape, static_cast<std::size_t>(view.rank)};
}

[[noreturn]] void refuse_overflow(const Array& array) {
  const tilemul_view& view = *array.source;
  if (view.strides == nullptr) refuse(describe(array), ", whose size overflows");
  refuse(describe(array), " with strides ", List(view.strides, given_shape(view).size()),
         ", whose size overflows");
}

}  // namespace

Array::Array(const tilemul_view* view, const char* argument, Accepts accepts)
    : name(argument), source(view) {
  if (view == nullptr) refuse(name, " is NULL");
  if (!is_accepted(view->dtype, accepts)) refuse_dtype(name, view->dtype, accepts);
  if (view->rank < 0 || view->rank > TILEMUL_MAX_RANK) {
    refuse(name, " has rank ", view->rank, ", outside 0 to ", TILEMUL_MAX_RANK);
  }
  if (view->rank > 0 && view->shape == nullptr) {
    refuse(name, " has rank ", view->rank, ", but its shape is NULL");
  }
  data = static_cast<std::byte*>(view->data);
  type = view->dtype < formats::kTypeCount ? static_cast<Type>(view->dtype) : Type::f32;
  element_size = kDTypes[view->dtype].stride_unit;
  rank = view->rank;
  read_layout();
  read_shape();
  if (is_mxfp4()) read_mxfp4_rows();
  read_strides();
  if (packed && !empty) cover_packed_padding();
}

void Array::read_layout() {
  packed = source->layout == TILEMUL_LAYOUT_PACKED;
  if (source->layout == TILEMUL_LAYOUT_STRIDED) return;
  if (source->layout < 0 || source->layout >= formats::mx::kLayoutCount) {
    refuse(name, " has the unknown layout ", source->layout);
  }
  if (!packed && !is_mxfp4()) {
    refuse(name, " is ", type_name(*this), ", but has the layout ", name_of(layout()), " (",
           source->layout, "), which is for MXFP4");
  }
  if (packed && (source->layout_data == nullptr || source->strides == nullptr || rank == 0)) {
    refuse(name, " claims the packed layout, but does not come from packed weights");
  }
}

void Array::read_mxfp4_rows() {
  if (rank == 0) refuse(name, " has rank 0, but needs at least one axis");
  const int axis = packed && rank > 1 ? rank - 2 : rank - 1;
  if (!empty && source->strides != nullptr && source->strides[axis] != 1) {
    refuse(describe(*this), " with strides ", List(source->strides, dims().size()),
           ", but the strides of MXFP4 count bytes, and that of K must be 1");
  }
  element_size = shape[axis] / formats::mx::kBlock * formats::mx::block_bytes(layout());
  mxfp4_depth_axis = axis;
}

void Array::read_shape() {
  empty = false;
  bool overflow = false;
  std::int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    shape[axis] = source->shape[axis];
    if (shape[axis] < 0) refuse(describe(*this), ", which has a negative extent");
    empty |= shape[axis] == 0;
    overflow |= __builtin_mul_overflow(count, shape[axis], &count);
  }
  if (!empty && (overflow || count > kMaxSpan)) refuse_overflow(*this);
}

void Array::read_strides() {
  if (empty) {
    std::fill_n(strides.begin(), rank, 0);
    return;
  }
  const std::int64_t size = kDTypes[source->dtype].stride_unit;
  std::int64_t dense = is_mxfp4() ? element_size : 1;
  span = element_size;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis == mxfp4_depth_axis) {
      strides[axis] = 0;
      continue;
    }
    const std::int64_t given = source->strides != nullptr ? source->strides[axis] : dense;
    dense *= shape[axis];
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] == 1 ? 0 : given, size, &strides[axis]) ||
        __builtin_mul_overflow(strides[axis], shape[axis] - 1, &reach) || reach < -kMaxSpan ||
        reach > kMaxSpan) {
      refuse_overflow(*this);
    }
    span += std::abs(reach);
    lowest += std::min<std::int64_t>(reach, 0);
    if (span > kMaxSpan) refuse_overflow(*this);
  }
}

// The last columns lie among those that pad them.
void Array::cover_packed_padding() {
  const auto& padding = *static_cast<const PackedLayout*>(source->layout_data);
  const std::int64_t columns = columns_of(dims());
  const std::int64_t column_bytes = is_mxfp4() ? element_size : depth_of(dims()) * element_size;
  span += (round_up(columns, padding.column_multiple) - columns) * column_bytes;
}

void Array::permute(bool trans, bool trans_batch) {
  if (rank < 2) return;
  if (trans && is_mxfp4()) mxfp4_depth_axis = rank - 2;
  for (auto* list : {shape.data(), strides.data()}) {
    if (trans_batch) std::rotate(list, list + 1, list + rank - 1);
    if (trans) std::swap(list[rank - 2], list[rank - 1]);
  }
}

void Array::require_device(tilemul_device expected) const {
  if (source->device.type != expected.type || source->device.index != expected.index) {
    refuse(name, " is on device ", name_of(source->device), ", but the context is on ",
           name_of(expected));
  }
  if (is_mxfp4() && expected.type != TILEMUL_DEVICE_CPU) {
    fail(TILEMUL_UNSUPPORTED_TYPE, name, " is MXFP4, which only the CPU has, but it is on ",
         name_of(expected));
  }
}

void Array::require_unpacked() const {
  if (packed) refuse(name, " is packed, which only the b of a product may be");
}

void Array::require_data() const {
  if (data == nullptr && !empty) refuse(describe(*this), ", but its data is NULL");
}

void Array::require_writable() const {
  if ((source->flags & TILEMUL_VIEW_READ_ONLY) != 0) refuse(name, " is read-only");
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
    default: return concat("type ", device.type);
  }
}

}  // namespace tilemul::core
