// One product to check and time. Every reader yields these, and nothing later knows about files.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bench/workloads/block_storage.hpp"
#include "formats/dtype.hpp"

namespace tilemul::bench {

using formats::Type;
using Shape = std::vector<std::int64_t>;

// The ways to fill an input. docs/shape-lists.md gives the formulas.
struct Normal {
  std::uint64_t seed = 0;
  double scale = 0.1;
};
struct Uniform {
  std::uint64_t seed = 0;
  double scale = 1;
};
struct Cycle {
  std::vector<float> values;
};
struct Linspace {
  double start = 0;
  double end = 0;
};
struct Waves {
  double sin_step = 0;
  double cos_step = 0;
  double scale = 1;
  double offset = 0;
  std::int64_t nan_start = 0;
  std::int64_t nan_count = 0;
};
using Fill = std::variant<Normal, Uniform, Cycle, Linspace, Waves>;

// An array, as it is stored.
struct Tensor {
  Type type = Type::f32;
  Shape shape;
  // If set, it is an [N, K] matrix of quantised weights, whose values `type` holds.
  const WeightFormat* format = nullptr;
  Layout layout = Layout::gguf;  // of those
  Shape strides = {};            // in elements, and not negative; none means dense and row-major

  std::int64_t elements() const;  // throws InputError if the size overflows
  std::int64_t bytes() const;     // from the first element to the last, with any gaps
  std::int64_t bytes_without_gaps() const;
  const char* type_name() const { return format != nullptr ? format->name : name_of(type); }
  bool is_quantized() const { return format != nullptr; }
  BlockStorage storage() const;  // for quantised weights only
};

struct Input : Tensor {
  bool trans = false;
  bool trans_batch = false;
  Fill fill;

  // MXFP4 is quantised from the fill. Searching for the scales of other formats takes too long, so
  // they are random blocks, with the seed and the scale of a Normal fill.
  bool is_random_blocks() const { return is_quantized() && !is_mxfp4(format); }
};

// What the table's rate counts, and how much of it one call does.
struct Metric {
  enum class Unit { flops, integer_ops, bytes };
  Unit unit = Unit::flops;
  double per_call = 0;
};

// What becomes of A before it meets the weights. The first four are the library's modes, and the
// others are ggml's variants of int8. docs/method.md defines them.
enum class Quantization { none, int8, mxfp4, automatic, q8_0, q8_1, q8_k };

// How many values along K are rounded together.
constexpr std::int64_t block_of(Quantization quantization) {
  return quantization == Quantization::q8_k ? 256 : kBlockSize;
}

const char* name_of(Quantization quantization);
Quantization parse_mode(std::string_view name);          // one of the library's; throws InputError
Quantization parse_quantization(std::string_view name);  // ggml's too

// In the order of the library's, which the reference must not depend on.
enum class Activation { none, relu, gelu, gelu_tanh, silu, sigmoid, tanh };

const char* name_of(Activation activation);
Activation parse_activation(std::string_view name);  // throws Unsupported

// A problem's own rule: every element is within absolute + relative * |reference|.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// Y = activation(alpha * op(A) @ op(B) + beta * bias)
struct Case {
  std::string name;
  std::string tag;  // the model or group, where the file gives one
  Input a{{}, false, false, Normal{.seed = 1}};
  Input b{{}, false, false, Normal{.seed = 2}};
  Tensor y;
  float alpha = 1;
  std::optional<Input> bias = std::nullopt;  // dense, and without flags
  float beta = 1;
  Activation activation = Activation::none;
  std::optional<Metric> metric;
  Quantization quantize_a = Quantization::none;
  std::optional<Tolerance> tolerance = std::nullopt;
  bool cold = false;       // B is to come from memory, and not from a cache
  bool scored = true;      // it counts in the geometric means
  std::int64_t calls = 1;  // how often its list has it
};

// Where element (batch..., outer, k) of an input lies. `outer` is A's row or B's column.
struct Strides {
  Shape batch;  // one for each of Y's batch axes; 0 where the input is broadcast
  std::int64_t outer = 0;
  std::int64_t depth = 0;
};

// A case with its flags and broadcasting worked out. The library has its own code for this, which
// the reference must not share.
struct Geometry {
  Shape batch_shape;
  std::int64_t batch = 1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 0;
  Strides a;
  Strides b;
  Shape y_shape;
};

// Throws InputError if A and B cannot be multiplied, or if a size overflows.
Geometry geometry_of(const Case& problem);

struct GemmSize {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
};

// A product of two matrices of one type.
Case gemm_case(std::string name, Type type, GemmSize size, bool trans_a, bool trans_b);

// A times quantised weights, both of unit variance. With MXFP4, A and Y are bf16 and the layout is
// the standard one. With the others they are f32, as in llama.cpp.
Case quantized_case(std::string name, const WeightFormat& format, GemmSize size);

// A times weights stored [N, K], of a format or of a type that parse_type() accepts.
Case layer_case(std::string name, std::string_view dtype, GemmSize size);

// Whether the mode bears on B: any does on quantised weights, and `automatic` on bf16 too.
bool bears_on(Quantization mode, const Tensor& b);

// Does nothing unless the mode bears on B. Throws InputError if B's format does not allow it.
void set_mode(Case& problem, Quantization mode);

// Gives the case a normal bias. Throws InputError unless the shape broadcasts to Y's.
void set_bias(Case& problem, Type type, Shape shape);

// Stores op(input) with these strides, one for each of its axes. They are dropped if they are
// dense.
void set_strides(Input& input, Shape strides);

// In bytes. A smaller B would need many thousands of copies to outgrow the caches.
inline constexpr std::int64_t kSmallestColdB = 256 << 10;

// These throw InputError if B's shape does not allow it.
void set_layout(Case& problem, Layout layout);
void make_cold(Case& problem);

// What `list` shows of a case, and what identifies it across tools.
struct Outline {
  std::string dtype;  // A's, or the format of quantised weights
  std::int64_t batch = 1;
  GemmSize size;
  bool trans_a = false;  // a flag on an operand of rank 1 has no effect, and is not shown
  bool trans_b = false;

  static constexpr std::array kColumns{"dtype", "batch", "m", "n", "k", "trans_a", "trans_b"};
  std::vector<std::string> cells() const;
  std::string name() const;  // "bf16-8x16x4096x4096-nt"
};
Outline outline_of(const Case& problem);

// For an entry that has no name: its outline's, and its epilogue.
std::string name_by_shape(const Case& problem);

double flops_of(const Case& problem);
std::int64_t operand_bytes(const Case& problem);  // what a call must read and write

// What its multiplications and additions are counted in.
Metric::Unit operation_unit(const Case& problem);

// The case's own metric, or else bytes for a product with a vector or for a few rows on cold
// weights, and operations for any other.
Metric metric_of(const Case& problem);

// Accepts f32, fp32, Float_32, torch.float32, f32_r and so on. Throws Unsupported for any other
// type.
Type parse_type(std::string_view name);

std::string to_string(const Shape& shape);  // "[2, 3]"

}  // namespace tilemul::bench
