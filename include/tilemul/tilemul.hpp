// tilemul for C++20: a thin wrapper over the C ABI, whose header documents each call.
//
//     tilemul::Context cpu;
//     tilemul::matmul(cpu, {a, {m, k}}, {b, {n, k}}, {y, {m, n}}, {.trans_b = true});
#ifndef TILEMUL_TILEMUL_HPP
#define TILEMUL_TILEMUL_HPP

#include <tilemul/tilemul.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace tilemul {

enum class DType : tilemul_dtype { f32 = TILEMUL_F32, f16 = TILEMUL_F16, bf16 = TILEMUL_BF16 };

enum class Activation : tilemul_activation {
  none = TILEMUL_ACTIVATION_NONE,
  relu = TILEMUL_ACTIVATION_RELU,
  gelu = TILEMUL_ACTIVATION_GELU,
  gelu_tanh = TILEMUL_ACTIVATION_GELU_TANH,
  silu = TILEMUL_ACTIVATION_SILU,
  sigmoid = TILEMUL_ACTIVATION_SIGMOID,
  tanh = TILEMUL_ACTIVATION_TANH,
};

using Device = tilemul_device;
using Executor = tilemul_executor;

class Error : public std::runtime_error {
 public:
  Error(tilemul_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  tilemul_status status() const noexcept { return status_; }

 private:
  tilemul_status status_;
};

namespace detail {
inline void check(tilemul_status status) {
  if (status != TILEMUL_OK) throw Error(status, tilemul_last_error());
}
}  // namespace detail

// A shape or strides, held by value: {2, 3}, or any range of integers.
class Dims {
 public:
  Dims() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero all 64 values
  Dims(std::initializer_list<std::int64_t> values) { assign(values); }
  template <std::ranges::sized_range Range>
  Dims(const Range& values) requires std::integral<std::ranges::range_value_t<Range>> {
    assign(values);
  }

  std::size_t size() const noexcept { return size_; }
  const std::int64_t* data() const noexcept { return values_.data(); }
  const std::int64_t* begin() const noexcept { return data(); }
  const std::int64_t* end() const noexcept { return data() + size_; }
  std::int64_t operator[](std::size_t axis) const noexcept { return values_[axis]; }
  friend bool operator==(const Dims& x, const Dims& y) {
    return std::equal(x.begin(), x.end(), y.begin(), y.end());
  }

 private:
  template <class Range>
  void assign(const Range& values) {
    if (std::size(values) > values_.size()) {
      throw Error(TILEMUL_INVALID_ARGUMENT,
                  "rank " + std::to_string(std::size(values)) + " is above the limit of 64");
    }
    for (const auto value : values) values_[size_++] = static_cast<std::int64_t>(value);
  }

  std::size_t size_ = 0;
  std::array<std::int64_t, TILEMUL_MAX_RANK> values_;
};

// An array in the caller's memory. Strides count elements; none means dense and row-major.
// A view made from a pointer to const is refused as an output.
class View {
 public:
  template <class T>
  View(T* data, DType dtype, const Dims& shape, const Dims& strides = {}, Device device = {})
      : shape_(shape), strides_(strides) {
    if (strides.size() != 0 && strides.size() != shape.size()) {
      throw Error(TILEMUL_INVALID_ARGUMENT, "a view of rank " + std::to_string(shape.size()) +
                                                " was given " + std::to_string(strides.size()) +
                                                " strides");
    }
    fields_.data = const_cast<std::remove_const_t<T>*>(data);
    fields_.dtype = static_cast<tilemul_dtype>(dtype);
    fields_.device = device;
    fields_.rank = static_cast<std::int32_t>(shape.size());
    if (std::is_const_v<T>) fields_.flags = TILEMUL_VIEW_READ_ONLY;
  }
  View(float* data, const Dims& shape, const Dims& strides = {}, Device device = {})
      : View(data, DType::f32, shape, strides, device) {}
  View(const float* data, const Dims& shape, const Dims& strides = {}, Device device = {})
      : View(data, DType::f32, shape, strides, device) {}
  explicit View(const tilemul_view& view) : fields_(view) {
    const auto rank = static_cast<std::size_t>(view.rank);
    shape_ = std::span(view.shape, rank);
    if (view.strides != nullptr) strides_ = std::span(view.strides, rank);
  }

