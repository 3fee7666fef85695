// Kernels for a few rows of a rounded A on MXFP4 in the standard or GGUF layout. They run along K,
// so no weight is transposed and each column is read as a plain stream.
//
// A step takes kLanes blocks, as four vectors of codes. They are of one column, unless that would
// be more than a chunk: then two columns have two vectors and half of the lanes each. A column's
// vector i has, in its 16-byte part h, block i * kLanes / 4 + h, whose sum ends up in the column's
// lane h * kVectors + i. The instruction set's load_blocks() and load_block_scales() follow that
// order, and its sum_blocks() adds the four lanes of each part to a start.
#pragma once

#include "cpu/decoders/mxfp4/rounding.hpp"
#include "cpu/kernels/quantized/direct.hpp"

namespace tilemul::cpu::quantized::kernels {

inline constexpr int kDotColumns = 4;

// The slices of a step, in the order that it needs them.
template <class Isa>
struct DotOperand {
  static constexpr int kBlocks = Isa::kLanes < kChunkSlices ? Isa::kLanes : kChunkSlices;
  static constexpr int kParts = Isa::kLanes / 4;
  static constexpr int kVectors = kBlocks / kParts;

  std::uint8_t values[kVectors][2][kParts][kCodeBytes];  // for low nibbles, and for high ones
  float scales[kBlocks];
  std::uint32_t starts[kBlocks];
};

// Rearranges a chunk. One that is not whole moves to the end, after blocks of zeros, so that the
// kernel can read the row's last eight blocks.
template <class Isa>
void arrange_for_dot(std::byte* chunk, std::int64_t blocks) {
  constexpr Int8Form kForm;
  using Operand = DotOperand<Isa>;
  Operand steps[kChunkSlices / Operand::kBlocks] = {};
  static_assert(sizeof steps == kChunkSlices * kForm.bytes());
  for (std::int64_t place = kChunkSlices - blocks; place < kChunkSlices; ++place) {
    const std::byte* values = chunk + (place - (kChunkSlices - blocks)) * kForm.bytes();
    Operand& step = steps[place / Operand::kBlocks];
    const std::int64_t vector = place % Operand::kBlocks / Operand::kParts;
    const std::int64_t part = place % Operand::kParts;
    std::memcpy(step.values[vector][0][part], values, kCodeBytes);
    std::memcpy(step.values[vector][1][part], values + kCodeBytes, kCodeBytes);
    const std::int64_t lane = Operand::kVectors * part + vector;
    std::memcpy(&step.scales[lane], values + Int8Form::kScale, sizeof(float));
    std::memcpy(&step.starts[lane], values + kForm.start(0), sizeof(float));
  }
  std::memcpy(chunk, steps, sizeof steps);
}

template <class Isa, bool ScalesApart, int Rows>
class DotTile {
 public:
  // Four columns, a quarter of the strip apart. Where rows are dense, each quarter is then one long
  // stream, and four are what the hardware prefetches best.
  TILEMUL_INLINE static void run(const Strip& strip, std::int64_t first, std::int64_t quarter) {
    const Codes& b = strip.b;
    std::int64_t columns[kColumns];
    const std::byte* codes[kColumns];
    const std::byte* scales[kColumns];
    TILEMUL_UNROLL for (int c = 0; c < kColumns; ++c) {
      columns[c] = first + c * quarter < strip.columns ? first + c * quarter : first;
      codes[c] = b.data + columns[c] * b.column_stride;
      scales[c] = ScalesApart ? b.scales + columns[c] * b.scale_stride : codes[c] - 1;
    }

    Vec sums[Rows][kColumns / kTogether] = {};
    const std::byte* a = strip.a;
    const std::int64_t last = strip.slices - kChunkSlices;
    for (std::int64_t next = 0; next < strip.slices;
         next += kChunkSlices, a += strip.a_chunk_stride) {
      TILEMUL_UNROLL for (int step = 0; step < kChunkSlices / Operand::kBlocks; ++step) {
        const std::int64_t block = (next < last ? next : last) + step * Operand::kBlocks;
        TILEMUL_UNROLL for (int c = 0; c < kColumns; c += kTogether) {
          // Or the compiler holds A for all the columns, on the stack.
          asm volatile("" : "+r"(a));
          add_step(sums, c / kTogether, a + step * sizeof(Operand), strip.a_row_stride, codes + c,
                   scales + c, block);
        }
      }
    }

    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      const auto totals = Isa::sum_lanes(lanes_of(sums[r], 0), lanes_of(sums[r], 1),
                                         lanes_of(sums[r], 2), lanes_of(sums[r], 3));
      TILEMUL_UNROLL for (int c = 0; c < kColumns; ++c)
          strip.sums[r * strip.sums_stride + columns[c]] = totals[c];
    }
  }

