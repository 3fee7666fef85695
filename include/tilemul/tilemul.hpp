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
#include <vector>

namespace tilemul {

enum class DType : tilemul_dtype {
  f32 = TILEMUL_F32,
  f16 = TILEMUL_F16,
  bf16 = TILEMUL_BF16,
  mxfp4 = TILEMUL_MXFP4,
  e8m0 = TILEMUL_E8M0,
  i32 = TILEMUL_I32,
  i64 = TILEMUL_I64,
  q8_0 = TILEMUL_Q8_0,
  q4_0 = TILEMUL_Q4_0,
  q4_1 = TILEMUL_Q4_1,
  q5_0 = TILEMUL_Q5_0,
  q5_1 = TILEMUL_Q5_1,
  q2_k = TILEMUL_Q2_K,
  q3_k = TILEMUL_Q3_K,
  q4_k = TILEMUL_Q4_K,
  q5_k = TILEMUL_Q5_K,
  q6_k = TILEMUL_Q6_K,
  iq4_nl = TILEMUL_IQ4_NL,
  iq4_xs = TILEMUL_IQ4_XS,
  int4 = TILEMUL_INT4,
  int8 = TILEMUL_INT8,
  fp8 = TILEMUL_FP8,
  nvfp4 = TILEMUL_NVFP4,
  u8 = TILEMUL_U8,
  e4m3 = TILEMUL_E4M3,
};

enum class Activation : tilemul_activation {
  none = TILEMUL_ACTIVATION_NONE,
  relu = TILEMUL_ACTIVATION_RELU,
  gelu = TILEMUL_ACTIVATION_GELU,
  gelu_tanh = TILEMUL_ACTIVATION_GELU_TANH,
  silu = TILEMUL_ACTIVATION_SILU,
  sigmoid = TILEMUL_ACTIVATION_SIGMOID,
  tanh = TILEMUL_ACTIVATION_TANH,
};

enum class QuantizeA : tilemul_quantize_a {
  none = TILEMUL_QUANTIZE_A_NONE,
  int8 = TILEMUL_QUANTIZE_A_INT8,
  mxfp4 = TILEMUL_QUANTIZE_A_MXFP4,
  automatic = TILEMUL_QUANTIZE_A_AUTO,
};

namespace mxfp4 {

enum class Layout : std::int32_t {
  standard = TILEMUL_LAYOUT_STRIDED,
  aiter = TILEMUL_LAYOUT_AITER,
  gguf = TILEMUL_LAYOUT_GGUF,
  nvidia = TILEMUL_LAYOUT_NVIDIA,
};

enum class Rule : tilemul_scale_rule {
  even = TILEMUL_SCALE_EVEN,
  floor = TILEMUL_SCALE_FLOOR,
  ceil = TILEMUL_SCALE_CEIL,
  rceil = TILEMUL_SCALE_RCEIL,
};

}  // namespace mxfp4

using Device = tilemul_device;
using Executor = tilemul_executor;
using Format = tilemul_format;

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

namespace detail {

// A C view that holds the shape and strides that it points to.
class HeldView {
 public:
  explicit HeldView(const tilemul_view& view) : view_(view) {
    const auto rank = static_cast<std::size_t>(view.rank);
    shape_ = std::span(view.shape, rank);
    if (view.strides != nullptr) strides_ = std::span(view.strides, rank);
    point_at_self();
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): the rank was checked when `other` was made
  HeldView(const HeldView& other) noexcept : HeldView(other.view_) {}
  HeldView& operator=(const HeldView& other) noexcept {
    if (this == &other) return *this;
    view_ = other.view_;
    shape_ = other.shape_;
    strides_ = other.strides_;
    point_at_self();
    return *this;
  }

  const tilemul_view& view() const noexcept { return view_; }
  const Dims& shape() const noexcept { return shape_; }

 private:
  void point_at_self() noexcept {
    view_.shape = shape_.data();
    view_.strides = strides_.size() == 0 ? nullptr : strides_.data();
  }

