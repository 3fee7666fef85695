#include "bench/selftest/trial.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <optional>
#include <random>
#include <sstream>
#include <vector>

#include "api/gpu_support.hpp"

namespace tilemul::bench {
namespace {

// Starts as NaN, and has padding and one more row that must stay so.
class Matrix {
 public:
  Matrix(const Trial& trial, Type type, std::int64_t rows, std::int64_t columns)
      : type_(type),
        rows_(rows),
        columns_(columns),
        pitch_(columns + trial.padding),
        shift_(trial.shift),
        bytes_(static_cast<std::size_t>(offset(rows + 1, 0)), std::byte{0xFF}) {}

  // With integers from -4 to 4, whose products add up exactly in f32 in any order. Returns them.
  // For int8, each block of 32 starts with 127, which makes its scale 1.
  std::vector<float> fill(unsigned seed, bool transposed, bool for_int8 = false) {
    std::minstd_rand generator(seed);
    std::vector<float> values(static_cast<std::size_t>(rows_ * columns_));
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t column = 0; column < columns_; ++column) {
        const bool largest = for_int8 && (transposed ? row : column) % 32 == 0;
        const float value = largest ? 127 : static_cast<float>(generator() % 9) - 4;
        values[transposed ? column * rows_ + row : row * columns_ + column] = value;
        formats::store(type_, bytes_.data() + offset(row, column), value);
      }
    }
    return values;
  }

  View place(const Context& context) {
    if (context.device().type != TILEMUL_DEVICE_CPU) on_gpu_.emplace(context, bytes_);
    std::byte* data = on_gpu_ ? on_gpu_->data() : bytes_.data();
    return {
        data + shift_, static_cast<DType>(type_), {rows_, columns_}, {pitch_, 1}, context.device()};
  }
  void fetch() {
    if (on_gpu_) bytes_ = on_gpu_->fetch();
  }

  double at(std::int64_t row, std::int64_t column) const {
    return formats::load(type_, bytes_.data() + offset(row, column));
  }

 private:
  std::int64_t offset(std::int64_t row, std::int64_t column) const {
    return shift_ + (row * pitch_ + column) * size_of(type_);
  }

  Type type_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t pitch_;
  std::int64_t shift_;
  std::vector<std::byte> bytes_;
  std::optional<support::DeviceBuffer> on_gpu_;
};

View quantize(const Context& context, const View& weights, mxfp4::Layout layout,
              std::vector<std::byte>& memory, std::optional<support::DeviceBuffer>& on_gpu) {
  const mxfp4::Storage storage = mxfp4::storage(layout, weights.shape());
  const std::int64_t data_bytes = storage.data[0] * storage.data[1];
  memory.resize(static_cast<std::size_t>(data_bytes + storage.scales[0] * storage.scales[1]));
  if (context.device().type != TILEMUL_DEVICE_CPU) on_gpu.emplace(context, memory);
  std::byte* data = on_gpu ? on_gpu->data() : memory.data();
  View view = mxfp4::view(layout, data, data + data_bytes, weights.shape(), context.device());
  mxfp4::quantize(context, weights, view);
  return view;
}

// To bf16, with ties away from zero.
float as_tiles_round(float weight) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(weight) + 0x8000) & 0xFFFF0000);
}

// Random bytes, but for each block's f16 factors, which are small integers. No weight is then over
// 4096, so that 512 terms stay below 2^24 and add up exactly. `values` gets the weights as [K, N].
std::vector<std::byte> random_blocks(const Trial& trial, std::vector<float>& values) {
  const formats::Descriptor& format = *trial.format;
  std::minstd_rand generator(2);
  std::vector<std::byte> blocks(static_cast<std::size_t>(trial.n * format.bytes_of(trial.k)));
  for (std::byte& byte : blocks) byte = static_cast<std::byte>(generator() >> 8);
  // Where a block has several groups, their own scales use up the range.
  const unsigned largest = format.block == format.group ? 4 : 1;
  std::vector<double> weights(static_cast<std::size_t>(format.block));
  for (std::int64_t first = 0; first < trial.n * trial.k; first += format.block) {
    std::byte* block = blocks.data() + format.bytes_of(first);
    for (int field = 0; field < (format.has_offsets ? 2 : 1); ++field) {
      const auto size = static_cast<float>(1 + generator() % largest);
      formats::store(Type::f16, block + format.loose.offset + field * format.loose.size,
                     generator() % 2 == 0 ? size : -size);
    }
    format.decode(block, weights.data());
    for (int i = 0; i < format.block; ++i) {
      auto weight = static_cast<float>(weights[i]);
      if (trial.quantize_a == QuantizeA::automatic) weight = as_tiles_round(weight);
      values[(first % trial.k + i) * trial.n + first / trial.k] = weight;
    }
  }
  return blocks;
}

