#pragma once

#include "harness/gguf.hpp"
#include "harness/index.hpp"
#include "harness/layout.hpp"
#include "harness/mxfp4_layout.hpp"
#include "harness/scaled.hpp"

#include <array>
#include <optional>
#include <string>

namespace tilemul::test {

inline constexpr std::array kActivations = {
    Activation::none, Activation::relu,    Activation::gelu, Activation::gelu_tanh,
    Activation::silu, Activation::sigmoid, Activation::tanh};

// One matmul or gather_matmul, described without reference to a device.
struct Product {
  Array a = {};
  Array b = {};
  float alpha = 1;
  bool trans_a = false;
  bool trans_b = false;
  bool trans_batch_a = false;
  bool trans_batch_b = false;
  std::optional<Array> bias = {};
  float beta = 1;
  Activation activation = Activation::none;
  std::optional<DType> y_type = {};        // A's by default
  std::optional<Mxfp4Array> weights = {};  // in place of `b`
  QuantizeA quantize_a = QuantizeA::none;
  std::optional<GgufArray> blocks = {};    // in place of `b` too, with `b_layout` in bytes
  std::optional<ScaledArray> scaled = {};  // likewise
  std::optional<Index> index = {};         // makes it a gather_matmul
  std::optional<Index> a_rows = {};

  // These change how the product is computed, and not its value.
  bool packed = false;
  bool in_place = false;  // Y starts as the bias, which has Y's shape and type
  Layout a_layout = {};
  Layout b_layout = {};
  Layout bias_layout = {};
  Layout y_layout = {};
  Mxfp4Layout weights_layout = {};

  DType result_type() const { return y_type.value_or(a.type); }
  const Shape& b_shape() const {
    if (scaled) return scaled->shape;
    return weights ? weights->shape : blocks ? blocks->shape : b.shape;
  }

  // The axis of `a` that the sums run along.
  int k_axis() const {
    const auto last = static_cast<int>(a.shape.size()) - 1;
    if (!trans_a || last == 0) return last;
    return trans_batch_a ? 0 : last - 1;
  }
};

}  // namespace tilemul::test
