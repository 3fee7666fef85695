#include "views.hpp"

namespace tilemul::ggml {

std::optional<DType> dtype_of(const Tensor& tensor) {
  // These numbers are those of GGUF files, so they never change.
  static const auto types = [] {
    std::array<std::optional<DType>, 64> all{DType::f32, DType::f16};
    all[30] = DType::bf16;
    for (const Format& format : all_formats()) {
      if (format.gguf_type > 0) all.at(format.gguf_type) = static_cast<DType>(format.dtype);
    }
    return all;
  }();
  return tensor.type < std::ssize(types) ? types[tensor.type] : std::nullopt;
}

View view_like(const Tensor& tensor, const void* data, const Dims& shape, const Dims& strides) {
  const DType type = dtype_of(tensor).value();
  const bool is_quantized = format_info(type) != nullptr;
  const std::int64_t unit = is_quantized ? 1 : type == DType::f32 ? 4 : 2;
  std::array<std::int64_t, 8> in_units{};
  std::ranges::transform(strides, in_units.begin(),
                         [&](std::int64_t bytes) { return bytes / unit; });
  if (is_quantized && strides.size() > 0) in_units[strides.size() - 1] = 1;
  return View(tilemul_view{.data = const_cast<void*>(data),
                           .dtype = static_cast<tilemul_dtype>(type),
                           .device = {},
                           .rank = static_cast<std::int32_t>(shape.size()),
                           .shape = shape.data(),
                           .strides = strides.size() > 0 ? in_units.data() : nullptr,
                           .flags = 0,
                           .layout = is_quantized ? TILEMUL_LAYOUT_GGUF : TILEMUL_LAYOUT_STRIDED,
                           .layout_data = nullptr});
}

}  // namespace tilemul::ggml
