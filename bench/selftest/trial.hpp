// One product of small integers, whose result is known exactly.
#pragma once

#include <tilemul/tilemul.hpp>

#include <cstdint>
#include <optional>
#include <string>

#include "formats/format.hpp"

namespace tilemul::bench {

using formats::Type;

struct Trial {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Type input_type = Type::f32;
  Type output_type = Type::f32;
  bool trans_b = false;
  bool packed = false;
  bool scale_and_bias = false;
  Activation activation = Activation::none;
  std::string kernel = {};  // that must run, unless empty
  bool trans_a = false;
  int padding = 0;  // elements after each row of every operand, which hold NaN
  int shift = 0;    // bytes by which every operand is misaligned
  std::optional<mxfp4::Layout> mxfp4_layout = {};  // B is quantised to it, which is exact
  QuantizeA quantize_a = QuantizeA::none;
  // If set, B is random blocks, and K is at most 512. `automatic` must then round them to bf16.
  const formats::Descriptor* format = nullptr;
  bool dequantized = false;  // MXFP4 goes back to floats before the product
};

// Throws if the result is wrong.
void run(const Context& context, const Trial& trial);

}  // namespace tilemul::bench
