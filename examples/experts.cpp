// A mixture of experts on MXFP4 weights: each token is multiplied by the expert that it chose.
#include <tilemul/tilemul.hpp>

#include <cstdint>
#include <cstdio>
#include <vector>

int main() try {
  namespace mx = tilemul::mxfp4;
  constexpr std::int64_t kExperts = 2;
  constexpr std::int64_t kOutputs = 16;
  constexpr std::int64_t kInputs = 64;
  const tilemul::Dims shape{kExperts, kOutputs, kInputs};
  const tilemul::Context cpu;

  // A model's file would hold these two arrays. Here expert 0 is all ones, and expert 1 all threes.
  std::vector<float> floats(kOutputs * kInputs, 1);
  floats.resize(kExperts * kOutputs * kInputs, 3);
  std::vector<std::uint8_t> blocks(floats.size() / 2);
  std::vector<std::uint8_t> scales(floats.size() / 32);
  const tilemul::View weights = mx::view(mx::Layout::standard, blocks.data(), scales.data(), shape);
  mx::quantize(cpu, {floats.data(), shape}, weights);
  const tilemul::Packed experts = tilemul::pack(cpu, weights, {.trans_b = true});

  const std::vector<float> tokens(2 * kInputs, 0.5F);
  const std::vector<std::int32_t> choices{1, 0};
  std::vector<float> y(2 * kOutputs);
  tilemul::gather_matmul(cpu, {tokens.data(), {2, kInputs}}, experts,
                         {choices.data(), tilemul::DType::i32, {2}}, {y.data(), {2, kOutputs}},
                         {.quantize_a = tilemul::QuantizeA::int8});
  std::printf("%g %g\n", y[0], y[kOutputs]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
