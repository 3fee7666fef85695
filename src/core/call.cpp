#include "core/call.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>

#include "core/overlap.hpp"

namespace tilemul::core {
namespace {

void require_matrix_or_vector(const Array& operand) {
  if (operand.rank == 0) refuse(operand.name, " has rank 0, but needs at least one axis");
}

// The extent or stride of the axis that is `back` from the end, as broadcasting sees it.
std::int64_t extent_from_end(const Array& array, int back) {
  return back <= array.rank ? array.shape[array.rank - back] : 1;
}
std::int64_t stride_from_end(const Array& array, int back) {
  return back <= array.rank ? array.strides[array.rank - back] : 0;
}

// op(a) and op(b), and the shape of their product.
struct Operands {
  Operands(const tilemul_view* a_view, const tilemul_view* b_view,
           const tilemul_matmul_options& options)
      : a(a_view, "a"), b(b_view, Weights::kB) {
    check_flags(options);
    if (options.trans_a != 0 || options.trans_batch_a != 0)
      a.permute(options.trans_a != 0, options.trans_batch_a != 0);
    b.apply_flags(options.trans_b != 0, options.trans_batch_b != 0);
    m = extent_from_end(a, 2);
    k = extent_from_end(a, 1);
    n = b.rank == 1 ? 1 : extent_from_end(b, 1);
    const std::int64_t b_depth = extent_from_end(b, b.rank == 1 ? 1 : 2);
    if (k != b_depth) refuse_depths(b_depth, options);
    broadcast_batches();
    rank = batch_rank;
    if (a.rank > 1) shape[rank++] = m;
    if (b.rank > 1) shape[rank++] = n;
  }

  List dims() const { return {shape.data(), static_cast<std::size_t>(rank)}; }

  Array a;
  Weights b;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  int batch_rank;
  int rank;
  std::array<std::int64_t, TILEMUL_MAX_RANK> shape;

 private:
  [[gnu::cold, gnu::noinline]] std::string describe_both() const {
    return concat(describe(a), " and ", describe(b));
  }

  void check_flags(const tilemul_matmul_options& options) const {
    a.require_unpacked();
    require_matrix_or_vector(a);
    require_matrix_or_vector(b);
    if (b.packed && (options.trans_b != 0 || options.trans_batch_b != 0)) {
      refuse("b is packed, so trans_b and trans_batch_b must be given when packing, and not here");
    }
    if ((options.trans_batch_a != 0 || options.trans_batch_b != 0) &&
        (a.rank != b.rank || a.rank < 3)) {
      refuse(describe_both(), ", but ",
             options.trans_batch_a != 0 ? "trans_batch_a" : "trans_batch_b",
             " needs equal ranks of at least 3");
    }
  }

  [[noreturn, gnu::cold, gnu::noinline]] void refuse_depths(
      std::int64_t b_depth, const tilemul_matmul_options& options) const {
    const char* hint = "";
    if (b.rank > 1 && n == k && !b.is_quantized()) {
      hint = options.trans_b != 0 ? " Is trans_b set by mistake?" : " Did you mean trans_b?";
    } else if (a.rank > 1 && m == b_depth) {
      hint = options.trans_a != 0 ? " Is trans_a set by mistake?" : " Did you mean trans_a?";
    }
    refuse(describe_both(), ", so the inner sizes are ", k, " and ", b_depth, ".", hint);
  }

