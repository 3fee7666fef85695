// ggml's tensors as tilemul's views.
#pragma once

#include <tilemul/tilemul.hpp>

#include <optional>

#include "abi.hpp"

namespace tilemul::ggml {

// None if tilemul lacks the type.
std::optional<DType> dtype_of(const Tensor& tensor);

inline bool is_float(const Tensor& tensor) {
  const std::optional<DType> type = dtype_of(tensor);
  return type && format_info(*type) == nullptr;
}

// Whether it is f16, bf16 or quantised. ggml's own kernels are as good as ours on f32 weights,
// which models keep only for small layers.
inline bool is_weight_type(const Tensor& tensor) {
  return dtype_of(tensor).value_or(DType::f32) != DType::f32;
}

// Elements of the tensor's type at `data`. Strides count bytes, as ggml's do, and none means dense.
View view_like(const Tensor& tensor, const void* data, const Dims& shape, const Dims& strides = {});

}  // namespace tilemul::ggml
