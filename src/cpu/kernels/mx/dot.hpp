// Kernels for a few rows of quantised A on standard or GGUF weights, in place. They run along K, so
// no weight is transposed and each column is read as a plain stream.
//
// A step takes kLanes blocks of one column, as four vectors of codes. Vector i has, in its 16-byte
// part h, block i * kLanes / 4 + h, whose sum ends up in lane 4h + i. The instruction set's
// load_blocks() and load_block_scales() follow that order, and its sum_blocks() adds the four lanes
// of each part to a start.
#pragma once

#include "cpu/kernels/mx/codes.hpp"

namespace tilemul::cpu::mx::kernels {

// kLanes IntegerBlocks, in the order that a step needs them.
template <class Isa>
struct DotOperand {
  std::uint8_t values[4][2][Isa::kLanes / 4][kCodeBytes];  // for low nibbles, and for high ones
  float scales[Isa::kLanes];
  std::uint32_t starts[Isa::kLanes];
};

// Rearranges a chunk. One that is not whole moves to the end, after blocks of zeros, so that the
// kernel can read the row's last eight blocks.
template <class Isa>
void arrange_for_dot(IntegerBlock* chunk, std::int64_t blocks) {
  constexpr int kLanes = Isa::kLanes;
  DotOperand<Isa> steps[kChunkBlocks / kLanes] = {};
  static_assert(sizeof steps == kChunkBlocks * sizeof(IntegerBlock));
  for (std::int64_t place = kChunkBlocks - blocks; place < kChunkBlocks; ++place) {
    const IntegerBlock& block = chunk[place - (kChunkBlocks - blocks)];
    DotOperand<Isa>& step = steps[place / kLanes];
    const std::int64_t vector = place % kLanes / (kLanes / 4);
    const std::int64_t part = place % (kLanes / 4);
    const auto* values = reinterpret_cast<const std::byte*>(&block);
    std::memcpy(step.values[vector][0][part], values, kCodeBytes);
    std::memcpy(step.values[vector][1][part], values + kCodeBytes, kCodeBytes);
    step.scales[4 * part + vector] = block.scale;
    step.starts[4 * part + vector] = block.start;
  }
  std::memcpy(chunk, steps, sizeof steps);
}

template <class Isa, Source S, int Rows>
class DotTile {
 public:
  // Four columns, a quarter of the strip apart. Where rows are dense, each quarter is then one long
  // stream, and four are what the hardware prefetches best.
  TILEMUL_INLINE static void run(const Strip& strip, std::int64_t first, std::int64_t quarter) {
    std::int64_t columns[kColumns];
    const std::byte* codes[kColumns];
    const std::byte* scales[kColumns];
    TILEMUL_UNROLL for (int c = 0; c < kColumns; ++c) {
      columns[c] = first + c * quarter < strip.columns ? first + c * quarter : first;
      codes[c] = strip.b.data + columns[c] * strip.b.row_stride;
      scales[c] =
          S == Source::gguf ? codes[c] - 1 : strip.b.scales + columns[c] * strip.b.scale_stride;
    }

    Vec sums[Rows][kColumns] = {};
    const std::byte* a = strip.a;
    const std::int64_t last = strip.blocks - kChunkBlocks;
    for (std::int64_t next = 0; next < strip.blocks;
         next += kChunkBlocks, a += strip.a_chunk_stride) {
      TILEMUL_UNROLL for (int step = 0; step < kChunkBlocks / kLanes; ++step) {
        const std::int64_t block = (next < last ? next : last) + step * kLanes;
        TILEMUL_UNROLL for (int c = 0; c < kColumns; ++c) {
          // Or the compiler holds A for all the columns, on the stack.
          asm volatile("" : "+r"(a));
          add_step(sums, c, a + step * sizeof(DotOperand<Isa>), strip.a_row_stride,
                   codes[c] + block * kBlockStride, scales[c] + block * kScaleStride);
        }
      }
    }

    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r) {
      const auto totals = Isa::sum_lanes(sums[r][0], sums[r][1], sums[r][2], sums[r][3]);
      TILEMUL_UNROLL for (int c = 0; c < kColumns; ++c)
          strip.sums[r * strip.sums_stride + columns[c]] = totals[c];
    }
  }

 private:
  using Vec = typename Isa::Vec;
  using Bits = typename Isa::Bits;
  using Bytes = typename Isa::Bytes;
  using Operand = DotOperand<Isa>;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kColumns = 4;
  static constexpr int kBlockStride = S == Source::gguf ? kCodeBytes + 1 : kCodeBytes;
  static constexpr int kScaleStride = S == Source::gguf ? kBlockStride : 1;

  TILEMUL_INLINE static void add_step(Vec (&sums)[Rows][kColumns], int column, const std::byte* a,
                                      std::int64_t a_stride, const std::byte* codes,
                                      const std::byte* scale_bytes) {
    Bytes weights[4][2];
    TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
      const Bits both =
          Isa::template load_blocks<kBlockStride>(codes + i * kLanes / 4 * kBlockStride);
      weights[i][0] = Isa::template decode<kWeightOffset>(both & 0x0F0F0F0FU);
      weights[i][1] = Isa::template decode<kWeightOffset>((both >> 4) & 0x0F0F0F0FU);
    }
    const Vec scales =
        scale_factors<Isa>(Isa::template load_block_scales<kScaleStride>(scale_bytes));
    TILEMUL_UNROLL for (int r = 0; r < Rows; ++r, a += a_stride) {
      Bits dots[4];
      TILEMUL_UNROLL for (int i = 0; i < 4; ++i) {
        const std::byte* x = a + i * 2 * sizeof(Bytes);
        dots[i] =
            Isa::multiply_bytes(Isa::multiply_bytes(Bits{}, weights[i][0], load_as<Isa, Bytes>(x)),
                                weights[i][1], load_as<Isa, Bytes>(x + sizeof(Bytes)));
      }
      const Bits blocks = Isa::sum_blocks(dots, load_as<Isa, Bits>(a + offsetof(Operand, starts)));
      sums[r][column] = Isa::fma(Isa::sums_to_floats(blocks) * scales,
                                 load_as<Isa, Vec>(a + offsetof(Operand, scales)), sums[r][column]);
    }
  }
};

template <class Isa, Source S, int Rows>
void dot_strip(Strip& strip) {
  const Strip local = strip;  // the stores cannot alias this
  const std::int64_t quarter = (local.columns + 3) / 4;
  for (std::int64_t first = 0; first < quarter; ++first)
    DotTile<Isa, S, Rows>::run(local, first, quarter);
}

template <class Isa, int Rows>
constexpr Kernel dot_kernel() {
  return {Family::dot,
          Rows,
          4,
          {nullptr, dot_strip<Isa, Source::rows, Rows>, dot_strip<Isa, Source::gguf, Rows>}};
}

}  // namespace tilemul::cpu::mx::kernels
