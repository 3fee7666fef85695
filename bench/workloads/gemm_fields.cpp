#include "bench/workloads/gemm_fields.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

using Names = std::initializer_list<std::string_view>;

// Letter case, spaces, hyphens and underscores make no difference.
const Names kM{"M", "sizem"};
const Names kN{"N", "sizen"};
const Names kK{"K", "sizek"};
const Names kBatch{"batch", "batch_count", "batch_size", "batches"};
const Names kType{"dtype", "data_type", "precision", "q_dtype_w"};
const Names kResultType{"outdtype", "d_type", "y_dtype"};
const Names kBias{"bias", "bias_vector"};
const Names kActivation{"activation", "activation_type"};
const Names kScaled{"scaleAB", "scaleA", "scaleB", "scaleC", "scaleD", "scaleAlpha_vector"};
const Names kExtras{"grouped_gemm", "gradient", "use_e", "amaxD"};
const Names kOthers{"name",   "unique_name", "tag",        "subworkload", "alpha", "beta",
                    "c_type", "bias_type",   "quantize_a", "ldd",         "ldc",   "calls"};

// The fields of one input.
struct Side {
  Names trans;
  std::string_view type;
  std::string_view leading;
  std::string_view stride;
};
const Side kSideA{{"trans_a", "tA", "a_t", "transpose_a"}, "a_type", "lda", "stride_a"};
const Side kSideB{{"trans_b", "tB", "b_t", "transpose_b"}, "b_type", "ldb", "stride_b"};

std::optional<bool> read_trans(const Json& fields, const Side& side) {
  const std::optional<Json> value = fields.find_any(side.trans);
  if (!value) return std::nullopt;
  const std::string word = value->is_string() ? fold(value->text()) : "";
  if (word == "t" || word == "c") return true;  // C conjugates too, which real types ignore
  if (word == "n") return false;
  try {
    return value->flag();
  } catch (const InputError&) {
    value->reject("N, T, 0 or 1");
  }
}

std::int64_t read_count(const Json& value) {
  if (value.integer() < 0) value.reject("0 or more");
  return value.integer();
}

std::int64_t read_size(const Json& fields, Names names) {
  const std::optional<Json> value = fields.find_any(names);
  return read_count(value ? *value : fields.at(*names.begin()));
}

bool is_set(const std::optional<Json>& value) {
  if (!value) return false;
  const std::string word = value->is_string() ? fold(value->text()) : value->flag() ? "1" : "0";
  return word != "0" && word != "false" && word != "no" && word != "none";
}

class GemmReader {
 public:
  // Column-major D = op(A) op(B) is row-major D' = op(B)' op(A)', so the inputs trade places.
  GemmReader(const Json& fields, const Convention& convention, Listing& listing)
      : fields_(fields),
        convention_(convention),
        listing_(listing),
        left_(convention.column_major ? kSideB : kSideA),
        right_(convention.column_major ? kSideA : kSideB),
        size_{read_size(fields, kM), read_size(fields, kN), read_size(fields, kK)} {
    if (convention.column_major) std::swap(size_.m, size_.n);
    if (const std::optional<Json> batch = fields.find_any(kBatch)) batch_ = read_count(*batch);
  }

  Case read() {
    refuse_extras();
    const WeightFormat* format = find_format(type_of(right_));
    Case problem = format != nullptr ? quantized_product(*format) : float_product();
    if (const auto mode = fields_.find("quantize_a")) set_mode(problem, parse_mode(mode->text()));
    if (const std::optional<Json> type = result_type()) problem.y.type = parse_type(type->text());
    read_epilogue(problem);
    const std::optional<Json> leading = fields_.find("ldd");
    if (leading && size_.m > 1 && leading->integer() > size_.n) {
      listing_.note("some entries pad the rows of Y; they run with a dense Y");
    }
    if (convention_.column_major) {
      listing_.note("it is column-major, so M and N, and A and B, trade places");
    }
    problem.name = name_by_shape(problem);
    if (const auto calls = fields_.find("calls")) problem.calls = read_count(*calls);
    if (const auto tag = fields_.find_any({"tag", "subworkload"})) problem.tag = tag->text();
    return problem;
  }

 private:
  // "d_type" and "dtype" fold to the same word. Only BLAS's lists have the first, beside "a_type".
  bool has_operand_types() const { return fields_.find("a_type") || fields_.find("b_type"); }
  std::optional<Json> result_type() const {
    return has_operand_types() ? fields_.find_any(kResultType)
                               : fields_.find_any({"outdtype", "y_dtype"});
  }

  std::string type_of(const Side& side) {
    std::optional<Json> type = fields_.find(side.type);
    if (!type) type = fields_.find("q_dtype_w");
    if (!type) type = has_operand_types() ? fields_.find("precision") : fields_.find_any(kType);
    if (type) return type->text();
    if (!convention_.dtype.empty()) return convention_.dtype;
    listing_.note("entries without a type run as f32; --dtype gives another");
    return "f32";
  }

  Case quantized_product(const WeightFormat& format) const {
    const std::string title = title_of(format);
    if (batch_ != 1) fail<Unsupported>("batches of {} weights are not benchmarked", title);
    if (read_trans(fields_, left_).value_or(false) || !read_trans(fields_, right_).value_or(true)) {
      fail<Unsupported>("{} products must be NT", title);
    }
    if (size_.k % format.block != 0) {
      fail<Unsupported>("K is {}, no multiple of {}", size_.k, format.block);
    }
    Case problem = quantized_case("", format, size_);
    if (is_mxfp4(&format)) problem.quantize_a = convention_.quantize_a;
    return problem;
  }

