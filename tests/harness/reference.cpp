#include "harness/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>
#include <sstream>

namespace tilemul::test {
namespace {

constexpr double kUlp = 0x1p-23;         // of f32, relative, at most
constexpr double kSubnormal = 0x1p-149;  // f32's smallest step

// Rounding errors of terms with mixed signs add up to about half an ulp of |a| |b|, whatever K is.
constexpr double kSumUlps = 8;
constexpr double kActivationUlps = 4;
constexpr double kSteepestActivation = 1.13;

// op(X) as a batch of matrices.
struct Matrices {
  Shape batch;
  Shape batch_strides;
  Shape matrix;
  Shape matrix_strides;
};

enum class Factor { left, right };

Matrices apply_flags(const Shape& stored, bool trans, bool trans_batch, Factor side) {
  if (stored.size() == 1) {
    return {{}, {}, side == Factor::left ? Shape{1, stored[0]} : Shape{stored[0], 1}, {1, 1}};
  }
  const auto permuted = [&](Shape axes) {
    if (trans_batch) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
    if (trans) std::swap(axes.end()[-1], axes.end()[-2]);
    return axes;
  };
  const Shape shape = permuted(stored);
  const Shape strides = permuted(dense_strides(stored));
  return {{shape.begin(), shape.end() - 2},
          {strides.begin(), strides.end() - 2},
          {shape.end() - 2, shape.end()},
          {strides.end() - 2, strides.end()}};
}

Matrices op_a(const Product& product) {
  return apply_flags(product.a.shape, product.trans_a, product.trans_batch_a, Factor::left);
}

Matrices op_b(const Product& product) {
  return apply_flags(product.b_shape(), product.trans_b, product.trans_batch_b, Factor::right);
}

Shape broadcast(Shape x, Shape y) {
  if (x.size() < y.size()) x.swap(y);
  for (std::int64_t back = 1; back <= std::ssize(y); ++back) {
    if (x.end()[-back] == 1) x.end()[-back] = y.end()[-back];
  }
  return x;
}

std::vector<std::int64_t> broadcast_offsets(const Shape& shape, const Shape& strides,
                                            const Shape& to) {
  Shape stretched(to.size(), 0);
  for (std::int64_t back = 1; back <= std::ssize(shape); ++back) {
    if (shape.end()[-back] != 1) stretched.end()[-back] = strides.end()[-back];
  }
  return offsets(to, stretched);
}

// Adds a @ b to `sums`, and sets `norms` to |row of a| |column of b|, which bounds a partial sum.
void multiply(const double* a, const Matrices& a_form, const double* b, const Matrices& b_form,
              double* sums, double* norms) {
  const std::int64_t m = a_form.matrix[0];
  const std::int64_t k = a_form.matrix[1];
  const std::int64_t n = b_form.matrix[1];
  std::vector<double> dense_b(k * n);
  std::vector<double> column_squares(n);
  for (std::int64_t p = 0; p < k; ++p) {
    for (std::int64_t j = 0; j < n; ++j) {
      const double value = b[p * b_form.matrix_strides[0] + j * b_form.matrix_strides[1]];
      dense_b[p * n + j] = value;
      column_squares[j] += value * value;
    }
  }
  for (std::int64_t i = 0; i < m; ++i) {
    double row_squares = 0;
    for (std::int64_t p = 0; p < k; ++p) {
      const double value = a[i * a_form.matrix_strides[0] + p * a_form.matrix_strides[1]];
      row_squares += value * value;
      for (std::int64_t j = 0; j < n; ++j) sums[i * n + j] += value * dense_b[p * n + j];
    }
    for (std::int64_t j = 0; j < n; ++j) {
      norms[i * n + j] = std::sqrt(row_squares * column_squares[j]);
    }
  }
}

// In forms that keep their accuracy in the tails.
double activate(Activation activation, double x) {
  const auto sigmoid = [](double t) { return 1 / (1 + std::exp(-t)); };
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu: return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case Activation::gelu_tanh:
      return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case Activation::silu: return x * sigmoid(x);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::tanh: return std::tanh(x);
  }
  return kNan;
}

// What moving the argument and the result by a few ulp each would do.
double activation_slack(Activation activation, double x, double y) {
  if (activation == Activation::none || activation == Activation::relu) return 0;
  constexpr double kStep = 1e-7;
  const double sensitivity = std::abs(activate(activation, x * (1 + kStep)) - y) / kStep;
  // x times a subnormal factor has that factor's error. By |x| = 128 the factor is long since 0.
  const double underflow = kSubnormal * std::clamp(std::abs(x), 1.0, 128.0);
  return kActivationUlps * (kUlp * (std::abs(y) + sensitivity) + underflow);
}

// Multiples of 1/4, or not finite.
bool is_coarse(double value) {
  return !(std::abs(value) < 0x1p40) ||
         static_cast<double>(static_cast<std::int64_t>(value * 4)) == value * 4;
}

bool is_whole(const Array& array) {
  return std::all_of(array.values.begin(), array.values.end(),
                     [](double value) { return is_coarse(value / 4); });
}

Reference float_reference(const Product& product) {
  const Matrices a = op_a(product);
  const Matrices b = op_b(product);
  const Shape shape = reference_shape(product);
  const std::int64_t count = element_count(shape);
  std::vector<double> values(count);
  std::vector<double> norms(count);
  const bool has_terms = count > 0 && a.matrix[1] > 0;
  if (has_terms) {
    const Shape batch = broadcast(a.batch, b.batch);
    const auto a_offsets = broadcast_offsets(a.batch, a.batch_strides, batch);
    const auto b_offsets = broadcast_offsets(b.batch, b.batch_strides, batch);
    const std::int64_t matrix_size = a.matrix[0] * b.matrix[1];
    for (std::int64_t i = 0; i < std::ssize(a_offsets); ++i) {
      multiply(&product.a.values[a_offsets[i]], a, &product.b.values[b_offsets[i]], b,
               &values[i * matrix_size], &norms[i * matrix_size]);
    }
  }

  const Array bias = product.bias && product.beta != 0 ? *product.bias : filled({}, 0);
  const auto bias_offsets = broadcast_offsets(bias.shape, dense_strides(bias.shape), shape);
  const double alpha = has_terms ? product.alpha : 0;
  const bool whole = is_whole(product.a) && is_whole(product.b) && is_whole(bias) &&
                     is_coarse(alpha) && is_coarse(product.beta);
  // With one term and nothing to scale or add, the sum is the exact product, rounded to f32.
  const bool one_term = a.matrix[1] == 1 && alpha == 1 && !product.bias;
  std::vector<double> slack(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double addend = product.beta * bias.values[bias_offsets[i]];
    const double x = alpha * values[i] + addend;
    const double bound = std::abs(alpha) * norms[i] + std::abs(addend);
    const bool exact = (whole && bound < 0x1p22) || (one_term && round_to(DType::f32, x) == x);
    values[i] = activate(product.activation, x);
    if (!std::isfinite(x)) continue;
    slack[i] = (exact ? 0 : kSteepestActivation * kSumUlps * kUlp * bound) +
               activation_slack(product.activation, x, values[i]);
  }
  return {shape, std::move(values), std::move(slack)};
}

// The matmul that one expert does for its rows.
Product product_of_expert(const Product& gather, std::int64_t expert,
                          const std::vector<std::int64_t>& rows) {
  const Matrices a = op_a(gather);
  const Matrices b = op_b(gather);
  const auto [k, n] = std::pair{b.matrix[0], b.matrix[1]};
  Product product{.a = {{std::ssize(rows), k}},
                  .b = {b.matrix},
                  .alpha = gather.alpha,
                  .beta = gather.beta,
                  .activation = gather.activation};
  for (const std::int64_t i : rows) {
    const std::int64_t row = gather.a_rows ? gather.a_rows->entries[i] : i;
    for (std::int64_t p = 0; p < k; ++p) {
      product.a.values.push_back(
          gather.a.values[row * a.matrix_strides[0] + p * a.matrix_strides[1]]);
    }
  }
  for (const std::int64_t offset : offsets(b.matrix, b.matrix_strides)) {
    product.b.values.push_back(gather.b.values[expert * b.batch_strides[0] + offset]);
  }
  if (gather.bias) {
    const Array& all = *gather.bias;
    const auto positions = broadcast_offsets(all.shape, dense_strides(all.shape), {b.batch[0], n});
    Array& bias = product.bias.emplace(Array{{n}});
    for (std::int64_t j = 0; j < n; ++j)
      bias.values.push_back(all.values[positions[expert * n + j]]);
  }
  return product;
}

Reference gather_reference(const Product& product, const Index& index) {
  const Shape shape = reference_shape(product);
  const std::int64_t n = shape[1];
  std::map<std::int64_t, std::vector<std::int64_t>> groups;
  for (std::int64_t row = 0; row < shape[0]; ++row) groups[index.entries[row]].push_back(row);
  const std::vector<double> zeros(element_count(shape));
  Reference whole{shape, zeros, zeros};
  for (const auto& [expert, rows] : groups) {
    const Reference part = float_reference(product_of_expert(product, expert, rows));
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      std::copy_n(part.values.begin() + i * n, n, whole.values.begin() + rows[i] * n);
      std::copy_n(part.slack.begin() + i * n, n, whole.slack.begin() + rows[i] * n);
    }
  }
  return whole;
}

