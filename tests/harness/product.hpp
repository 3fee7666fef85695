#pragma once

#include "harness/layout.hpp"

#include <array>
#include <optional>
#include <string>

namespace tilemul::test {

inline constexpr std::array kActivations = {
    Activation::none, Activation::relu,    Activation::gelu, Activation::gelu_tanh,
    Activation::silu, Activation::sigmoid, Activation::tanh};

// One matmul, described without reference to a device.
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
  std::optional<DType> y_type = {};  // A's by default

  // These change how the product is computed, and not its value.
  bool packed = false;
  bool in_place = false;  // Y starts as the bias, which has Y's shape and type
  Layout a_layout = {};
  Layout b_layout = {};
  Layout bias_layout = {};
  Layout y_layout = {};

  DType result_type() const { return y_type.value_or(a.type); }
};

}  // namespace tilemul::test
