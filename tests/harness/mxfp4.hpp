// MXFP4 values and the two ways to quantise A, worked out from their definitions in f64. As in
// numbers.hpp, nothing here is shared with src/formats.
#pragma once

#include "harness/array.hpp"

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace tilemul::test {

inline constexpr std::int64_t kBlock = 32;

inline constexpr int kCodeOfOne = 2;
inline constexpr int kCodeOfSix = 7;
inline constexpr int kSignOfCode = 8;
inline constexpr int kScaleOfOne = 127;
inline constexpr int kScaleOfNan = 255;

inline constexpr std::array kRules = {mxfp4::Rule::even, mxfp4::Rule::floor, mxfp4::Rule::ceil,
                                      mxfp4::Rule::rceil};
inline constexpr std::array kModes = {QuantizeA::none, QuantizeA::int8, QuantizeA::mxfp4};
inline constexpr std::array kQuantizedModes = {QuantizeA::int8, QuantizeA::mxfp4};

const char* name_of(mxfp4::Rule rule);
const char* name_of(QuantizeA mode);

// Weights of the shape [..., N, K], apart from where and how they are stored.
struct Mxfp4Array {
  Shape shape = {};
  std::vector<std::uint8_t> codes = {};   // row-major, one for each element
  std::vector<std::uint8_t> scales = {};  // row-major, one for each block

  // Of a matrix.
  std::uint8_t& code(std::int64_t row, std::int64_t column) {
    return codes[row * shape[1] + column];
  }
  std::uint8_t& scale(std::int64_t row, std::int64_t block) {
    return scales[row * shape[1] / kBlock + block];
  }
};

Mxfp4Array filled_weights(const Shape& shape, int code = kCodeOfOne, int scale = kScaleOfOne);

struct ScaleRange {
  int least;
  int most;
};
inline constexpr ScaleRange kEveryScale{0, 255};
inline constexpr ScaleRange kWholeScales{128, 130};  // every weight is an integer
inline constexpr ScaleRange kModelScales{119, 125};  // every weight is under 2

Mxfp4Array random_weights(Random& random, const Shape& shape, ScaleRange scales);

// Entries [begin, end) of an axis other than the last.
Mxfp4Array sliced(const Mxfp4Array& weights, int axis, std::int64_t begin, std::int64_t end);

double weight_value(int code, int scale);

// Some of these values are beyond the range of f32.
Array exact_values(const Mxfp4Array& weights);

Mxfp4Array quantized(const Array& array, mxfp4::Rule rule = mxfp4::Rule::even);

// Lets `change` rewrite each run of 32 elements along an axis.
using Block = std::span<double, kBlock>;
void change_blocks(Array& array, int axis, const std::function<void(Block)>& change);

// The values that meet the weights, when `axis` of A is K. No float type need hold them.
Array as_multiplied(Array a, int axis, QuantizeA mode);

// Integers that this mode leaves as they are, with scales that differ from block to block.
Array lossless_integers(Random& random, const Shape& shape, int axis, QuantizeA mode,
                        DType type = DType::f32);

}  // namespace tilemul::test
