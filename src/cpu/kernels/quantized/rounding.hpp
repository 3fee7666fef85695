// Rounds A to bytes, with a scale for each slice.
#pragma once

#include "cpu/kernels/quantized/primitives.hpp"

namespace tilemul::cpu::quantized::kernels {

// Slices of floats, a few at a time, with what belongs to each in a lane.
template <class Isa>
struct Slices {
  using Vec = typename Isa::Vec;
  using Ints = typename Isa::Ints;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kVectors = kSlice / kLanes;
  static constexpr int kAtOnce = kLanes < kChunkSlices ? kLanes : kChunkSlices;
  // A part is the vectors of a slice that narrow to one of bytes, which may end in zeros.
  static constexpr int kInPart = kVectors < 4 ? kVectors : 4;
  static constexpr int kParts = kVectors / kInPart;
  static constexpr std::int32_t kInfinity = 0x7F800000;
  static constexpr std::int32_t kMagnitude = 0x7FFFFFFF;

  // The bits of each slice's largest magnitude. As integers, NaN is above infinity.
  TILEMUL_INLINE static Ints largest_of(const float* values, std::int64_t first,
                                        std::int64_t slices) {
    Vec lanes[kLanes] = {};
    TILEMUL_UNROLL for (int i = 0; i < kAtOnce; ++i) {
      const float* slice = values + (first + i < slices ? first + i : first) * kSlice;
      Ints largest = load_as<Isa, Ints>(slice) & kMagnitude;
      TILEMUL_UNROLL for (int v = 1; v < kVectors; ++v) {
        largest = Isa::max(largest, load_as<Isa, Ints>(slice + v * kLanes) & kMagnitude);
      }
      lanes[i] = reinterpret_cast<Vec>(largest);
    }
    Isa::transpose(lanes);
    auto largest = reinterpret_cast<Ints>(lanes[0]);
    TILEMUL_UNROLL for (int i = 1; i < kLanes; ++i) {
      largest = Isa::max(largest, reinterpret_cast<Ints>(lanes[i]));
    }
    return Isa::min(largest, Ints{} + kInfinity);
  }

  TILEMUL_INLINE static void store_part(void* slice, int part, typename Isa::Bytes bytes) {
    constexpr std::int64_t kBytes = kSlice / kParts;
    std::memcpy(static_cast<std::byte*>(slice) + part * kBytes, &bytes, kBytes);
  }
};

template <class Isa>
struct ToInt8 {
  using Vec = typename Isa::Vec;
  using Ints = typename Isa::Ints;
  using Bits = typename Isa::Bits;

  TILEMUL_INLINE explicit ToInt8(Ints largest)
      : scales(reinterpret_cast<Vec>(largest) / 127.0F),
        operands(scales == 0.0F ? Isa::broadcast(1) : scales) {}

  TILEMUL_INLINE static typename Isa::Bytes round(const float* values, float divisor) {
    constexpr float kRounder = 0x1.8p23F;  // a sum with it has the integer in its low bits
    const auto zero = reinterpret_cast<Ints>(Isa::broadcast(kRounder));
    Bits integers[Slices<Isa>::kInPart];
    TILEMUL_UNROLL for (int i = 0; i < Slices<Isa>::kInPart; ++i) {
      const Vec x = load_floats<Isa>(values + i * Isa::kLanes) / divisor;
      const Ints rounded =
          Isa::min(Isa::max(reinterpret_cast<Ints>(x + kRounder), zero - 127), zero + 127);
      integers[i] = reinterpret_cast<Bits>(rounded) & 255U;
    }
    return Isa::narrow_to_bytes(integers);
  }

  Vec scales;
  Vec operands;  // of round()
};

// Fills in a slice's starts and sums from the signed bytes that it holds.
template <class Isa>
TILEMUL_INLINE void sum_groups(const Int8Form& form, float scale, std::byte* slice) {
  using Shorts = std::int16_t __attribute__((vector_size(16)));
  using Words = std::uint16_t __attribute__((vector_size(16)));
  using Quads = std::uint32_t __attribute__((vector_size(16)));
  Shorts pairs[2];
  std::memcpy(pairs, slice, sizeof pairs);
  TILEMUL_UNROLL for (Shorts& half : pairs) {
    half = (reinterpret_cast<Shorts>(reinterpret_cast<Words>(half) << 8) >> 8) + (half >> 8);
  }
  const int factor = form.has_signs ? -1 : -form.bias_of_weights;
  if (form.groups == 1) pairs[0] += pairs[1];
  for (int group = 0; group < form.groups; ++group) {
    Shorts sums = pairs[group];
    auto steps = reinterpret_cast<Quads>(sums);
    sums += reinterpret_cast<Shorts>(Quads{steps[2], steps[3], steps[0], steps[1]});
    steps = reinterpret_cast<Quads>(sums);
    sums += reinterpret_cast<Shorts>(Quads{steps[1], steps[0], steps[3], steps[2]});
    // Of the first two bytes of each step, and of the last two, as 16-bit sums take them.
    const auto first = static_cast<std::uint32_t>(factor * sums[0]);
    const auto last = static_cast<std::uint32_t>(factor * sums[1]);
    const std::uint32_t start = Isa::kSumsAreInt32 || form.has_signs
                                    ? form.base_of_starts + first + last
                                    : (first & 0xFFFFU) | last << 16;
    const float sum = scale * static_cast<float>(sums[0] + sums[1]);
    std::memcpy(slice + form.start(group), &start, sizeof start);
    if (form.has_sums) std::memcpy(slice + form.sum(group), &sum, sizeof sum);
  }
}

template <class Isa, class Rounding>
void round_a(const float* values, std::int64_t slices, const Int8Form& given, std::byte* to) {
  using Some = Slices<Isa>;
  const Int8Form form = given;  // the stores cannot alias this
  const auto flip = add_to_bytes<Isa>(typename Isa::Bytes{}, form.is_unsigned ? 128 : 0);
  for (std::int64_t first = 0; first < slices; first += Some::kAtOnce) {
    const auto largest = Some::largest_of(values, first, slices);
    const Rounding rounding(largest);
    const auto scales =
        largest != Some::kInfinity ? rounding.scales : Isa::broadcast(__builtin_nanf(""));
    for (int i = 0; i < Some::kAtOnce && first + i < slices; ++i, to += form.bytes()) {
      typename Isa::Bytes parts[Some::kParts];
      TILEMUL_UNROLL for (int part = 0; part < Some::kParts; ++part) {
        const float* from = values + (first + i) * kSlice + part * Some::kInPart * Isa::kLanes;
        parts[part] = Rounding::round(from, rounding.operands[i]);
        Some::store_part(to, part, parts[part]);
      }
      const float scale = scales[i];
      std::memcpy(to + Int8Form::kScale, &scale, sizeof scale);
      if (form.has_sums || form.bias_of_weights != 0) sum_groups<Isa>(form, scale, to);
      if (form.has_signs) {  // whose starts follow from the negative bytes alone
        TILEMUL_UNROLL for (int part = 0; part < Some::kParts; ++part) {
          const typename Isa::Bytes signs = parts[part] < 0;
          Some::store_part(to, part, parts[part] & signs);
          Some::store_part(to + form.signs(), part, signs);
          parts[part] = (parts[part] ^ signs) - signs;
        }
        sum_groups<Isa>({.groups = form.groups, .has_signs = true}, scale, to);
      }
      TILEMUL_UNROLL for (int part = 0; part < Some::kParts; ++part) {
        Some::store_part(to, part, parts[part] ^ flip);
      }
    }
  }
}

}  // namespace tilemul::cpu::quantized::kernels
