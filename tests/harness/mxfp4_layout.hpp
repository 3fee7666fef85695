// Where each layout of MXFP4 puts its codes and scales.
#pragma once

#include "harness/layout.hpp"
#include "harness/mxfp4.hpp"

#include <string>

namespace tilemul::test {

inline constexpr std::array kMxfp4Layouts = {mxfp4::Layout::standard, mxfp4::Layout::gguf,
                                             mxfp4::Layout::aiter, mxfp4::Layout::nvidia};

const char* name_of(mxfp4::Layout layout);

// The layouts that can hold weights of this shape. The shuffled ones tie the last two axes
// together, which trans_batch_b would part.
std::vector<mxfp4::Layout> layouts_for(const Shape& shape, bool trans_batch_b = false);

struct Mxfp4Layout {
  mxfp4::Layout kind = mxfp4::Layout::standard;
  Layout data = {};  // of the two arrays of bytes
  Layout scales = {};
  std::int64_t aiter_rows = 256;  // AITER's scales have a multiple of this many rows
  std::uint8_t padding = 0xFF;    // what the padding of an input's scales holds
};

std::string describe(const Shape& shape, const Mxfp4Layout& layout);

// The shapes of the two arrays of bytes.
Shape data_shape(const Shape& shape, const Mxfp4Layout& layout);
Shape scales_shape(const Shape& shape, const Mxfp4Layout& layout);

// The two arrays, dense whatever strides the layout has.
struct Mxfp4Bytes {
  std::vector<std::uint8_t> data;
  std::vector<std::uint8_t> scales;
};
Mxfp4Bytes encode(const Mxfp4Array& weights, const Mxfp4Layout& layout);

}  // namespace tilemul::test