 private:
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  using Operand = DotOperand<Isa>;
  using Own = Decoder<Mxfp4>;
  static constexpr Kind kKind = kind_of<Isa, Mxfp4>();
  using Sums = Int8Sums<Isa, kKind>;
  static constexpr int kBias = Int8Direct<Isa, Mxfp4>::kForm.bias_of_weights;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kColumns = kDotColumns;
  static constexpr int kTogether = kLanes / Operand::kBlocks;  // columns in a step
  static constexpr int kBlockStride = ScalesApart ? kCodeBytes : kCodeBytes + 1;
  static constexpr int kScaleStride = ScalesApart ? 1 : kBlockStride;

  TILEMUL_INLINE static Vec lanes_of(const Vec* sums, int column) {
    if constexpr (kTogether == 1) return sums[column];
    Bits own;
    TILEMUL_UNROLL for (int i = 0; i < kLanes; ++i) {
      own[i] = i / Operand::kBlocks == column % kTogether ? ~0U : 0U;
    }
    return reinterpret_cast<Vec>(reinterpret_cast<Bits>(sums[column / kTogether]) & own);
  }

  TILEMUL_INLINE static Bits load_for_each_column(const std::byte* from) {
    if constexpr (kTogether == 1) {
      return load_as<Isa, Bits>(from);
    } else {
      return Isa::load_into_both_halves(from);
    }
  }

  TILEMUL_INLINE static Vec load_scales(const std::byte* const* bytes, std::int64_t offset) {
    Bits exponents;
    if constexpr (kTogether == 1) {
      exponents = Isa::template load_block_scales<kScaleStride>(bytes[0] + offset);
    } else {
      exponents =
          Isa::template load_block_scales<kScaleStride>(bytes[0] + offset, bytes[1] + offset);
    }
    return kKind.counts_in_scales ? Own::counting_scales_of<Isa>(exponents)
                                  : Own::scales_of<Isa>(exponents);
  }

  TILEMUL_INLINE static void prefetch(const std::byte* codes, const std::byte* scale_bytes,
                                      std::int64_t block) {
    constexpr std::int64_t kBlocksAhead = 128;
    prefetch_streams<Isa, 1>(
        reinterpret_cast<std::uintptr_t>(codes) + (block + kBlocksAhead) * kBlockStride, 0,
        Operand::kBlocks * kBlockStride, true);
    if constexpr (ScalesApart) {
      prefetch_streams<Isa, 1>(
          reinterpret_cast<std::uintptr_t>(scale_bytes) + block + 2 * kBlocksAhead, 0, 1, true);
    }
  }

  TILEMUL_INLINE static void add_step(Vec (&sums)[Rows][kColumns / kTogether], int index,
                                      const std::byte* a, std::int64_t a_stride,
                                      const std::byte* const* codes,
                                      const std::byte* const* scale_bytes, std::int64_t block) {
    constexpr int kVectors = Operand::kVectors;
    if constexpr (Isa::kHasTimeForRequests) {
      TILEMUL_UNROLL for (int c = 0; c < kTogether; ++c) prefetch(codes[c], scale_bytes[c], block);
    }
    Bytes weights[4][2];
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
      const Bits both = Isa::template load_blocks<kBlockStride>(
          codes[i / kVectors] + (block + i % kVectors * Operand::kParts) * kBlockStride);
      weights[i][0] = Own::values_of<Isa, kBias>(both & 0x0F0F0F0FU);
      weights[i][1] = Own::values_of<Isa, kBias>(high_nibbles_of<Isa>(both));
    }
    const Vec scales = load_scales(scale_bytes, block * kScaleStride);
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r, a += a_stride) {
      Bits dots[4];
      TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
        const std::byte* x = a + i % kVectors * 2 * sizeof(Bytes);
        dots[i] =
            Isa::multiply_bytes(Isa::multiply_bytes(Bits{}, weights[i][0], load_as<Isa, Bytes>(x)),
                                weights[i][1], load_as<Isa, Bytes>(x + sizeof(Bytes)));
      }
      const Bits start = Sums::start(
          kBias == 0 ? Bits{} : load_for_each_column(a + offsetof(Operand, starts)), scales);
      const Bits a_scales = load_for_each_column(a + offsetof(Operand, scales));
      sums[r][index] =
          Isa::fma(Sums::finish(Isa::sum_blocks(dots, start), Sums::scales_from(scales)),
                   reinterpret_cast<Vec>(a_scales), sums[r][index]);
      // Or Clang leaves the scaling of all the columns to the end, with their sums on the stack.
      if constexpr (MultipliesByLane<Isa>) Isa::keep_in_register(sums[r][index]);
    }
  }
};

template <class Isa, bool ScalesApart, int Rows>
void dot_strip(Strip& given) {
  const Strip strip = given;  // the stores cannot alias this
  const std::int64_t quarter = (strip.columns + kDotColumns - 1) / kDotColumns;
  for (std::int64_t c = 0; c < quarter; ++c)
    DotTile<Isa, ScalesApart, Rows>::run(strip, c, quarter);
}

}  // namespace tilemul::cpu::quantized::kernels
