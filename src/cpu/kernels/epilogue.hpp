// The one epilogue. It makes a few passes over a row of sums that is still in L1, each a tight loop
// chosen at run time, so types, biases and activations do not multiply the kernels.
#pragma once

#include "cpu/kernels/activations.hpp"
#include "cpu/kernels/simd.hpp"

namespace tilemul::cpu::kernels {

// Rounds alpha times the values into y, whatever its type and strides.
template <class Isa>
[[gnu::noinline]] void store_rows(const float* values, std::int64_t stride, std::int64_t rows,
                                  std::int64_t columns, const Matrix& y, float alpha = 1) {
  with_type(y.type, [&](auto tag) {
    constexpr Type kType = tag();
    const Matrix to = y;  // the stores cannot alias this
    const bool contiguous = to.column_stride == kSize<kType>;
    const std::int64_t whole = contiguous ? columns / Isa::kLanes * Isa::kLanes : 0;
    const auto scale = Isa::broadcast(alpha);
    for (std::int64_t r = 0; r < rows; ++r) {
      std::byte* row = to.data + r * to.row_stride;
      const auto value = [&, from = values + r * stride](std::int64_t c) TILEMUL_LAMBDA {
        return with_canonical_nan<Isa>(load_floats<Isa>(from + c) * scale);
      };
      for (std::int64_t c = 0; c < whole; c += Isa::kLanes) {
        Isa::template store<kType>(row + c * kSize<kType>, value(c));
      }
      for (std::int64_t c = whole; c < columns; c += Isa::kLanes) {
        if (contiguous) {
          store_up_to<Isa, kType>(row + c * kSize<kType>, value(c), columns - c);
        } else {
          scatter<Isa, kType>(row + c * to.column_stride, to.column_stride, value(c), columns - c);
        }
      }
    }
  });
}

template <class Isa, Type T>
void scale_and_add_bias(float* sums, std::int64_t columns, float alpha, float beta,
                        const std::byte* bias, std::int64_t stride) {
  using Vec = typename Isa::Vec;
  const auto combine = [&](auto load_bias) {
    for (std::int64_t c = 0; c < columns; c += Isa::kLanes) {
      store_floats<Isa>(sums + c, Isa::fma(Isa::broadcast(alpha), load_floats<Isa>(sums + c),
                                           load_bias(c) * beta));
    }
  };
  if (stride == kSize<T>) {
    combine([&](std::int64_t c) { return load_up_to<Isa, T>(bias + c * stride, columns - c); });
  } else if (stride == 0) {
    const Vec same = Isa::broadcast(Isa::template load_first<T>(bias, 1)[0]);
    combine([&](std::int64_t) { return same; });
  } else {
    combine([&](std::int64_t c) { return gather<Isa, T>(bias + c * stride, stride, columns - c); });
  }
}

template <class Isa, auto Function>
void activate_row(float* sums, std::int64_t columns, float alpha) {
  for (std::int64_t c = 0; c < columns; c += Isa::kLanes) {
    store_floats<Isa>(sums + c, Function(load_floats<Isa>(sums + c) * alpha));
  }
}

template <class Isa>
void activate(core::Activation activation, float* sums, std::int64_t columns, float alpha) {
  using Functions = Activations<Isa>;
  using enum core::Activation;
  switch (activation) {
    case none: break;
    case relu: activate_row<Isa, Functions::relu>(sums, columns, alpha); break;
    case gelu: activate_row<Isa, Functions::gelu>(sums, columns, alpha); break;
    case gelu_tanh: activate_row<Isa, Functions::gelu_tanh>(sums, columns, alpha); break;
    case silu: activate_row<Isa, Functions::silu>(sums, columns, alpha); break;
    case sigmoid: activate_row<Isa, Functions::sigmoid>(sums, columns, alpha); break;
    case tanh: activate_row<Isa, Functions::tanh>(sums, columns, alpha); break;
  }
}

template <class Isa>
void finish(Sums sums, std::int64_t rows, std::int64_t columns, const Epilogue& epilogue) {
  const Matrix& bias = epilogue.bias;
  const bool activated = epilogue.activation != core::Activation::none;
  if (bias.data == nullptr && !activated) {
    store_rows<Isa>(sums.data, sums.stride, rows, columns, epilogue.y, epilogue.alpha);
    return;
  }
  // Alpha is applied by the first pass that runs.
  const float activation_alpha = bias.data != nullptr ? 1.0F : epilogue.alpha;
  Matrix y = epilogue.y;
  for (std::int64_t r = 0; r < rows; ++r) {
    float* row = sums.data + r * sums.stride;
    if (bias.data != nullptr) {
      with_type(bias.type, [&](auto tag) {
        scale_and_add_bias<Isa, tag()>(row, columns, epilogue.alpha, epilogue.beta,
                                       bias.data + r * bias.row_stride, bias.column_stride);
      });
    }
    activate<Isa>(epilogue.activation, row, columns, activation_alpha);
    y.data = epilogue.y.data + r * y.row_stride;
    store_rows<Isa>(row, 0, 1, columns, y);
  }
}

template <class Isa>
void add(Sums to, Sums from, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t r = 0; r < rows; ++r) {
    float* total = to.data + r * to.stride;
    const float* part = from.data + r * from.stride;
    for (std::int64_t c = 0; c < columns; c += Isa::kLanes) {
      store_floats<Isa>(total + c, load_floats<Isa>(total + c) + load_floats<Isa>(part + c));
    }
  }
}

}  // namespace tilemul::cpu::kernels