  DType dtype() const noexcept { return static_cast<DType>(fields_.dtype); }
  const Dims& shape() const noexcept { return shape_; }

  // The C form. It points into this object.
  tilemul_view c_view() const noexcept {
    tilemul_view view = fields_;
    view.shape = shape_.data();
    view.strides = strides_.size() == 0 ? nullptr : strides_.data();
    return view;
  }

 private:
  tilemul_view fields_{};
  Dims shape_;
  Dims strides_;
};

// Copies of a Context share its threads and settings.
class Context {
 public:
  explicit Context(const std::string& device = "cpu") {
    tilemul_context* context = nullptr;
    detail::check(tilemul_context_create(device.c_str(), &context));
    handle_.reset(context, tilemul_context_destroy);
  }
  explicit Context(tilemul_context* owned) : handle_(owned, tilemul_context_destroy) {}

  Device device() const noexcept { return tilemul_context_device(handle()); }
  int num_threads() const noexcept { return tilemul_get_num_threads(handle()); }
  void set_num_threads(int count) { detail::check(tilemul_set_num_threads(handle_.get(), count)); }
  tilemul_context* handle() const noexcept { return handle_.get(); }

 private:
  std::shared_ptr<tilemul_context> handle_;
};

// Packed weights, which convert to the View to pass as B. Copies and parts share the memory.
class Packed {
 public:
  explicit Packed(tilemul_packed* owned) : handle_(owned, tilemul_packed_destroy) {}

  operator View() const { return View(*tilemul_packed_view(handle())); }
  DType dtype() const { return View(*this).dtype(); }
  Dims shape() const { return View(*this).shape(); }
  std::size_t nbytes() const noexcept { return tilemul_packed_nbytes(handle()); }
  std::int64_t column_alignment() const noexcept {
    return tilemul_packed_column_alignment(handle());
  }

  Packed operator[](std::int64_t index) const {
    tilemul_packed* part = nullptr;
    detail::check(tilemul_packed_select(handle(), index, &part));
    return Packed(part);
  }
  Packed columns(std::int64_t begin, std::int64_t end) const {
    tilemul_packed* part = nullptr;
    detail::check(tilemul_packed_columns(handle(), begin, end, &part));
    return Packed(part);
  }
  const tilemul_packed* handle() const noexcept { return handle_.get(); }

