#include "core/call.hpp"

#include <algorithm>
#include <bit>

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
      : a(a_view, "a"), b(b_view, "b") {
    check_flags(options);
    a.permute(options.trans_a != 0, options.trans_batch_a != 0);
    b.permute(options.trans_b != 0, options.trans_batch_b != 0);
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
  Array b;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  int batch_rank;
  int rank;
  std::array<std::int64_t, TILEMUL_MAX_RANK> shape;

 private:
  std::string describe_both() const { return concat(describe(a), " and ", describe(b)); }

  void check_flags(const tilemul_matmul_options& options) const {
    a.require_strided();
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

  [[noreturn]] void refuse_depths(std::int64_t b_depth,
                                  const tilemul_matmul_options& options) const {
    const char* hint = "";
    if (b.rank > 1 && n == k) {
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

void require_broadcasts(const Array& bias, const Array& y) {
  bool fits = bias.rank <= y.rank;
  for (int back = 1; fits && back <= bias.rank; ++back) {
    const std::int64_t extent = extent_from_end(bias, back);
    fits = extent == 1 || extent == extent_from_end(y, back);
  }
  if (!fits) refuse(describe(bias), ", which does not broadcast to y's shape, ", y.dims());
}

bool is_exactly(const Array& bias, const Array& y) {
  if (bias.data != y.data || bias.type != y.type) return false;
  for (int back = 1; back <= y.rank; ++back) {
    if (stride_from_end(bias, back) != stride_from_end(y, back)) return false;
  }
  return true;
}

void check_addresses(const Operands& operands, const Array& y, const Array* bias,
                     const tilemul_matmul_options& options) {
  for (const Array* array : {&operands.a, &operands.b, &y, bias}) {
    if (array == nullptr) continue;
    array->require_data();
    require_outside_workspace(*array, options.workspace, options.workspace_size);
  }
  y.require_writable();
  require_no_self_overlap(y);
  require_disjoint(y, operands.a);
  require_disjoint(y, operands.b);
  if (bias != nullptr && !is_exactly(*bias, y)) require_disjoint(y, *bias);
}

// The matrix of an array that has Y's axes, which lack the one that a vector operand adds.
Matrix like_result(const Array& array, const Operands& operands) {
  const bool has_rows = operands.a.rank > 1;
  const bool has_columns = operands.b.rank > 1;
  return {array.data, array.type, has_rows ? stride_from_end(array, has_columns ? 2 : 1) : 0,
          has_columns ? stride_from_end(array, 1) : 0};
}

void fill_operands(Problem& problem, const Operands& operands, const Array& y, const Array* bias) {
  const Array& a = operands.a;
  const Array& b = operands.b;
  problem.m = operands.m;
  problem.n = operands.n;
  problem.k = operands.k;
  problem.a = {a.data, a.type, stride_from_end(a, 2), stride_from_end(a, 1)};
  problem.b = {b.data, b.type, stride_from_end(b, 2), stride_from_end(b, 1)};
  if (b.rank == 1) problem.b = problem.b.transposed();
  if (b.packed) problem.b = {b.data, b.type, 0, 0};
  problem.b_is_packed = b.packed;
  problem.y = like_result(y, operands);
  problem.has_bias = bias != nullptr;
  if (bias != nullptr) problem.bias = like_result(*bias, operands);
  for (int axis = 0; axis < operands.batch_rank; ++axis) {
    const int back = operands.batch_rank + 2 - axis;
    problem.batch.append({y.shape[axis],
                          {stride_from_end(a, back), stride_from_end(b, back), y.strides[axis],
                           bias != nullptr ? stride_from_end(*bias, y.rank - axis) : 0}});
  }
}

}  // namespace

int result_shape(const tilemul_view* a, const tilemul_view* b,
                 const tilemul_matmul_options& options, std::int64_t* shape) {
  const Operands operands(a, b, options);
  std::copy_n(operands.shape.begin(), operands.rank, shape);
  return operands.rank;
}

Problem make_problem(tilemul_device device, const tilemul_view* a, const tilemul_view* b,
                     const tilemul_view* y, const tilemul_matmul_options& options,
                     Addresses addresses) {
  const Operands operands(a, b, options);
  const Array result(y, "y");
  result.require_strided();
  for (const Array* array : {&operands.a, &operands.b, &result}) array->require_device(device);
  if (!std::ranges::equal(result.dims(), operands.dims())) {
    refuse(describe(operands.a), " and ", describe(operands.b), ", so y must be ", operands.dims(),
           ", but ", describe(result));
  }
  if (options.activation < 0 || options.activation >= kActivationCount) {
    refuse("activation is ", options.activation, ", outside 0 to ", kActivationCount - 1);
  }

  const auto check_and_reduce = [&](const Array* bias) {
    if (addresses == Addresses::checked) check_addresses(operands, result, bias, options);
    Problem problem;
    if (result.empty) return problem;
    // An empty sum is zero whatever alpha is, infinity included.
    problem.alpha = operands.k == 0 ? 1.0F : options.alpha;
    problem.beta = options.beta;
    problem.activation = static_cast<Activation>(options.activation);
    fill_operands(problem, operands, result, bias);
    problem.canonicalize();
    return problem;
  };
  if (options.bias == nullptr) return check_and_reduce(nullptr);

  const Array bias(options.bias, "bias");
  bias.require_strided();
  bias.require_device(device);
  require_broadcasts(bias, result);
  // By its bits: where the caller treats subnormals as zero, a comparison would too.
  const bool beta_is_zero = (std::bit_cast<std::uint32_t>(options.beta) << 1) == 0;
  return check_and_reduce(beta_is_zero ? nullptr : &bias);
}

Array make_weights(tilemul_device device, const tilemul_view* b,
                   const tilemul_pack_options& options) {
  Array weights(b, "b");
  if (weights.packed) refuse("b is already packed");
  weights.require_device(device);
  require_matrix_or_vector(weights);
  if (options.trans_batch_b != 0 && weights.rank < 3) {
    refuse(describe(weights), ", but trans_batch_b needs a rank of at least 3");
  }
  weights.permute(options.trans_b != 0, options.trans_batch_b != 0);
  return weights;
}

}  // namespace tilemul::core