  tilemul_view view_;
  Dims shape_;
  Dims strides_;
};

// A C scaling that holds the views that it points to.
class HeldScaling {
 public:
  explicit HeldScaling(const tilemul_scaling& given)
      : scaling_{sizeof scaling_,      hold(given.scales, 0),
                 hold(given.zeros, 1), hold(given.tensor_scale, 2),
                 given.group,          given.rows} {}
  HeldScaling(const HeldScaling&) = delete;
  HeldScaling& operator=(const HeldScaling&) = delete;

  const tilemul_scaling& scaling() const noexcept { return scaling_; }

 private:
  const tilemul_view* hold(const tilemul_view* view, std::size_t place) {
    return view != nullptr ? &views_[place].emplace(*view).view() : nullptr;
  }

  std::array<std::optional<HeldView>, 3> views_;
  tilemul_scaling scaling_;
};

// The result points into `shape` and `strides`.
template <class T>
tilemul_view c_view(T* data, DType dtype, const Dims& shape, const Dims& strides, Device device) {
  if (strides.size() != 0 && strides.size() != shape.size()) {
    throw Error(TILEMUL_INVALID_ARGUMENT, "a view of rank " + std::to_string(shape.size()) +
                                              " was given " + std::to_string(strides.size()) +
                                              " strides");
  }
  tilemul_view view{};
  view.data = const_cast<std::remove_const_t<T>*>(data);
  view.dtype = static_cast<tilemul_dtype>(dtype);
  view.device = device;
  view.rank = static_cast<std::int32_t>(shape.size());
  view.shape = shape.data();
  view.strides = strides.size() == 0 ? nullptr : strides.data();
  if (std::is_const_v<T>) view.flags = TILEMUL_VIEW_READ_ONLY;
  return view;
}

}  // namespace detail

// An array in the caller's memory. Strides count elements, or the bytes of quantised weights; none
// means dense and row-major. A view made from a pointer to const is refused as an output. For
// MXFP4, see mxfp4::view, and for formats with side arrays, with_scaling.
class View {
 public:
  template <class T>
  View(T* data, DType dtype, const Dims& shape, const Dims& strides = {}, Device device = {})
      : array_(detail::c_view(data, dtype, shape, strides, device)) {}
  View(float* data, const Dims& shape, const Dims& strides = {}, Device device = {})
      : View(data, DType::f32, shape, strides, device) {}
  View(const float* data, const Dims& shape, const Dims& strides = {}, Device device = {})
      : View(data, DType::f32, shape, strides, device) {}
  explicit View(const tilemul_view& view) : array_(view) {
    if (view.layout == TILEMUL_LAYOUT_PACKED || view.layout_data == nullptr) return;
    const Format* format = tilemul_format_info(view.dtype);
    if (view.dtype == TILEMUL_MXFP4) {
      scales_.emplace(*static_cast<const tilemul_view*>(view.layout_data));
    } else if (format != nullptr && format->has_scaling != 0) {
      scaling_ = std::make_shared<const detail::HeldScaling>(
          *static_cast<const tilemul_scaling*>(view.layout_data));
    }
  }

  DType dtype() const noexcept { return static_cast<DType>(array_.view().dtype); }
  const Dims& shape() const noexcept { return array_.shape(); }

  // The C form. It points into this object.
  tilemul_view c_view() const noexcept {
    tilemul_view view = array_.view();
    if (scales_) view.layout_data = &scales_->view();
    if (scaling_) view.layout_data = &scaling_->scaling();
    return view;
  }

