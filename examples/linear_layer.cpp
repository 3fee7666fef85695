// A linear layer, y = relu(x @ weights^T + bias), whose weights are packed once for many calls.
#include <tilemul/tilemul.hpp>

#include <iostream>
#include <vector>

int main() {
  const std::vector<float> weights = {1, 3, 5, 2, 4, 6};  // [outputs, inputs], as in PyTorch
  const std::vector<float> bias = {-30, 1};
  const std::vector<float> x = {1, 2, 3, 4, 5, 6};  // two tokens
  std::vector<float> y(4);

  try {
    const tilemul::Context cpu;
    const tilemul::Packed packed = tilemul::pack(cpu, {weights.data(), {2, 3}}, {.trans_b = true});
    tilemul::matmul(
        cpu, {x.data(), {2, 3}}, packed, {y.data(), {2, 2}},
        {.bias = tilemul::View(bias.data(), {2}), .activation = tilemul::Activation::relu});
  } catch (const tilemul::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }

  std::cout << y[0] << ' ' << y[1] << '\n' << y[2] << ' ' << y[3] << '\n';
}