// Random codes, but for FP8 only those from 8 to 30, which are integers. The side arrays follow
// them in `memory`, and hold small integers too.
View random_scaled(const Trial& trial, std::vector<std::byte>& memory, std::vector<float>& values) {
  const formats::Descriptor& format = *trial.format;
  const formats::Sides& sides = format.sides;
  const std::int64_t groups = trial.n * trial.k / format.group;
  const std::int64_t code_bytes = format.bytes_of(trial.n * trial.k);
  const std::int64_t scale_size = sides.has_e4m3_scales ? 1 : 2;
  std::minstd_rand generator(2);
  memory.resize(static_cast<std::size_t>(code_bytes + groups * (scale_size + 1)));
  for (std::byte& byte : memory) byte = static_cast<std::byte>(generator() >> 8);
  for (std::int64_t i = 0; i < code_bytes && !format.is_integer; ++i)
    memory[i] = (memory[i] & std::byte{0x8F}) | std::byte{0x50};
  std::byte* scales = memory.data() + code_bytes;
  std::byte* zeros = scales + groups * scale_size;
  std::vector<double> codes(static_cast<std::size_t>(format.block));
  for (std::int64_t group = 0; group < groups; ++group) {
    const std::int64_t first = group * format.group;
    const int power = static_cast<int>(generator() % 2);
    if (sides.has_e4m3_scales) {
      scales[group] = static_cast<std::byte>(0x40 + 8 * power);
    } else {
      formats::store(Type::f16, scales + 2 * group, static_cast<float>(2 << power));
    }
    const int zero = format.has_offsets ? static_cast<int>(zeros[group]) : sides.usual_zero;
    format.decode(memory.data() + format.bytes_of(first), codes.data());
    for (int i = 0; i < format.group; ++i) {
      values[(first % trial.k + i) * trial.n + first / trial.k] =
          static_cast<float>((codes[first % format.block + i] - zero) * (2 << power));
    }
  }
  const Dims shape{trial.n, trial.k / format.group};
  Scaling scaling{.scales = {scales, sides.has_e4m3_scales ? DType::e4m3 : DType::f16, shape},
                  .group = format.group};
  if (format.has_offsets) scaling.zeros = View(zeros, DType::u8, shape);
  return with_scaling({memory.data(), static_cast<DType>(format.dtype), {trial.n, trial.k}},
                      scaling);
}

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
       << (trial.format != nullptr ? std::string(", ") + trial.format->name : "")
       << (trial.packed ? ", packed" : "") << (trial.mxfp4_layout ? ", MXFP4" : "")
       << (trial.trans_a ? ", trans_a" : "") << (trial.trans_b ? ", trans_b" : "") << ", padding "
       << trial.padding << ", shift " << trial.shift << ": Y[" << row << ", " << column << "] is "
       << actual << ", but should be " << expected;
  throw std::runtime_error(text.str());
}

}  // namespace

void run(const Context& context, const Trial& trial) {
  const auto stored = [&](std::int64_t rows, std::int64_t columns, bool transposed) {
    return Matrix(trial, trial.input_type, transposed ? columns : rows,
                  transposed ? rows : columns);
  };
  Matrix a = stored(trial.m, trial.k, trial.trans_a);
  Matrix b = stored(trial.k, trial.n, trial.trans_b);
  Matrix bias(trial, trial.output_type, 1, trial.n);
  Matrix y(trial, trial.output_type, trial.m, trial.n);
  const std::vector<float> a_values = a.fill(1, trial.trans_a, trial.quantize_a == QuantizeA::int8);
  std::vector<float> b_values = b.fill(2, trial.trans_b);
  const std::vector<float> bias_values = bias.fill(3, false);

  MatmulOptions options{.trans_a = trial.trans_a,
                        .trans_b = trial.trans_b && !trial.packed,
                        .activation = trial.activation,
                        .quantize_a = trial.quantize_a};
  if (trial.scale_and_bias) {
    options.alpha = 0.0625F;
    options.beta = -0.5F;
    options.bias = bias.place(context);
  }
  const View input = a.place(context);
  const View result = y.place(context);
  View weights = b.place(context);
  std::vector<std::byte> quantized;
  std::optional<support::DeviceBuffer> quantized_on_gpu;
  std::optional<Matrix> restored;
  if (trial.mxfp4_layout) {
    weights = quantize(context, weights, *trial.mxfp4_layout, quantized, quantized_on_gpu);
    if (trial.dequantized) {
      const View floats = restored.emplace(stored(trial.k, trial.n, trial.trans_b)).place(context);
      mxfp4::dequantize(context, weights, floats);
      weights = floats;
    }
  } else if (trial.format != nullptr && trial.format->has_side_arrays()) {
    weights = random_scaled(trial, quantized, b_values);
  } else if (trial.format != nullptr) {
    quantized = random_blocks(trial, b_values);
    weights = View(quantized.data(), static_cast<DType>(trial.format->dtype), weights.shape());
  }
  std::optional<Packed> packed;
  if (trial.packed) weights = packed.emplace(pack(context, weights, {.trans_b = trial.trans_b}));
  const std::string plan = explain(context, input, weights, result, options);
  const std::string kernel = plan.substr(0, plan.find('\n'));
  if (!trial.kernel.empty() && kernel != trial.kernel) {
    throw std::runtime_error(kernel + " ran in its place");
  }
  matmul(context, input, weights, result, options);
  y.fetch();

  for (std::int64_t row = 0; row <= trial.m; ++row) {
    const std::int64_t columns = row < trial.m ? trial.n : 0;
    std::vector<float> sums(static_cast<std::size_t>(columns));
    for (std::int64_t k = 0; k < trial.k; ++k) {
      for (std::int64_t column = 0; column < columns; ++column) {
        sums[column] += a_values[row * trial.k + k] * b_values[k * trial.n + column];
      }
    }
    for (std::int64_t column = 0; column < columns; ++column) {
      double sum = sums[column];
      if (trial.scale_and_bias) sum = options.alpha * sum + options.beta * bias_values[column];
      const double expected = activate(trial.activation, sum);
      if (!agrees(trial, y.at(row, column), expected)) {
        report(trial, row, column, y.at(row, column), expected);
      }
    }
    for (std::int64_t column = columns; column < trial.n + trial.padding; ++column) {
      if (!std::isnan(y.at(row, column))) report(trial, row, column, y.at(row, column), NAN);
    }
  }
}

}  // namespace tilemul::bench