 private:
  detail::HeldView array_;
  std::optional<detail::HeldView> scales_;
  std::shared_ptr<const detail::HeldScaling> scaling_;
};

// The side arrays of int4, int8, fp8 and nvfp4 weights, as tilemul_scaling describes them.
struct Scaling {
  View scales;
  std::optional<View> zeros = {};
  std::optional<View> tensor_scale = {};
  std::int64_t group = 0;
  std::int64_t rows = 1;
};

// `codes` has the type and the shape of the weights.
inline View with_scaling(const View& codes, const Scaling& given) {
  const tilemul_view scales = given.scales.c_view();
  const tilemul_view zeros = given.zeros ? given.zeros->c_view() : tilemul_view{};
  const tilemul_view factor = given.tensor_scale ? given.tensor_scale->c_view() : tilemul_view{};
  const tilemul_scaling scaling{sizeof scaling,
                                &scales,
                                given.zeros ? &zeros : nullptr,
                                given.tensor_scale ? &factor : nullptr,
                                given.group,
                                given.rows};
  tilemul_view view = codes.c_view();
  const Format* format = tilemul_format_info(view.dtype);
  if (format == nullptr || format->has_scaling == 0 || view.layout == TILEMUL_LAYOUT_PACKED) {
    throw Error(TILEMUL_UNSUPPORTED_TYPE, "with_scaling takes codes of int4, int8, fp8 or nvfp4");
  }
  view.layout_data = &scaling;
  return View(view);
}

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
  QuantizeA quantize_a = QuantizeA::none;
  void* stream = nullptr;
  std::span<std::byte> workspace = {};
  const Executor* executor = nullptr;
  bool flush_subnormals = false;
  std::optional<View> a_rows = std::nullopt;  // for gather_matmul alone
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
  const tilemul_view c_rows = options.a_rows ? options.a_rows->c_view() : tilemul_view{};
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
      .quantize_a = static_cast<tilemul_quantize_a>(options.quantize_a),
      .stream = options.stream,
      .workspace = options.workspace.data(),
      .workspace_size = options.workspace.size(),
      .executor = options.executor,
      .flush_subnormals = options.flush_subnormals,
      .reserved = 0,
      .a_rows = options.a_rows ? &c_rows : nullptr};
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

