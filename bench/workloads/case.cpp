#include "bench/workloads/case.hpp"

#include <tilemul/tilemul.h>

#include <algorithm>
#include <utility>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"

namespace tilemul::bench {
namespace {

// Low enough that the bytes of all three operands, and of copies of them, add up in 64 bits.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

// With more rows, multiplying may take longer than reading cold weights.
constexpr std::int64_t kFewRows = 4;

constexpr std::array kQuantizationNames{"none", "int8", "mxfp4", "auto", "q8_0", "q8_1", "q8_k"};
constexpr std::array kActivationNames{"none", "relu",    "gelu", "gelu_tanh",
                                      "silu", "sigmoid", "tanh"};

// Empty axes do not excuse the others, whose product is still a stride.
std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative size", to_string(shape));
    if (extent > kMaxElements / count) fail("the size of {} overflows", to_string(shape));
    empty = empty || extent == 0;
    count *= std::max<std::int64_t>(extent, 1);
  }
  return empty ? 0 : count;
}

struct Axis {
  std::int64_t extent = 1;
  std::int64_t stride = 0;
};

// The axes of op(input).
std::vector<Axis> logical_axes(const Input& input, std::string_view name) {
  const std::size_t rank = input.shape.size();
  if (rank == 0 || rank > TILEMUL_MAX_RANK) {
    fail("{} has rank {}, which is not between 1 and {}", name, rank, TILEMUL_MAX_RANK);
  }
  element_count(input.shape);
  std::vector<Axis> axes(rank);
  std::int64_t stride = 1;
  for (std::size_t axis = rank; axis-- > 0;) {
    axes[axis] = {input.shape[axis], input.strides.empty() ? stride : input.strides.at(axis)};
    stride *= input.shape[axis];
  }
  if (input.trans_batch && rank >= 3) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  if (input.trans && rank >= 2) std::swap(axes[rank - 2], axes[rank - 1]);
  return axes;
}

}  // namespace

std::int64_t Tensor::elements() const {
  return element_count(shape);
}

std::int64_t Tensor::bytes() const {
  if (strides.empty() || elements() == 0) return bytes_without_gaps();
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t steps = shape[axis] - 1;
    if (strides.at(axis) < 0 || (steps > 0 && strides[axis] > (kMaxElements - last) / steps)) {
      fail("the strides {} are negative or overflow", to_string(strides));
    }
    last += steps * strides[axis];
  }
  return (last + 1) * size_of(type);
}

std::int64_t Tensor::bytes_without_gaps() const {
  return is_quantized() ? storage().bytes() : elements() * size_of(type);
}

BlockStorage Tensor::storage() const {
  return {*format, layout, shape.at(0), shape.at(1)};
}

const char* name_of(Quantization quantization) {
  return kQuantizationNames.at(static_cast<std::size_t>(quantization));
}

Quantization parse_mode(std::string_view name) {
  using enum Quantization;
  for (const Quantization mode : {none, int8, mxfp4, automatic}) {
    if (fold(name) == name_of(mode)) return mode;
  }
  fail("the mode \"{}\" is not none, int8, mxfp4 or auto", name);
}

Quantization parse_quantization(std::string_view name) {
  using enum Quantization;
  for (const Quantization of_ggml : {q8_0, q8_1, q8_k}) {
    if (same_word(name, name_of(of_ggml))) return of_ggml;
  }
  return parse_mode(name);
}

const char* name_of(Activation activation) {
  return kActivationNames.at(static_cast<std::size_t>(activation));
}

Activation parse_activation(std::string_view name) {
  for (std::size_t index = 0; index < kActivationNames.size(); ++index) {
    if (fold(name) == fold(kActivationNames[index])) return static_cast<Activation>(index);
  }
  fail<Unsupported>("the activation \"{}\" is not one of tilemul's", name);
}

