#include "core/array.hpp"

#include <algorithm>
#include <cstdlib>

namespace tilemul::core {
namespace {

// Far above any address space, and low enough that sums of a few offsets cannot overflow.
constexpr std::int64_t kMaxSpan = std::int64_t{1} << 60;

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

Array::Array(const tilemul_view* view, const char* argument) : name(argument), source(view) {
  if (view == nullptr) refuse(name, " is NULL");
  if (view->dtype < 0 || view->dtype >= formats::kTypeCount) {
    fail(TILEMUL_UNSUPPORTED_TYPE, name, " has dtype ", view->dtype,
         ", which is none of f32 (0), f16 (1) and bf16 (2)");
  }
  if (view->rank < 0 || view->rank > TILEMUL_MAX_RANK) {
    refuse(name, " has rank ", view->rank, ", outside 0 to ", TILEMUL_MAX_RANK);
  }
  if (view->rank > 0 && view->shape == nullptr) {
    refuse(name, " has rank ", view->rank, ", but its shape is NULL");
  }
  packed = view->layout == TILEMUL_LAYOUT_PACKED;
  if (!packed && view->layout != TILEMUL_LAYOUT_STRIDED) {
    refuse(name, " has the unknown layout ", view->layout);
  }
  if (packed && (view->layout_data == nullptr || view->strides == nullptr)) {
    refuse(name, " claims the packed layout, but does not come from packed weights");
  }
  data = static_cast<std::byte*>(view->data);
  type = static_cast<Type>(view->dtype);
  rank = view->rank;
  read_shape();
  read_strides();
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
  const std::int64_t size = formats::size_of(type);
  std::int64_t dense = 1;
  span = size;
  for (int axis = rank - 1; axis >= 0; --axis) {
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

void Array::permute(bool trans, bool trans_batch) {
  if (rank < 2) return;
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
}

void Array::require_strided() const {
  if (packed) refuse(name, " is packed, which only the b of a product may be");
}

void Array::require_data() const {
  if (data == nullptr && !empty) refuse(describe(*this), ", but its data is NULL");
}

void Array::require_writable() const {
  if ((source->flags & TILEMUL_VIEW_READ_ONLY) != 0) refuse(name, " is read-only");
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