 private:
  std::shared_ptr<tilemul_packed> handle_;
};

struct MatmulOptions {
  float alpha = 1.0F;
  bool trans_a = false;
  bool trans_b = false;
  bool trans_batch_a = false;
  bool trans_batch_b = false;
  std::optional<View> bias = std::nullopt;
  float beta = 1.0F;
  Activation activation = Activation::none;
  void* stream = nullptr;
  std::span<std::byte> workspace = {};
  const Executor* executor = nullptr;
};

struct PackOptions {
  bool trans_b = false;
  bool trans_batch_b = false;
  void* stream = nullptr;
  const Executor* executor = nullptr;
};

namespace detail {

// Calls function(&a, &b, &options) with the C forms of the three.
template <class Function>
void with_c_operands(const View& a, const View& b, const MatmulOptions& options,
                     Function function) {
  const tilemul_view c_a = a.c_view();
  const tilemul_view c_b = b.c_view();
  const tilemul_view c_bias = options.bias ? options.bias->c_view() : tilemul_view{};
  const tilemul_matmul_options c_options{
      .size = sizeof(tilemul_matmul_options),
      .alpha = options.alpha,
      .beta = options.beta,
      .trans_a = options.trans_a,
      .trans_b = options.trans_b,
      .trans_batch_a = options.trans_batch_a,
      .trans_batch_b = options.trans_batch_b,
      .bias = options.bias ? &c_bias : nullptr,
      .activation = static_cast<tilemul_activation>(options.activation),
      .stream = options.stream,
      .workspace = options.workspace.data(),
      .workspace_size = options.workspace.size(),
      .executor = options.executor};
  check(function(&c_a, &c_b, &c_options));
}

// Calls one of the C functions that take (context, a, b, y, options, results...).
template <class Function, class... Results>
void call(Function function, const Context& context, const View& a, const View& b, const View& y,
          const MatmulOptions& options, Results*... results) {
  const tilemul_view c_y = y.c_view();
  with_c_operands(a, b, options, [&](auto* c_a, auto* c_b, auto* c_options) {
    return function(context.handle(), c_a, c_b, &c_y, c_options, results...);
  });
}

inline tilemul_pack_options c_options(const PackOptions& options) {
  return {sizeof(tilemul_pack_options), options.trans_b, options.trans_batch_b, options.stream,
          options.executor};
}

// Calls one of the C functions that take (context, b, options, rest...).
template <class Function, class... Rest>
void call(Function function, const Context& context, const View& b, const PackOptions& options,
          Rest... rest) {
  const tilemul_view c_b = b.c_view();
  const tilemul_pack_options pack_options = c_options(options);
  check(function(context.handle(), &c_b, &pack_options, rest...));
}

}  // namespace detail

// y = activation(alpha * op(a) @ op(b) + beta * bias)
inline void matmul(const Context& context, const View& a, const View& b, const View& y,
                   const MatmulOptions& options = {}) {
  detail::call(tilemul_matmul, context, a, b, y, options);
}

inline Dims result_shape(const View& a, const View& b, const MatmulOptions& options = {}) {
  std::int32_t rank = 0;
  std::array<std::int64_t, TILEMUL_MAX_RANK> shape{};
  detail::with_c_operands(a, b, options, [&](auto* c_a, auto* c_b, auto* c_options) {
    return tilemul_result_shape(c_a, c_b, c_options, &rank, shape.data());
  });
  return std::span(shape.data(), static_cast<std::size_t>(rank));
}

inline std::size_t workspace_size(const Context& context, const View& a, const View& b,
                                  const View& y, const MatmulOptions& options = {}) {
  std::size_t bytes = 0;
  detail::call(tilemul_workspace_size, context, a, b, y, options, &bytes);
  return bytes;
}

inline std::string explain(const Context& context, const View& a, const View& b, const View& y,
                           const MatmulOptions& options = {}) {
  const char* text = nullptr;
  detail::call(tilemul_explain, context, a, b, y, options, &text);
  return text;
}

inline Packed pack(const Context& context, const View& b, const PackOptions& options = {}) {
  tilemul_packed* packed = nullptr;
  detail::call(tilemul_pack, context, b, options, &packed);
  return Packed(packed);
}

inline std::size_t packed_size(const Context& context, const View& b,
                               const PackOptions& options = {}) {
  std::size_t bytes = 0;
  detail::call(tilemul_packed_size, context, b, options, &bytes);
  return bytes;
}

inline Packed pack_into(const Context& context, const View& b, std::span<std::byte> memory,
                        const PackOptions& options = {}) {
  tilemul_packed* packed = nullptr;
  detail::call(tilemul_pack_into, context, b, options, memory.data(), memory.size(), &packed);
  return Packed(packed);
}

inline void unpack(const Context& context, const Packed& packed, const View& b,
                   const PackOptions& options = {}) {
  const tilemul_view c_b = b.c_view();
  const tilemul_pack_options pack_options = detail::c_options(options);
  detail::check(tilemul_unpack(context.handle(), packed.handle(), &c_b, &pack_options));
}

inline std::string version() {
  return tilemul_version();
}

}  // namespace tilemul

#endif  // TILEMUL_TILEMUL_HPP
