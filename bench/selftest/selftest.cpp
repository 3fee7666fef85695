#include "bench/selftest/selftest.hpp"

#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <ostream>
#include <random>
#include <sstream>
#include <vector>

#include "api/support.hpp"
#include "formats/dtype.hpp"

namespace tilemul::bench {
namespace {

using formats::Type;

constexpr std::array kTypes{Type::f32, Type::f16, Type::bf16};
constexpr std::array kActivations{Activation::none, Activation::relu,    Activation::gelu,
                                  Activation::silu, Activation::sigmoid, Activation::gelu_tanh,
                                  Activation::tanh};

// Starts as NaN, and has one more row that must stay so.
class Matrix {
 public:
  Matrix(Type type, std::int64_t rows, std::int64_t columns)
      : type_(type),
        rows_(rows),
        columns_(columns),
        bytes_(static_cast<std::size_t>((rows + 1) * columns * size_of(type)), std::byte{0xFF}) {}

  // With integers from -4 to 4, whose products add up exactly in f32 in any order.
  static Matrix random(Type type, std::int64_t rows, std::int64_t columns, unsigned seed) {
    Matrix matrix(type, rows, columns);
    std::minstd_rand generator(seed);
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      formats::store(type, matrix.bytes_.data() + i * size_of(type),
                     static_cast<float>(generator() % 9) - 4);
    }
    return matrix;
  }

  double at(std::int64_t row, std::int64_t column) const {
    return formats::load(type_, bytes_.data() + (row * columns_ + column) * size_of(type_));
  }
  View view() { return {bytes_.data(), static_cast<DType>(type_), {rows_, columns_}}; }

 private:
  Type type_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::vector<std::byte> bytes_;
};

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return x > 0 ? x : 0;
    case Activation::gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::tanh: return std::tanh(x);
  }
  return x;
}

struct Trial {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Type input_type = Type::f32;
  Type output_type = Type::f32;
  bool trans_b = false;
  bool packed = false;
  bool scale_and_bias = false;
  Activation activation = Activation::none;
  std::string kernel = {};  // that must run, unless empty
};

// Only the smooth activations are approximated. All else is exact before Y is rounded.
bool agrees(const Trial& trial, double actual, double expected) {
  if (trial.activation == Activation::none || trial.activation == Activation::relu) {
    std::array<std::byte, 4> rounded{};
    formats::store(trial.output_type, rounded.data(), static_cast<float>(expected));
    return actual == formats::load(trial.output_type, rounded.data());
  }
  constexpr std::array kRelativeError{1e-5, 0x1p-10, 0x1p-7};
  return std::abs(actual - expected) <=
         1e-6 + kRelativeError[static_cast<std::size_t>(trial.output_type)] * std::abs(expected);
}

[[noreturn]] void report(const Trial& trial, std::int64_t row, std::int64_t column, double actual,
                         double expected) {
  std::ostringstream text;
  text << name_of(trial.input_type) << ' ' << trial.m << 'x' << trial.n << 'x' << trial.k << " to "
       << name_of(trial.output_type) << ", activation " << static_cast<int>(trial.activation)
       << ": Y[" << row << ", " << column << "] is " << actual << ", but should be " << expected;
  throw std::runtime_error(text.str());
}