  void broadcast_batches() {
    batch_rank = std::max({a.rank, b.rank, 2}) - 2;
    for (int axis = 0; axis < batch_rank; ++axis) {
      const std::int64_t of_a = extent_from_end(a, batch_rank + 2 - axis);
      const std::int64_t of_b = extent_from_end(b, batch_rank + 2 - axis);
      if (of_a != of_b && of_a != 1 && of_b != 1) {
        refuse(describe_both(), ", whose batch extents ", of_a, " and ", of_b, " do not broadcast");
      }
      shape[axis] = of_a == 1 ? of_b : of_a;
    }
  }
};

void require_broadcasts(const Array& bias, List shape, const char* whose) {
  bool fits = bias.rank <= std::ssize(shape);
  for (int back = 1; fits && back <= bias.rank; ++back) {
    const std::int64_t extent = extent_from_end(bias, back);
    fits = extent == 1 || extent == shape[shape.size() - back];
  }
  if (!fits) refuse(describe(bias), ", which does not broadcast to ", whose, ", ", shape);
}

// What both kinds of product ask of their options, their devices and the shape of y.
void check_call(tilemul_device device, const Operands& operands, const Array& y, List y_shape,
                const tilemul_matmul_options& options) {
  y.require_unpacked();
  operands.a.require_device(device);
  operands.b.for_each_array([&](const Array& array) { array.require_device(device); });
  y.require_device(device);
  // A predicate keeps this from calling memcmp for a few numbers.
  if (!std::ranges::equal(y.dims(), y_shape, std::equal_to<>())) {
    refuse(describe(operands.a), " and ", describe(operands.b), ", so y must be ", y_shape,
           ", but ", describe(y));
  }
  if (options.activation < 0 || options.activation >= kActivationCount) {
    refuse("activation is ", options.activation, ", outside 0 to ", kActivationCount - 1);
  }
  if (options.quantize_a < 0 || options.quantize_a >= kQuantizeACount) {
    refuse("quantize_a is ", options.quantize_a, ", outside 0 to ", kQuantizeACount - 1);
  }
  if (options.reserved != 0) refuse("options.reserved is ", options.reserved, ", but must be 0");
  const auto mode = static_cast<QuantizeA>(options.quantize_a);
  if (mode == QuantizeA::int8 && !operands.b.is_quantized()) {
    refuse("quantize_a is int8, which needs quantised weights, but b is ", type_name(operands.b));
  }
  if (mode == QuantizeA::int8 && !operands.b.format->is_integer) {
    refuse("quantize_a is int8, which needs weights of integers, but b is ", type_name(operands.b),
           ". Did you mean auto?");
  }
  if (mode == QuantizeA::mxfp4 && operands.b.source->dtype != TILEMUL_MXFP4) {
    refuse("quantize_a is mxfp4, which needs MXFP4 weights, but b is ", type_name(operands.b));
  }
}

// The bias, which is checked even if the call must not read it.
class Bias {
 public:
  Bias(tilemul_device device, const tilemul_matmul_options& options, List shape,
       const char* whose) {
    if (options.bias == nullptr) return;
    const Array& bias = given_.emplace(options.bias, "bias");
    bias.require_unpacked();
    bias.require_device(device);
    require_broadcasts(bias, shape, whose);
    // By its bits: where the caller treats subnormals as zero, a comparison would too.
    if ((std::bit_cast<std::uint32_t>(options.beta) << 1) == 0) given_.reset();
  }

  const Array* to_read() const { return given_ ? &*given_ : nullptr; }

