// An array that may be quantised weights, with the scales that belong to it.
#pragma once

#include <optional>

#include "core/array.hpp"

namespace tilemul::core {

struct Weights : Array {
  // For messages.
  struct Names {
    const char* data;
    const char* scales = "";
    const char* zeros = "";
    const char* tensor_scale = "";
  };
  static constexpr Names kB{"b", "b.scales", "b.zeros", "b.tensor_scale"};

  // Refuses scales that do not fit the data.
  Weights(const tilemul_view* view, const Names& names, Accepts accepts = Accepts::weights);

  // Applies B's flags to all its arrays. Afterwards quantised weights are [..., K, N], or [K].
  void apply_flags(bool trans, bool trans_batch);

  // The next four are for after apply_flags().
  formats::QuantizedMatrix quantized_matrix() const;
  std::int64_t scale_stride(int axis) const { return scales ? scales->strides[axis] : 0; }
  std::int64_t modifier_stride(int axis) const { return modifiers ? modifiers->strides[axis] : 0; }
  // Refuses a place to unpack to that would not hold all of them.
  void require_side_arrays_like(const Weights& packed_weights) const;

  template <class Body>
  void for_each_array(const Body& body) const {
    body(static_cast<const Array&>(*this));
    if (scales) body(*scales);
    if (modifiers) body(*modifiers);
  }

  std::optional<Array> scales;
  std::optional<Array> modifiers;
  formats::Grouping grouping;
  std::int64_t shared_rows = 1;

 private:
  void read_quantized_layout(const Names& names);
  void read_side_arrays(const Names& names);
  void read_scales(const char* scales_argument);
  void require_dense_matrices(const Array& array, std::int64_t row_bytes) const;
};

// The last two extents, in bytes, of the dense arrays of MXFP4 weights.
struct MxExtents {
  std::array<std::int64_t, 2> data;
  std::array<std::int64_t, 2> scales;
};
MxExtents mx_extents(std::int32_t layout, std::int64_t n, std::int64_t k);

// Refuses an output that is read-only, or that may overlap itself or the input.
void require_separate_output(const Weights& output, const Weights& input);

}  // namespace tilemul::core