  Case float_product() {
    const Type a_type = parse_type(type_of(left_));
    std::optional<bool> trans_b = read_trans(fields_, right_);
    if (!trans_b) trans_b = convention_.trans_b;
    if (!trans_b)
      listing_.note("entries without a layout have B as [K, N]; --trans-b gives [N, K]");
    Case problem = gemm_case("", a_type, size_, read_trans(fields_, left_).value_or(false),
                             trans_b.value_or(false));
    problem.b.type = parse_type(type_of(right_));
    lay_out(problem.a, left_);
    lay_out(problem.b, right_);
    if (batch_ != 1 && problem.a.shape.size() == 2 && problem.b.shape.size() == 2) {
      fail<Unsupported>("all {} products of the batch have the same inputs", batch_);
    }
    problem.y.shape = geometry_of(problem).y_shape;
    return problem;
  }

  // Adds the batch axis, unless a stride of 0 shares one matrix, and any padding.
  void lay_out(Input& input, const Side& side) {
    const std::int64_t rows = input.shape[0];
    const std::int64_t columns = input.shape[1];
    std::int64_t leading = columns;
    if (const std::optional<Json> value = fields_.find(side.leading); value && rows > 1) {
      leading = value->integer();
      if (leading < columns && !convention_.column_major)
        value->reject(fmt::format("at least {}", columns));
      if (leading < columns)
        listing_.note("a leading dimension that is too short is raised, as rocblas-bench does");
      leading = std::max(leading, columns);
    }
    Shape strides = input.trans ? Shape{1, leading} : Shape{leading, 1};
    const std::optional<Json> stride = fields_.find(side.stride);
    if (batch_ != 1 && (!stride || stride->integer() != 0)) {
      const Tensor padded{input.type, {rows, leading}};
      input.shape.insert(input.shape.begin(), batch_);
      strides.insert(strides.begin(), stride ? read_count(*stride) : padded.elements());
    }
    set_strides(input, strides);
  }

  void refuse_extras() const {
    for (const std::string_view name : kScaled) {
      if (is_set(fields_.find(name))) fail<Unsupported>("it has scales ({})", name);
    }
    for (const std::string_view name : kExtras) {
      if (is_set(fields_.find(name))) fail<Unsupported>("it is no plain product ({})", name);
    }
  }

  Type type_or(std::string_view key, Type fallback) const {
    const std::string name = fields_.text_or(key, "default");
    return fold(name) == "default" ? fallback : parse_type(name);
  }

  // BLAS's beta scales a whole matrix, C, which is a bias of Y's shape.
  void read_epilogue(Case& problem) const {
    if (const std::optional<Json> alpha = fields_.find("alpha"))
      problem.alpha = read_factor(*alpha);
    const std::optional<Json> beta = fields_.find("beta");
    const std::optional<Json> vector = fields_.find_any(kBias);
    const bool adds_c = beta && read_factor(*beta) != 0;
    if (vector && vector->flag()) {
      if (adds_c) fail<Unsupported>("it adds both a bias and beta * C");
      set_bias(problem, type_or("bias_type", problem.y.type), {size_.n});
    } else if (adds_c) {
      set_bias(problem, type_or("c_type", problem.y.type), problem.y.shape);
      problem.beta = read_factor(*beta);
    }
    if (const std::optional<Json> activation = fields_.find_any(kActivation)) {
      const std::string word = fold(activation->text());
      // The GELU of hipBLASLt and cuBLASLt is the approximation by tanh.
      const bool by_tanh = convention_.column_major && word == "gelu";
      problem.activation = by_tanh           ? Activation::gelu_tanh
                           : word == "swish" ? Activation::silu
                                             : parse_activation(activation->text());
    }
  }

  const Json& fields_;
  const Convention& convention_;
  Listing& listing_;
  const Side& left_;
  const Side& right_;
  GemmSize size_;
  std::int64_t batch_ = 1;
};

std::set<std::string> all_fields() {
  std::set<std::string> fields;
  const auto add = [&](Names names) {
    for (const std::string_view name : names) fields.insert(fold(name));
  };
  for (const Names names :
       {kM, kN, kK, kBatch, kType, kResultType, kBias, kActivation, kScaled, kExtras, kOthers}) {
    add(names);
  }
  for (const Side* side : {&kSideA, &kSideB}) {
    add(side->trans);
    add({side->type, side->leading, side->stride});
  }
  return fields;
}

std::string own_name(const Json& fields) {
  return fields.text_or("name", fields.text_or("unique_name", ""));
}

}  // namespace

bool is_gemm_field(std::string_view name) {
  static const std::set<std::string> fields = all_fields();
  return fields.contains(fold(name));
}

Case read_gemm(const Json& fields, const Convention& convention, Listing& listing) {
  return GemmReader(fields, convention, listing).read();
}

void add_gemm(const Json& fields, const Convention& convention, Listing& listing) {
  const auto size = [&](Names names) {
    const std::optional<Json> value = fields.find_any(names);
    return value && !value->is_array() && !value->is_object() ? shorten(value->text(), 20) : "?";
  };
  listing.add(
      fields, own_name(fields),
      [&](const Json& entry) { return read_gemm(entry, convention, listing); },
      fmt::format("{}x{}x{} on line {}", size(kM), size(kN), size(kK), fields.line()));
}

}  // namespace tilemul::bench