 private:
  std::optional<Array> given_;
};

bool is_exactly(const Array& bias, const Array& y) {
  if (bias.data != y.data || bias.type != y.type) return false;
  for (int back = 1; back <= y.rank; ++back) {
    if (stride_from_end(bias, back) != stride_from_end(y, back)) return false;
  }
  return true;
}

// `others` are further inputs, which may be null.
void check_addresses(const Operands& operands, const Array& y,
                     std::initializer_list<const Array*> others,
                     const tilemul_matmul_options& options) {
  const auto check = [&](const Array& array) {
    array.require_data();
    if (options.workspace != nullptr)
      require_outside_workspace(array, options.workspace, options.workspace_size);
  };
  const auto check_input = [&](const Array& input) {
    check(input);
    require_disjoint(y, input);
  };
  check(y);
  y.require_writable();
  require_no_self_overlap(y);
  check_input(operands.a);
  operands.b.for_each_array(check_input);
  for (const Array* other : others) {
    if (other != nullptr) check_input(*other);
  }
}

// The matrix of an array that has Y's axes, which lack the one that a vector operand adds.
Matrix like_result(const Array& array, const Operands& operands) {
  const bool has_rows = operands.a.rank > 1;
  const bool has_columns = operands.b.rank > 1;
  return {array.data, array.type, has_rows ? stride_from_end(array, has_columns ? 2 : 1) : 0,
          has_columns ? stride_from_end(array, 1) : 0};
}

// All but y, the bias and the batch.
void fill_factors(Problem& problem, const Operands& operands,
                  const tilemul_matmul_options& options) {
  const Array& a = operands.a;
  const Weights& b = operands.b;
  problem.m = operands.m;
  problem.n = operands.n;
  problem.k = operands.k;
  // An empty sum is zero whatever alpha is, infinity included.
  problem.alpha = operands.k == 0 ? 1.0F : options.alpha;
  problem.beta = options.beta;
  problem.activation = static_cast<Activation>(options.activation);
  problem.flush_subnormals = options.flush_subnormals != 0;
  problem.a = {a.data, a.type, stride_from_end(a, 2), stride_from_end(a, 1)};
  problem.narrow_columns = b.packed && packed_layout_of(*b.source).is_plain() ? operands.n : 0;
  problem.b_is_packed = b.packed && !problem.is_narrow();
  if (b.is_quantized()) {
    if (operands.k == 0) return;  // then the type of the weights is of no account
    problem.quantized = b.quantized_matrix();
    problem.quantize_a = static_cast<QuantizeA>(options.quantize_a);
    return;
  }
  if (options.quantize_a == TILEMUL_QUANTIZE_A_AUTO && b.type == Type::bf16 && a.type != b.type) {
    problem.quantize_a = QuantizeA::automatic;
  }
  problem.b = {b.data, b.type, stride_from_end(b, 2), stride_from_end(b, 1)};
  if (b.rank == 1) problem.b = problem.b.transposed();
  if (problem.b_is_packed) problem.b = {b.data, b.type, 0, 0};
}

void fill_result(Problem& problem, const Operands& operands, const Array& y, const Array* bias) {
  const Weights& b = operands.b;
  problem.y = like_result(y, operands);
  problem.has_bias = bias != nullptr;
  if (bias != nullptr) problem.bias = like_result(*bias, operands);
  for (int axis = 0; axis < operands.batch_rank; ++axis) {
    const int back = operands.batch_rank + 2 - axis;
    problem.batch.append({y.shape[axis],
                          {.a = stride_from_end(operands.a, back),
                           .b = stride_from_end(b, back),
                           .y = y.strides[axis],
                           .bias = bias != nullptr ? stride_from_end(*bias, y.rank - axis) : 0,
                           .scales = b.scales ? stride_from_end(*b.scales, back) : 0,
                           .modifiers = b.modifiers ? stride_from_end(*b.modifiers, back) : 0}});
  }
}

// `rows` is the option a_rows, or null.
void check_gather_shapes(const Operands& operands, const Array& index, const Array* rows) {
  if (operands.a.rank != 2) refuse(describe(operands.a), ", but must have two axes");
  if (operands.b.rank != 3) {
    refuse(describe(operands.b), ", but must have three axes, of which the first is the experts");
  }
  if (rows != nullptr && rows->rank != 1) refuse(describe(*rows), ", but must have one axis");
  const std::int64_t m = rows != nullptr ? rows->shape[0] : operands.m;
  if (index.rank != 1 || index.shape[0] != m) {
    refuse(describe(rows != nullptr ? *rows : operands.a), ", so index must be [", m, "], but ",
           describe(index));
  }
}

Array index_array(const tilemul_view* view, const char* name, tilemul_device device) {
  Array index(view, name, Accepts::index);
  index.require_unpacked();
  index.require_device(device);
  return index;
}

Index entries_of(const Array& index) {
  return {index.data, index.strides[0], index.source->dtype == TILEMUL_I64};
}

// Each entry must pick one of the `count` `things` that `operand` has.
template <class Operand>
void require_in_range(const Array& index, const Operand& operand, std::int64_t count,
                      const char* things) {
  const Index entries = entries_of(index);
  for (std::int64_t row = 0; row < index.shape[0]; ++row) {
    if (entries[row] < 0 || entries[row] >= count) {
      refuse(index.name, "[", row, "] is ", entries[row], ", but ", describe(operand),
             ", which has ", count, " ", things);
    }
  }
}

}  // namespace

int result_shape(const tilemul_view* a, const tilemul_view* b,
                 const tilemul_matmul_options& options, std::int64_t* shape) {
  const Operands operands(a, b, options);
  std::copy_n(operands.shape.begin(), operands.rank, shape);
  return operands.rank;
}

// Flattened: calls between the checks would cost a tiny product as much as the checks do.
[[gnu::flatten]] Problem make_problem(tilemul_device device, const tilemul_view* a,
                                      const tilemul_view* b, const tilemul_view* y,
                                      const tilemul_matmul_options& options, Addresses addresses) {
  if (options.a_rows != nullptr) refuse("a_rows is set, but only gather_matmul takes it");
  const Operands operands(a, b, options);
  const Array result(y, "y");
  check_call(device, operands, result, operands.dims(), options);
  const Bias given_bias(device, options, result.dims(), "y's shape");
  const Array* bias = given_bias.to_read();
  if (addresses == Addresses::checked) {
    const bool accumulates = bias != nullptr && is_exactly(*bias, result);
    check_addresses(operands, result, {accumulates ? nullptr : bias}, options);
  }
  Problem problem;
  if (result.empty) return problem;
  fill_factors(problem, operands, options);
  fill_result(problem, operands, result, bias);
  problem.canonicalize();
  return problem;
}

Gather make_gather(tilemul_device device, const tilemul_view* a, const tilemul_view* b,
                   const tilemul_view* index, const tilemul_view* y,
                   const tilemul_matmul_options& options, Addresses addresses) {
  if (options.trans_batch_a != 0 || options.trans_batch_b != 0) {
    refuse(options.trans_batch_a != 0 ? "trans_batch_a" : "trans_batch_b",
           " is set, but a has no batch here");
  }
  const Operands operands(a, b, options);
  const Array result(y, "y");
  const Array choices = index_array(index, "index", device);
  std::optional<Array> given_rows;
  const Array* rows = options.a_rows != nullptr
                          ? &given_rows.emplace(index_array(options.a_rows, "a_rows", device))
                          : nullptr;
  check_gather_shapes(operands, choices, rows);
  const std::int64_t m = choices.shape[0];
  check_call(device, operands, result, std::array{m, operands.n}, options);

  const std::array bias_shape{operands.b.shape[0], operands.n};
  const Bias given_bias(device, options, bias_shape, "the experts and columns");
  const Array* bias = given_bias.to_read();
  Gather gather;
  gather.experts = operands.b.shape[0];
  gather.expert_of = entries_of(choices);
  if (rows != nullptr) gather.a_row_of = entries_of(*rows);
  if (addresses == Addresses::checked) {
    check_addresses(operands, result, {bias, &choices, rows}, options);
    if (device.type == TILEMUL_DEVICE_CPU) {
      require_in_range(choices, operands.b, gather.experts, "experts");
      if (rows != nullptr) require_in_range(*rows, operands.a, operands.m, "rows");
    }
  }
  if (result.empty) return gather;

  Problem& problem = gather.problem;
  fill_factors(problem, operands, options);
  problem.m = m;
  problem.y = like_result(result, operands);
  gather.expert_strides.b = operands.b.strides[0];
  gather.expert_strides.scales = operands.b.scale_stride(0);
  gather.expert_strides.modifiers = operands.b.modifier_stride(0);
  if (bias != nullptr) {
    problem.has_bias = true;
    problem.bias = {bias->data, bias->type, 0, stride_from_end(*bias, 1)};
    gather.expert_strides.bias = stride_from_end(*bias, 2);
  }
  // One row of the product may be any row of a, so a's stride still counts.
  const std::int64_t a_row_stride = problem.a.row_stride;
  problem.mark_unit_axes();
  if (rows != nullptr) problem.a.row_stride = a_row_stride;
  return gather;
}

Weights make_weights(tilemul_device device, const tilemul_view* b,
                     const tilemul_pack_options& options) {
  Weights weights(b, Weights::kB);
  if (weights.packed) refuse("b is already packed");
  weights.for_each_array([&](const Array& array) { array.require_device(device); });
  require_matrix_or_vector(weights);
  if (options.trans_batch_b != 0 && weights.rank < 3) {
    refuse(describe(weights), ", but trans_batch_b needs a rank of at least 3");
  }
  weights.apply_flags(options.trans_b != 0, options.trans_batch_b != 0);
  return weights;
}

}  // namespace tilemul::core