template <class Matches, class Describe>
std::string compare(const Array& actual, const Shape& shape, Matches matches, Describe describe) {
  if (actual.shape != shape) {
    return "the shape is " + to_string(actual.shape) + " and not " + to_string(shape);
  }
  std::int64_t wrong = 0;
  std::ostringstream text;
  text.precision(10);
  const Shape strides = dense_strides(shape);
  for (std::int64_t i = 0; i < std::ssize(actual.values); ++i) {
    if (matches(i) || ++wrong > 5) continue;
    Shape index = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      index[axis] = i / strides[axis] % shape[axis];
    text << "\n  " << to_string(index) << " is " << actual.values[i] << " and not ";
    describe(text, i);
  }
  if (wrong == 0) return "";
  return std::to_string(wrong) + " elements of " + to_string(shape) + " are wrong:" + text.str();
}

}  // namespace

Shape reference_shape(const Product& product) {
  const Matrices a = op_a(product);
  const Matrices b = op_b(product);
  if (product.index) return {std::ssize(product.index->entries), b.matrix[1]};
  Shape shape = broadcast(a.batch, b.batch);
  if (product.a.shape.size() > 1) shape.push_back(a.matrix[0]);
  if (product.b_shape().size() > 1) shape.push_back(b.matrix[1]);
  return shape;
}