Geometry geometry_of(const Case& problem) {
  std::vector<Axis> a = logical_axes(problem.a, "A");
  std::vector<Axis> b = logical_axes(problem.b, "B");
  const auto refuse = [&](const std::string& cause) {
    fail("A is {} and B is {}, {}", to_string(problem.a.shape), to_string(problem.b.shape), cause);
  };
  if ((problem.a.trans_batch || problem.b.trans_batch) && (a.size() != b.size() || a.size() < 3)) {
    refuse("but transBatch needs equal ranks of at least 3");
  }

  const bool has_rows = a.size() > 1;
  const bool has_columns = b.size() > 1;
  if (!has_columns) b.emplace_back();
  const std::size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), Axis{});
  b.insert(b.begin(), rank - b.size(), Axis{});
  if (a[rank - 1].extent != b[rank - 2].extent) {
    refuse(fmt::format("so the inner sizes are {} and {}", a[rank - 1].extent, b[rank - 2].extent));
  }

  Geometry geometry;
  geometry.m = a[rank - 2].extent;
  geometry.n = b[rank - 1].extent;
  geometry.k = a[rank - 1].extent;
  geometry.a = {{}, a[rank - 2].stride, a[rank - 1].stride};
  geometry.b = {{}, b[rank - 1].stride, b[rank - 2].stride};
  for (std::size_t axis = 0; axis + 2 < rank; ++axis) {
    if (a[axis].extent != b[axis].extent && a[axis].extent != 1 && b[axis].extent != 1) {
      refuse(fmt::format("so batches of {} and {} meet", a[axis].extent, b[axis].extent));
    }
    geometry.batch_shape.push_back(a[axis].extent == 1 ? b[axis].extent : a[axis].extent);
    geometry.a.batch.push_back(a[axis].extent == 1 ? 0 : a[axis].stride);
    geometry.b.batch.push_back(b[axis].extent == 1 ? 0 : b[axis].stride);
  }
  geometry.y_shape = geometry.batch_shape;
  if (has_rows) geometry.y_shape.push_back(geometry.m);
  if (has_columns) geometry.y_shape.push_back(geometry.n);
  element_count(geometry.y_shape);
  geometry.batch = element_count(geometry.batch_shape);
  return geometry;
}

Case gemm_case(std::string name, Type type, GemmSize size, bool trans_a, bool trans_b) {
  Case problem;
  problem.name = std::move(name);
  problem.a.type = problem.b.type = type;
  problem.a.shape = trans_a ? Shape{size.k, size.m} : Shape{size.m, size.k};
  problem.b.shape = trans_b ? Shape{size.n, size.k} : Shape{size.k, size.n};
  problem.a.trans = trans_a;
  problem.b.trans = trans_b;
  problem.y = {type, geometry_of(problem).y_shape};
  return problem;
}

Case quantized_case(std::string name, const WeightFormat& format, GemmSize size) {
  const Type type = is_mxfp4(&format) ? Type::bf16 : Type::f32;
  Case problem = gemm_case(std::move(name), type, size, false, true);
  std::get<Normal>(problem.a.fill).scale = std::get<Normal>(problem.b.fill).scale = 1;
  problem.b.format = &format;
  set_layout(problem, is_mxfp4(&format) ? Layout::standard : Layout::gguf);
  return problem;
}

Case layer_case(std::string name, std::string_view dtype, GemmSize size) {
  const WeightFormat* format = find_format(dtype);
  return format != nullptr ? quantized_case(std::move(name), *format, size)
                           : gemm_case(std::move(name), parse_type(dtype), size, false, true);
}

bool bears_on(Quantization mode, const Tensor& b) {
  return b.is_quantized() || (mode == Quantization::automatic && b.type == Type::bf16);
}

void set_mode(Case& problem, Quantization mode) {
  if (mode != Quantization::none && !bears_on(mode, problem.b)) return;
  if (mode == Quantization::mxfp4 && !is_mxfp4(problem.b.format)) {
    fail("the mode mxfp4 needs MXFP4 weights, but they are {}", title_of(*problem.b.format));
  }
  problem.quantize_a = mode;
}

void set_bias(Case& problem, Type type, Shape shape) {
  const Shape& y = problem.y.shape;
  const auto fits = [](std::int64_t extent, std::int64_t of_y) {
    return extent == 1 || extent == of_y;
  };
  if (shape.size() > y.size() || !std::equal(shape.rbegin(), shape.rend(), y.rbegin(), fits)) {
    fail("the bias is {}, which does not broadcast to {}", to_string(shape), to_string(y));
  }
  problem.bias = Input{{type, std::move(shape)}, false, false, Normal{.seed = 3}};
}

