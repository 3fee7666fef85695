// A caller's view, checked and with its strides in bytes.
#pragma once

#include <tilemul/tilemul.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "core/dtypes.hpp"
#include "core/failure.hpp"

namespace tilemul::core {

using formats::Type;

// Far above any address space, and low enough that sums of a few offsets cannot overflow.
inline constexpr std::int64_t kMaxSpan = std::int64_t{1} << 60;

// What a backend pads each matrix of packed weights to.
struct PackedLayout {
  std::int64_t depth;
  std::int64_t column_multiple;
  formats::Grouping grouping{};  // of side arrays, which each column has among its bytes

  // Then each column lies on its own, and the strides mean what they do in any view.
  bool is_plain() const { return column_multiple == 1; }
};

inline const PackedLayout& packed_layout_of(const tilemul_view& packed) {
  return *static_cast<const PackedLayout*>(packed.layout_data);
}

// In quantised weights, K has the stride 0 and a whole row counts as one element.
//
// Only the first `rank` entries of the two lists are set: clearing all 64 would cost a tiny
// product more than its arithmetic.
struct Array {
  // Refuses a view that is malformed, or whose sizes overflow. `argument` names it in messages.
  Array(const tilemul_view* view, const char* argument, Accepts accepts = Accepts::floats);

  bool is_quantized() const { return format != nullptr; }
  formats::Layout layout() const;

  List dims() const { return {shape.data(), static_cast<std::size_t>(rank)}; }

  // Moves axis 0 to the last but one if `trans_batch`, and then swaps the last two if `trans`.
  void permute(bool trans, bool trans_batch);

  // Inline, since a call would cost more than the test.
  void require_device(tilemul_device expected) const;
  void require_unpacked() const;
  void require_data() const;
  void require_writable() const;

  const char* name;
  const tilemul_view* source;
  std::byte* data;
  Type type;                          // of floats
  const formats::Descriptor* format;  // of quantised weights
  std::int64_t element_size;
  bool packed = false;  // then the last two strides mean what the backend that packed it says
  bool empty;
  int rank;
  int quantized_depth_axis = -1;
  std::array<std::int64_t, TILEMUL_MAX_RANK> shape;
  std::array<std::int64_t, TILEMUL_MAX_RANK> strides;  // 0 where the extent is 1

  // The bytes touched are [data + lowest, data + lowest + span).
  std::int64_t lowest = 0;
  std::int64_t span = 0;

 private:
  void read_layout();
  void read_shape();
  void read_quantized_rows();
  void read_strides();
  void cover_packed_padding();
  [[noreturn, gnu::cold]] void refuse_device(tilemul_device expected) const;
};

// Refuses with "a is [2, 3]" and the cause.
[[noreturn, gnu::cold]] void refuse_array(const Array& array, const char* cause);

inline void Array::require_device(tilemul_device expected) const {
  if (source->device.type != expected.type || source->device.index != expected.index) {
    refuse_device(expected);
  }
}

inline void Array::require_unpacked() const {
  if (packed) refuse(name, " is packed, which only the b of a product may be");
}

inline void Array::require_data() const {
  if (data == nullptr && !empty) refuse_array(*this, ", but its data is NULL");
}

inline void Array::require_writable() const {
  if ((source->flags & TILEMUL_VIEW_READ_ONLY) != 0) refuse(name, " is read-only");
}

// Of op(B), which is [..., K, N]. A vector is one column.
inline std::int64_t depth_of(List shape) {
  return shape[shape.size() == 1 ? 0 : shape.size() - 2];
}
inline std::int64_t columns_of(List shape) {
  return shape.size() == 1 ? 1 : shape.back();
}

// "f16", "mxfp4"
const char* type_name(const Array& array);

// "a is [2, 3]", with the shape as the caller gave it.
std::string describe(const Array& array);

// "cpu", "cuda:0"
std::string name_of(tilemul_device device);

}  // namespace tilemul::core
