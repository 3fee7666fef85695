// A product on any GPU, through WebGPU. docs/webgpu.md says what to install.
#include <tilemul/webgpu.hpp>

#include <array>
#include <cstdio>

int main() try {
  const std::array<float, 6> x{1, 2, 3, 4, 5, 6};
  const std::array<float, 6> weights{1, 0, -1, 1, 2, 2};
  std::array<float, 4> result{};

  const tilemul::Context gpu("webgpu");
  const tilemul::webgpu::Buffer a(gpu, std::as_bytes(std::span(x)));
  const tilemul::webgpu::Buffer b(gpu, std::as_bytes(std::span(weights)));
  const tilemul::webgpu::Buffer y(gpu, sizeof result);
  constexpr auto kType = tilemul::DType::f32;
  tilemul::matmul(gpu, a.view(kType, {2, 3}), b.view(kType, {2, 3}), y.view(kType, {2, 2}),
                  {.trans_b = true, .activation = tilemul::Activation::relu});
  y.read(std::as_writable_bytes(std::span(result)));
  std::printf("%g %g\n%g %g\n", result[0], result[1], result[2], result[3]);
} catch (const tilemul::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
