// What the portable instruction set adds for quantised weights.
#pragma once

#include "cpu/isa/portable.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/quantized/decoding.hpp"

namespace tilemul::cpu {
namespace {

struct PortableInt8 : Portable {
  using Bytes = std::int8_t __attribute__((vector_size(16)));

  static constexpr int kF32DirectPanels[] = {1};
  static constexpr int kInt8DirectPanels[] = {1};
  static constexpr int kHeldSums = 0;
  static constexpr bool kHasTimeForRequests = false;
  static constexpr quantized::kernels::TileSize kInt8PanelTile = {1, 1};
  static constexpr bool kSumsAreInt32 = false;
  static constexpr int kInt8DotRows = 1;
  static constexpr quantized::kernels::TileSize kF32PanelTile = {2, 1};

  TILEMUL_INLINE static void load_words_transposed(const std::byte* from, std::int64_t stride,
                                                   Bits (&out)[4]) {
    Vec words[4];
    load_transposed<Type::f32>(from, stride, words);
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) out[i] = reinterpret_cast<Bits>(words[i]);
  }

  TILEMUL_INLINE static Bits load_widened_bytes(const std::byte* from) {
    return load_block_scales<1>(from);
  }

  TILEMUL_INLINE static Vec widen_halves(Bits lanes) { return widen_f16(lanes); }

  TILEMUL_INLINE static Bytes narrow_to_bytes(const Bits (&lanes)[4]) {
    Vec bytes[4];
    std::memcpy(bytes, lanes, sizeof bytes);
    transpose(bytes);
    Bits words{};
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) words |= reinterpret_cast<Bits>(bytes[i]) << 8 * i;
    return reinterpret_cast<Bytes>(words);
  }

  // SSE2 has no instruction for it.
  static constexpr bool kLooksUpSlowly = true;
  TILEMUL_INLINE static Bytes look_up(Bytes table, Bits codes) {
    const auto indexes = reinterpret_cast<Bytes>(codes);
    Bytes values{};
    for (std::size_t i = 0; i < sizeof values; ++i) values[i] = table[indexes[i]];
    return values;
  }

  TILEMUL_INLINE static Vec byte_to_float(Bytes bytes, int index) {
    const Bits top = (reinterpret_cast<Bits>(bytes) << (24 - 8 * index)) & 0xFF000000U;
    return __builtin_convertvector(reinterpret_cast<Ints>(top), Vec);
  }

  TILEMUL_INLINE static void fma_in_place(Vec& sum, Vec a, Vec b) {
    sum = fma(a, b, sum);
    keep_in_register(sum);
  }

  TILEMUL_INLINE static Ints min(Ints a, Ints b) { return a < b ? a : b; }
  TILEMUL_INLINE static Ints max(Ints a, Ints b) { return a > b ? a : b; }

  TILEMUL_INLINE static Bits multiply_bytes(Bits sums, Bytes u, Bytes s) {
    const auto x = reinterpret_cast<Words>(u);
    auto result = reinterpret_cast<Vec>(reinterpret_cast<Words>(sums) + (x & 255) * low_bytes(s) +
                                        (x >> 8) * high_bytes(s));
    keep_in_register(result);
    return reinterpret_cast<Bits>(result);
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_blocks(const std::byte* from) {
    return reinterpret_cast<Bits>(load<Type::f32>(from));
  }

  template <int Stride>
  TILEMUL_INLINE static Bits load_block_scales(const std::byte* from) {
    const auto byte = [&](int i) { return static_cast<std::uint32_t>(from[i * Stride]); };
    return Bits{byte(0), byte(1), byte(2), byte(3)};
  }

  TILEMUL_INLINE static Bits sum_blocks(const Bits (&sums)[4], Bits start) {
    Vec parts[4];
    std::memcpy(parts, sums, sizeof parts);
    transpose(parts);
    auto total = reinterpret_cast<Words>(start);
    TILEMUL_UNROLL for (const Vec& part : parts) total += reinterpret_cast<Words>(part);
    return reinterpret_cast<Bits>(total);
  }

  TILEMUL_INLINE static Bits widen_sums(Bits sums) {
    return reinterpret_cast<Bits>((reinterpret_cast<Ints>(sums << 16) >> 16) +
                                  (reinterpret_cast<Ints>(sums) >> 16));
  }

 private:
  using Shorts = std::int16_t __attribute__((vector_size(16)));
  using Words = std::uint16_t __attribute__((vector_size(16)));  // whose sums may wrap

  TILEMUL_INLINE static Words high_bytes(Bytes pairs) {
    return reinterpret_cast<Words>(reinterpret_cast<Shorts>(pairs) >> 8);
  }
  TILEMUL_INLINE static Words low_bytes(Bytes pairs) {
    return high_bytes(reinterpret_cast<Bytes>(reinterpret_cast<Words>(pairs) << 8));
  }
};

}  // namespace

template <class Definition>
const quantized::Decodings& portable_decodings() {
  using quantized::kernels::F32Table, quantized::kernels::Int8Table;
  static constexpr quantized::Decodings kAll{&F32Table<PortableInt8, Definition>::kDecoding,
                                             &Int8Table<PortableInt8, Definition>::kDecoding};
  return kAll;
}

}  // namespace tilemul::cpu