void set_strides(Input& input, Shape strides) {
  if (strides.size() != input.shape.size()) {
    fail("{} needs {} strides, not {}", to_string(input.shape), input.shape.size(), strides.size());
  }
  if (input.trans) std::swap(strides.end()[-2], strides.end()[-1]);
  input.strides.clear();
  bool dense = true;
  std::int64_t step = 1;
  for (std::size_t axis = strides.size(); axis-- > 0 && input.elements() > 0;) {
    if (input.shape[axis] == 1) strides[axis] = step;  // it is never used
    dense = dense && strides[axis] == step;
    step *= input.shape[axis];
  }
  if (!dense) input.strides = std::move(strides);
  input.bytes();  // checks them
}

void set_layout(Case& problem, Layout layout) {
  problem.b.layout = layout;
  problem.b.storage();  // checks the shape
}

void make_cold(Case& problem) {
  if (problem.b.bytes_without_gaps() < kSmallestColdB) {
    fail("B needs {} KiB to be kept out of the caches", kSmallestColdB >> 10);
  }
  problem.cold = true;
}

std::vector<std::string> Outline::cells() const {
  using std::to_string;
  return {dtype,
          to_string(batch),
          to_string(size.m),
          to_string(size.n),
          to_string(size.k),
          trans_a ? "1" : "0",
          trans_b ? "1" : "0"};
}

std::string Outline::name() const {
  std::string text = fmt::format(
      "{}-{}{}x{}x{}", dtype, batch == 1 ? "" : fmt::format("{}x", batch), size.m, size.n, size.k);
  if (trans_a || trans_b) text += {'-', trans_a ? 't' : 'n', trans_b ? 't' : 'n'};
  return text;
}

std::string name_by_shape(const Case& problem) {
  std::string name = outline_of(problem).name() + (problem.bias ? "-bias" : "");
  if (problem.activation != Activation::none)
    name += fmt::format("-{}", name_of(problem.activation));
  return name;
}

Outline outline_of(const Case& problem) {
  const Geometry geometry = geometry_of(problem);
  const auto flag = [](const Input& input) { return input.trans && input.shape.size() > 1; };
  return {problem.b.is_quantized() ? problem.b.type_name() : problem.a.type_name(),
          geometry.batch,
          {geometry.m, geometry.n, geometry.k},
          flag(problem.a),
          flag(problem.b)};
}

double flops_of(const Case& problem) {
  return 2 * static_cast<double>(problem.y.elements()) *
         static_cast<double>(geometry_of(problem).k);
}

std::int64_t operand_bytes(const Case& problem) {
  return problem.a.bytes_without_gaps() + problem.b.bytes_without_gaps() + problem.y.bytes() +
         (problem.bias ? problem.bias->bytes() : 0);
}

Metric::Unit operation_unit(const Case& problem) {
  const bool in_integers = problem.b.is_quantized() && problem.quantize_a != Quantization::none;
  return in_integers ? Metric::Unit::integer_ops : Metric::Unit::flops;
}

Metric metric_of(const Case& problem) {
  if (problem.metric) return *problem.metric;
  const Geometry geometry = geometry_of(problem);
  if (std::min(geometry.m, geometry.n) <= (problem.cold ? kFewRows : 1)) {
    return {Metric::Unit::bytes, static_cast<double>(operand_bytes(problem))};
  }
  return {operation_unit(problem), flops_of(problem)};
}

Type parse_type(std::string_view name) {
  std::string word = fold(name);
  if (word.starts_with("torch.")) word.erase(0, word.find('.') + 1);
  if (lower_case(name).ends_with("_r")) word.pop_back();  // BLAS's "real"
  if (word == "f32" || word == "fp32" || word == "float32" || word == "float" || word == "single" ||
      word == "s")
    return Type::f32;
  if (word == "f16" || word == "fp16" || word == "float16" || word == "half" || word == "h")
    return Type::f16;
  if (word == "bf16" || word == "bfloat16") return Type::bf16;
  fail<Unsupported>("the type \"{}\" is not f32, f16 or bf16", shorten(name, 60));
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t extent : shape) {
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  }
  return "[" + text + "]";
}

}  // namespace tilemul::bench
