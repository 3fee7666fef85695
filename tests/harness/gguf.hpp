// GGUF's block formats, decoded from their descriptions in f64. As in numbers.hpp, nothing here is
// shared with src/formats.
#pragma once

#include "harness/array.hpp"

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace tilemul::test {

struct GgufFormat {
  DType type;
  const char* name;
  std::int64_t block;
  std::int64_t block_bytes;
  std::vector<int> halves;  // where its f16 factors are
  void (*decode)(const std::uint8_t* block, double* values);
};

std::span<const GgufFormat> gguf_formats();
const GgufFormat& gguf_format(DType type);

// One for each way that kernels sum: plain, wide, with offsets, centred, and the two in groups
// of 16.
inline constexpr std::array kGgufKinds = {DType::q4_0, DType::q8_0, DType::q4_k,
                                          DType::q5_k, DType::q6_k, DType::q2_k};

// Weights of the shape [..., N, K], as dense rows of blocks.
struct GgufArray {
  Shape byte_shape() const;
  // Sets one of the format's f16 factors in the block with this number.
  void set_half(std::int64_t block, int which, double value);

  DType type;
  Shape shape;
  std::vector<std::uint8_t> bytes;
};

// Random bytes, with factors of either sign. Whole ones make every weight an integer, and the
// others make them about 1.
GgufArray random_blocks(Random& random, DType type, const Shape& shape, bool whole = false);

// Every byte is this one, except that the factors are 1.
GgufArray filled_blocks(DType type, const Shape& shape, std::uint8_t byte);

Array exact_values(const GgufArray& weights);

}  // namespace tilemul::test
