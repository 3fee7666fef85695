#include "core/weights.hpp"

#include <algorithm>
#include <vector>

#include "core/integers.hpp"
#include "core/overlap.hpp"
#include "formats/mxfp4_layout.hpp"

namespace tilemul::core {
namespace {

namespace mx = formats::mx;

using formats::Layout;

// What is wrong with these sizes in this layout, or nothing.
std::string misfit(const formats::Format& format, Layout layout, std::int64_t n, std::int64_t k) {
  if (k % format.block != 0) {
    return concat(format.name, " needs K to be a multiple of ", format.block);
  }
  if (layout == Layout::aiter && (n % 16 != 0 || k % 64 != 0)) {
    return "the aiter layout needs N to be a multiple of 16, and K of 64";
  }
  return {};
}

}  // namespace

MxExtents mx_extents(std::int32_t layout_number, std::int64_t n, std::int64_t k) {
  const auto layout = static_cast<Layout>(layout_number);
  if (layout_number < 0 || layout_number >= formats::kLayoutCount || layout == Layout::packed) {
    refuse("layout is ", layout_number,
           ", which is none of standard (0), aiter (2), gguf (3) and nvidia (4)");
  }
  if (n < 0 || k < 0 || n > kMaxSpan || k > kMaxSpan) {
    refuse("N is ", n, " and K is ", k, ", but each must be from 0 to 2^60");
  }
  const formats::Format& format = *kDTypes[TILEMUL_MXFP4].format;
  if (const std::string cause = misfit(format, layout, n, k); !cause.empty()) {
    refuse("N is ", n, " and K is ", k, ", but ", cause);
  }
  const std::int64_t blocks = k / mx::kBlock;
  const mx::ScalePadding padding = mx::scale_padding(layout);
  MxExtents extents{{n, blocks * block_bytes(format, layout)}, {0, 0}};
  if (has_scales_apart(layout)) {
    extents.scales = {round_up(n, padding.rows), round_up(blocks, padding.blocks)};
  }
  return extents;
}

Weights::Weights(const tilemul_view* view, const Names& names, Accepts accepts)
    : Array(view, names.data, accepts) {
  if (is_quantized()) read_quantized_layout(names);
}

[[gnu::noinline]] void Weights::read_quantized_layout(const Names& names) {
  if (packed) {
    if (format->has_side_arrays()) read_side_arrays(names);
    return;
  }
  const std::int64_t n = rank > 1 ? shape[rank - 2] : 1;
  if (const std::string cause = misfit(*format, layout(), n, shape[rank - 1]); !cause.empty()) {
    refuse(describe(*this), ", but ", cause);
  }
  if (layout() == Layout::aiter) require_dense_matrices(*this, element_size);
  if (format->has_side_arrays()) {
    read_side_arrays(names);
  } else if (has_scales_apart(layout())) {
    read_scales(names.scales);
  } else if (source->layout_data != nullptr) {
    refuse(name, " has the gguf layout, whose scales are among the data, but was given scales");
  }
}

void Weights::read_scales(const char* scales_argument) {
  if (source->layout_data == nullptr) {
    refuse(name, " is MXFP4 in the ", name_of(layout()), " layout, but has no scales");
  }
  const bool shuffled = mx::has_shuffled_scales(layout());
  if (shuffled && rank == 1) {
    refuse(describe(*this), ", but the ", name_of(layout()), " layout needs two axes");
  }
  scales.emplace(static_cast<const tilemul_view*>(source->layout_data), scales_argument,
                 Accepts::scales);

  const std::int64_t n = rank > 1 ? shape[rank - 2] : 1;
  const MxExtents extents = mx_extents(source->layout, n, shape[rank - 1]);
  bool fits = scales->rank == rank && scales->shape[rank - 1] == extents.scales[1];
  if (fits && rank > 1) {
    const std::int64_t rows = scales->shape[rank - 2];
    fits = std::equal(shape.begin(), shape.begin() + rank - 2, scales->shape.begin()) &&
           (shuffled ? rows >= n && rows % mx::scale_padding(layout()).least_rows == 0 : rows == n);
  }
  if (!fits) {
    std::vector<std::int64_t> expected(dims().begin(), dims().end());
    expected.back() = extents.scales[1];
    if (rank > 1) expected[rank - 2] = extents.scales[0];
    refuse(describe(*this), " in the ", name_of(layout()), " layout, so its scales must be ",
           List(expected), ", but ", describe(*scales));
  }
  if (shuffled) require_dense_matrices(*scales, extents.scales[1]);
}

void Weights::require_dense_matrices(const Array& array, std::int64_t row_bytes) const {
  if (array.empty || (array.strides[rank - 2] == row_bytes &&
                      (array.is_quantized() || array.strides[rank - 1] == 1))) {
    return;
  }
  refuse(describe(array), " with strides ", List(array.source->strides, dims().size()),
         ", but the ", name_of(layout()), " layout needs its last two axes dense");
}

void Weights::apply_flags(bool trans, bool trans_batch) {
  if (is_quantized() && !packed && rank > 1) {
    if (!trans) {
      refuse(describe(*this), " in ", format->name,
             ", which is stored [..., N, K], so it needs trans_b");
    }
    if (trans_batch && mx::has_shuffled_scales(layout())) {
      refuse(name, " has the ", name_of(layout()),
             " layout, which shuffles its last two axes, so it cannot take trans_batch_b");
    }
    if (trans_batch && shared_rows > 1) {
      refuse(name, " has scales for ", shared_rows, " rows each, so it cannot take trans_batch_b");
    }
  }
  if (!trans && !trans_batch) return;
  permute(trans, trans_batch);
  if (scales) scales->permute(trans, trans_batch);
  if (modifiers) modifiers->permute(trans, trans_batch);
}

formats::QuantizedMatrix Weights::quantized_matrix() const {
  formats::QuantizedMatrix matrix{};
  matrix.format = format;
  matrix.layout = layout();
  matrix.data = data;
  matrix.row_stride = rank > 1 && !packed ? strides[rank - 1] : element_size;
  matrix.grouping = grouping;
  matrix.shared_rows = shared_rows;
  const auto side_of = [&](const Array& array) -> formats::SideArray {
    return {array.data, rank > 1 ? array.strides[rank - 1] : 0,
            array.strides[std::max(rank - 2, 0)]};
  };
  if (modifiers) matrix.modifiers = side_of(*modifiers);
  if (scales) {
    matrix.scales = side_of(*scales);
    matrix.scale_rows = rank > 1 ? scales->shape[rank - 1] : 1;
  }
  return matrix;
}

void require_separate_output(const Weights& output, const Weights& input) {
  output.for_each_array([&](const Array& written) {
    written.require_data();
    written.require_writable();
    require_no_self_overlap(written);
    input.for_each_array([&](const Array& read) { require_disjoint(written, read); });
    output.for_each_array([&](const Array& other) {
      if (&other < &written) require_disjoint(written, other);
    });
  });
}

}  // namespace tilemul::core