// Throws if the result is wrong.
void run(const Context& context, const Trial& trial) {
  Matrix a = Matrix::random(trial.input_type, trial.m, trial.k, 1);
  Matrix b = trial.trans_b ? Matrix::random(trial.input_type, trial.n, trial.k, 2)
                           : Matrix::random(trial.input_type, trial.k, trial.n, 2);
  Matrix bias = Matrix::random(trial.output_type, 1, trial.n, 3);
  Matrix y(trial.output_type, trial.m, trial.n);
  MatmulOptions options{.trans_b = trial.trans_b && !trial.packed, .activation = trial.activation};
  if (trial.scale_and_bias) {
    options.alpha = 0.0625F;
    options.beta = -0.5F;
    options.bias = bias.view();
  }
  std::optional<Packed> packed;
  if (trial.packed) packed = pack(context, b.view(), {.trans_b = trial.trans_b});
  const View weights = packed ? View(*packed) : b.view();
  const std::string plan = explain(context, a.view(), weights, y.view(), options);
  const std::string kernel = plan.substr(0, plan.find('\n'));
  if (!trial.kernel.empty() && kernel != trial.kernel) {
    throw std::runtime_error(kernel + " ran in its place");
  }
  matmul(context, a.view(), weights, y.view(), options);

  for (std::int64_t column = 0; column < trial.n; ++column) {
    for (std::int64_t row = 0; row < trial.m; ++row) {
      double sum = 0;
      for (std::int64_t k = 0; k < trial.k; ++k) {
        sum += a.at(row, k) * (trial.trans_b ? b.at(column, k) : b.at(k, column));
      }
      if (trial.scale_and_bias) sum = options.alpha * sum + options.beta * bias.at(0, column);
      const double expected = activate(trial.activation, sum);
      if (!agrees(trial, y.at(row, column), expected)) {
        report(trial, row, column, y.at(row, column), expected);
      }
    }
    const double beyond = y.at(trial.m, column);
    if (!std::isnan(beyond)) report(trial, trial.m, column, beyond, NAN);
  }
}

// Whole tiles, ragged edges on every side, and a K that is cut into chunks.
void test_kernel(const support::KernelInfo& kernel) {
  const Context context = support::context_with_kernel(kernel);
  const std::int64_t rows = kernel.rows;
  const std::int64_t columns = kernel.columns;
  const auto type = static_cast<Type>(kernel.weights);
  Trial trial{rows, 2 * columns, 64, type, Type::f32, kernel.trans_b};
  trial.kernel = kernel.name;
  run(context, trial);
  for (const std::int64_t depth : {1, 7, 67, 1031}) {
    run(context, {rows, columns + 1, depth, type, type, kernel.trans_b});
    run(context, {2 * rows + 1, 3 * columns - 1, depth, type, Type::f32, kernel.trans_b});
  }
}

void test_epilogues(const Context& context) {
  for (const Type type : kTypes) {
    for (const Activation activation : kActivations) {
      for (const std::int64_t rows : {1, 13}) {
        run(context, {rows, 37, 19, Type::f32, type, false, false, true, activation});
      }
    }
  }
}

// The planner's own choices, at sizes that take each of its routes and more than one thread.
void test_routes(const Context& context) {
  constexpr std::array<std::array<std::int64_t, 3>, 6> kSizes{
      {{1, 700, 520}, {9, 300, 520}, {70, 90, 300}, {700, 1, 520}, {3, 5, 40000}, {130, 260, 8}}};
  for (const Type type : kTypes) {
    for (const auto& [m, n, k] : kSizes) {
      run(context, {m, n, k, type, Type::f32, false});
      run(context, {m, n, k, type, Type::f32, true});
      run(context, {m, n, k, type, Type::f32, true, true});
    }
  }
}

}  // namespace

bool selftest(const std::string& device, std::ostream& log) {
  if (Context(device).device().type != TILEMUL_DEVICE_CPU) {
    throw Error(TILEMUL_DEVICE_ERROR, "there is no self-test for " + device);
  }
  int total = 0;
  int passed = 0;
  const auto attempt = [&](const std::string& name, const std::function<void()>& test) {
    log << name << ": " << std::flush;  // so that a crash leaves the name
    ++total;
    try {
      test();
      ++passed;
      log << "ok\n";
    } catch (const std::exception& error) {
      log << "FAILED: " << error.what() << '\n';
    }
  };
  for (const support::KernelInfo& kernel : support::kernels()) {
    attempt(kernel.name, [&] { test_kernel(kernel); });
  }
  for (const std::string& isa : support::cpu_info().isas) {
    attempt(isa + " epilogues", [&] { test_epilogues(support::context_with_isa(isa)); });
    attempt(isa + " routes", [&] { test_routes(support::context_with_isa(isa)); });
  }
  log << passed << " of " << total << " passed\n";
  return passed == total;
}

}  // namespace tilemul::bench
