// The one epilogue. Its types, bias and activation are chosen at run time, by branches that a whole
// block takes alike, so they do not multiply the kernels.
#pragma once

#include "gpu/kernels/elements.cuh"
#include "gpu/kernels/list.hpp"
#include "gpu/kernels/work.cuh"

namespace tilemul::gpu {

// The exponential goes in as two halves, so that a result near underflow keeps its digits.
TILEMUL_DEVICE float times_sigmoid(float factor, float x) {
  const float root = expf(-0.5F * fabsf(x));
  return __fdividef(x < 0 ? factor * root * root : factor, fmaf(root, root, 1));
}

TILEMUL_DEVICE float gelu(float x) {
  const float root = expf(-0.25F * x * x);
  const float tail = 0.5F * x * erfcxf(0.707106781F * fabsf(x)) * root * root;
  return x < 0 ? tail : (x > 15 ? x : x - tail);
}

TILEMUL_DEVICE void activate(Activation activation, float (&x)[4]) {
  if (activation == Activation::relu) {
    // Not max(x, 0), which would lose a NaN.
    for (float& value : x) value = value < 0 ? 0 : value;
  } else if (activation == Activation::gelu) {
    for (float& value : x) value = gelu(value);
  } else if (activation == Activation::tanh) {
    for (float& value : x) value = tanhf(value);
  } else {
    for (float& value : x) {
      // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
      const float gate = activation == Activation::gelu_tanh
                             ? value * fmaf(value * value, 0.0713548163F, 1.59576912F)
                             : value;
      value = times_sigmoid(activation == Activation::sigmoid ? 1 : value, gate);
    }
  }
}

TILEMUL_DEVICE float4 operator+(float4 x, float4 y) {
  return {x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w};
}

// Turns the sums of one tile into Y.
class Epilogue {
 public:
  TILEMUL_DEVICE Epilogue(const Arguments& args, const Work& work)
      : args_(args),
        y_(work.at(args.y, work.row, work.column) + work.part * args.part_stride),
        bias_(work.at(args.bias, work.row, work.column)),
        columns_(work.columns) {}

  // Four sums of one row, from a column inside Y that is a multiple of four.
  TILEMUL_DEVICE void store(int row, int column, float4 sums) const {
    float x[4] = {sums.x, sums.y, sums.z, sums.w};
    const int count = columns_ - column;
    if (args_.bias.data != nullptr) {
      scale_and_add_bias(row, column, count, x);
    } else {
      for (float& value : x) value *= args_.alpha;
    }
    if (args_.activation != Activation::none) activate(args_.activation, x);

    const Operand& y = args_.y;
    std::byte* to = y_ + row * y.row_stride + column * y.column_stride;
    const bool whole = count >= 4 && y.lines_are_dense;
    if (whole && y.type == Type::f32 && y.alignment == 16) {
      as<float4>(to) = {x[0], x[1], x[2], x[3]};
    } else if (whole && y.type != Type::f32 && y.alignment >= 8) {
      as<uint2>(to) = {narrow_pair(y.type, x[0], x[1]), narrow_pair(y.type, x[2], x[3])};
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto bits =
            y.type == Type::f32 ? __float_as_uint(x[i]) : narrow_pair(y.type, x[i], 0);
        if (i < count) store_bits(y, to + i * y.column_stride, bits);
      }
    }
  }

  // Whether every quad of the tile is whole and aligned.
  TILEMUL_DEVICE bool has_wide_stores() const {
    return args_.y.alignment >= (args_.y.type == Type::f32 ? 16 : 8) && columns_ % 4 == 0;
  }

  // The same as store(), for a call that is only scaled.
  template <bool Wide>
  TILEMUL_DEVICE void store_scaled(int row, int column, float4 sums) const {
    const Type type = args_.y.type;
    const float alpha = args_.alpha;
    const float x[4] = {sums.x * alpha, sums.y * alpha, sums.z * alpha, sums.w * alpha};
    std::byte* to = y_ + row * args_.y.row_stride + column * (type == Type::f32 ? 4 : 2);
    if constexpr (!Wide) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const bool inside = column + i < columns_;
        const auto narrowed = static_cast<std::uint16_t>(narrow_pair(type, x[i], 0));
        if (inside && type == Type::f32) as<float>(to + 4 * i) = x[i];
        if (inside && type != Type::f32) as<std::uint16_t>(to + 2 * i) = narrowed;
      }
    } else if (type == Type::f32) {
      as<float4>(to) = {x[0], x[1], x[2], x[3]};
    } else {
      as<uint2>(to) = {narrow_pair(type, x[0], x[1]), narrow_pair(type, x[2], x[3])};
    }
  }

 private:
  TILEMUL_DEVICE void scale_and_add_bias(int row, int column, int count, float (&x)[4]) const {
    const Operand& bias = args_.bias;
    const std::byte* from = bias_ + row * bias.row_stride + column * bias.column_stride;
    std::uint32_t bits[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      bits[i] = load_bits(bias, from + (i < count ? i : 0) * bias.column_stride);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      x[i] = fmaf(args_.alpha, x[i], args_.beta * widen(bias.type, bits[i]));
    }
  }

  const Arguments& args_;
  std::byte* y_;
  const std::byte* bias_;
  int columns_;
};

}  // namespace tilemul::gpu