Reference reference(const Product& product) {
  if (!product.weights && !product.blocks && !product.scaled)
    return product.index ? gather_reference(product, *product.index) : float_reference(product);
  Product exact = product;
  exact.a = as_multiplied(product.a, product.k_axis(), product.quantize_a);
  if (product.weights) exact.b = exact_values(*product.weights);
  if (product.blocks) exact.b = exact_values(*product.blocks);
  if (product.scaled) exact.b = exact_values(*product.scaled);
  exact.scaled.reset();
  exact.blocks.reset();
  exact.weights.reset();
  return reference(exact);
}

std::string mismatches(const Array& actual, const Reference& expected, double flushed_below) {
  const auto matches = [&](std::int64_t i) {
    const double value = expected.values[i];
    if (actual.values[i] == value) return true;
    if (std::abs(value) < flushed_below && std::abs(actual.values[i]) < flushed_below) return true;
    if (std::isnan(value)) return std::isnan(actual.values[i]);
    return round_to(actual.type, value - expected.slack[i]) <= actual.values[i] &&
           actual.values[i] <= round_to(actual.type, value + expected.slack[i]);
  };
  return compare(actual, expected.shape, matches, [&](std::ostream& text, std::int64_t i) {
    text << expected.values[i] << " +- " << expected.slack[i];
  });
}

std::string bit_mismatches(const Array& actual, const Array& expected) {
  const auto matches = [&](std::int64_t i) {
    return std::bit_cast<std::uint64_t>(actual.values[i]) ==
           std::bit_cast<std::uint64_t>(expected.values[i]);
  };
  return compare(actual, expected.shape, matches,
                 [&](std::ostream& text, std::int64_t i) { text << expected.values[i]; });
}

}  // namespace tilemul::test