// The same for those that take an index before y.
template <class Function, class... Results>
void call_gather(Function function, const Context& context, const View& a, const View& b,
                 const View& index, const View& y, const MatmulOptions& options,
                 Results*... results) {
  const tilemul_view c_index = index.c_view();
  const tilemul_view c_y = y.c_view();
  with_c_operands(a, b, options, [&](auto* c_a, auto* c_b, auto* c_options) {
    return function(context.handle(), c_a, c_b, &c_index, &c_y, c_options, results...);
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

// y[i] = activation(alpha * op(a)[i] @ op(b)[index[i]] + beta * bias[index[i]])
inline void gather_matmul(const Context& context, const View& a, const View& b, const View& index,
                          const View& y, const MatmulOptions& options = {}) {
  detail::call_gather(tilemul_gather_matmul, context, a, b, index, y, options);
}

inline std::size_t gather_workspace_size(const Context& context, const View& a, const View& b,
                                         const View& index, const View& y,
                                         const MatmulOptions& options = {}) {
  std::size_t bytes = 0;
  detail::call_gather(tilemul_gather_workspace_size, context, a, b, index, y, options, &bytes);
  return bytes;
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

// Null unless the type is a format of quantised weights.
inline const Format* format_info(DType dtype) noexcept {
  return tilemul_format_info(static_cast<tilemul_dtype>(dtype));
}

inline std::vector<Format> all_formats() {
  std::vector<Format> all;
  while (const Format* next = tilemul_format_at(all.size())) all.push_back(*next);
  return all;
}

struct QuantizeOptions {
  void* stream = nullptr;
  const Executor* executor = nullptr;
};

namespace detail {

template <class Function>
void call(Function function, const Context& context, const View& from, const View& to,
          const QuantizeOptions& options) {
  const tilemul_view c_from = from.c_view();
  const tilemul_view c_to = to.c_view();
  const tilemul_quantize_options c_options{sizeof c_options, options.stream, options.executor};
  check(function(context.handle(), &c_from, &c_to, &c_options));
}

}  // namespace detail

inline void quantize(const Context& context, const View& from, const View& to,
                     const QuantizeOptions& options = {}) {
  detail::call(tilemul_quantize, context, from, to, options);
}

inline void dequantize(const Context& context, const View& from, const View& to,
                       const QuantizeOptions& options = {}) {
  detail::call(tilemul_dequantize, context, from, to, options);
}

namespace detail {
inline View with_layout(const View& data, mxfp4::Layout layout, const tilemul_view* scales) {
  tilemul_view view = data.c_view();
  view.layout = static_cast<std::int32_t>(layout);
  view.layout_data = scales;
  return View(view);
}
}  // namespace detail

namespace mxfp4 {

// The shapes, in bytes, of the dense arrays that hold weights of the shape [..., N, K].
struct Storage {
  Dims data;
  Dims scales;  // GGUF's hold nothing
};

inline Storage storage(Layout layout, const Dims& shape) {
  const std::size_t rank = shape.size();
  if (rank == 0) throw Error(TILEMUL_INVALID_ARGUMENT, "MXFP4 weights need at least one axis");
  if (rank == 1 && (layout == Layout::aiter || layout == Layout::nvidia)) {
    throw Error(TILEMUL_INVALID_ARGUMENT, "the aiter and nvidia layouts need two axes");
  }
  // The last two extents start at `matrix`; a single row has only the second.
  std::array<std::int64_t, TILEMUL_MAX_RANK + 1> data{1};
  std::copy(shape.begin(), shape.end(), data.begin() + 1);
  std::array<std::int64_t, TILEMUL_MAX_RANK + 1> scales = data;
  const std::size_t matrix = rank - 1;
  detail::check(tilemul_mxfp4_extents(static_cast<std::int32_t>(layout), data[matrix], data[rank],
                                      &data[matrix], &scales[matrix]));
  return {std::span(&data[1], rank), std::span(&scales[1], rank)};
}

// From a view of DType::mxfp4, whose strides count bytes, and but for GGUF one of DType::e8m0.
inline View view(Layout layout, const View& data, const View& scales) {
  const tilemul_view c_scales = scales.c_view();
  return detail::with_layout(data, layout, &c_scales);
}
inline View view(Layout layout, const View& data) {
  return detail::with_layout(data, layout, nullptr);
}

// Dense weights of the shape [..., N, K]. For GGUF, `scales` is ignored.
template <class T>
View view(Layout layout, T* data, std::type_identity_t<T>* scales, const Dims& shape,
          Device device = {}) {
  const View codes(data, DType::mxfp4, shape, {}, device);
  if (layout == Layout::gguf) return view(layout, codes);
  return view(layout, codes, View(scales, DType::e8m0, storage(layout, shape).scales, {}, device));
}

struct Options {
  Rule rule = Rule::even;
  void* stream = nullptr;
  const Executor* executor = nullptr;
};

}  // namespace mxfp4

namespace detail {

// Calls one of the C functions that take (context, from, to, options).
template <class Function>
void call(Function function, const Context& context, const View& from, const View& to,
          const mxfp4::Options& options) {
  const tilemul_view c_from = from.c_view();
  const tilemul_view c_to = to.c_view();
  const tilemul_mxfp4_options c_options{sizeof c_options, options.stream, options.executor,
                                        static_cast<tilemul_scale_rule>(options.rule), 0};
  check(function(context.handle(), &c_from, &c_to, &c_options));
}

}  // namespace detail

namespace mxfp4 {

inline void quantize(const Context& context, const View& from, const View& to,
                     const Options& options = {}) {
  detail::call(tilemul_mxfp4_quantize, context, from, to, options);
}

inline void dequantize(const Context& context, const View& from, const View& to,
                       const Options& options = {}) {
  detail::call(tilemul_mxfp4_dequantize, context, from, to, options);
}

inline void convert(const Context& context, const View& from, const View& to,
                    const Options& options = {}) {
  detail::call(tilemul_mxfp4_convert, context, from, to, options);
}

}  // namespace mxfp4

}  // namespace tilemul

#endif  // TILEMUL_TILEMUL_HPP
